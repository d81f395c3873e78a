"""What a value was in its format, and the text of one that came in binary."""

import enum

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings


class Kind(enum.IntEnum):
    """What a value was in its format. A format without types, such as CSV, has only strings.

    >>> from streamlearn import Chunk
    >>> Chunk.of([{"size": 3, "color": "red"}]).records.entry_kind.tolist() == [Kind.NUMBER, 0]
    True
    """

    STRING = 0
    NUMBER = 1
    """Written as JSON has it."""
    BOOL = 2
    ITEM = 3
    """One string of a list of strings."""
    INTEGER = 4
    """Eight bytes, little-endian, as are the next two."""
    FLOAT = 5
    TIME = 6
    """Microseconds since 1970. A ninth byte picks its spelling from `TIME_SPELLINGS`."""


# Plain numbers, which numpy compares faster.
STRING, NUMBER, BOOL, ITEM, INTEGER, FLOAT, TIME = (kind.value for kind in Kind)
KIND_BITS = 3
JSON_KINDS = np.array([STRING, NUMBER, BOOL, ITEM, NUMBER, NUMBER, STRING], np.int32)
"""By kind: what it is once it is spelled."""
TIME_SPELLINGS = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for unit in ("s", "ms", "us", "ns") for zone in (None, "UTC")),
    None,
)
"""As Arrow writes these types. The last is as JSON has it."""


def spelled(values: Strings, kinds: Codes) -> Strings:
    """The text of each. Those that are text already stay as they are."""
    parts = [values]
    places = np.arange(len(values))
    count = len(values)
    starts = values.offsets[:-1]
    styles = np.where(kinds == TIME, values.data.take(starts + 8, mode="clip"), 0)
    codes = kinds.astype(np.int64) << 8 | styles
    for code in np.flatnonzero(np.bincount(codes[kinds >= INTEGER])).tolist():
        chosen = np.flatnonzero(codes == code)
        words = Strings.of_spans(values.data, starts[chosen], starts[chosen] + 8).data
        parts.append(_texts_of(words, *divmod(code, 256)))
        places[chosen] = count + np.arange(len(chosen))
        count += len(chosen)
    return values if len(parts) == 1 else Strings.concat(parts).take(places)


def _texts_of(words: Bytes, kind: int, style: int) -> Strings:
    numbers: Ints = words.view(np.float64 if kind == FLOAT else np.int64)
    array = pa.array(numbers)
    if kind == TIME and TIME_SPELLINGS[style] is None:
        moments = np.datetime_as_string(numbers.view("M8[us]")).tolist()
        return Strings.of([f"{moment.removesuffix('.000000')}Z" for moment in moments])
    if kind == TIME:
        array = array.cast(pa.timestamp("us")).cast(TIME_SPELLINGS[style])
    return Strings.of_arrow(array.cast(pa.large_string()))
