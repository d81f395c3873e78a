"""Turns an Arrow record batch into records, a column at a time, named as JSON's would be."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Codes, Ints, offsets_of, row_of_cells
from streamlearn.columnar.flatten import text_of_bytes
from streamlearn.columnar.kinds import (
    BOOL,
    FLOAT,
    INTEGER,
    ITEM,
    NUMBER,
    STRING,
    TIME,
    TIME_SPELLINGS,
)
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.text.wording import quote

# Microseconds, for the years from 1 to 9999.
_EARLIEST, _LATEST = -62e15, 253e15


class _ArrowColumn(NamedTuple):
    """Value `i` belongs to the row `rows[i]`."""

    name: str
    values: pa.Array
    rows: Ints
    depth: int = 1
    is_listed: bool = False


class _Cells(NamedTuple):
    values: Strings
    """Empty for a null."""
    kinds: Codes


def records_of_arrow(batch: pa.RecordBatch, limits: RecordLimits) -> Records:
    everything = np.arange(len(batch))
    columns = []
    beyond: dict[int, str] = {}
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_nested(values.type) and (too_much := _beyond_the_limits(values, limits)):
            beyond |= too_much
            kept = np.setdiff1d(everything, list(too_much))
            columns.append(_ArrowColumn(name, values.take(kept), kept))
        else:
            columns.append(_ArrowColumn(name, values, everything))
    leaves = [leaf for column in columns for leaf in _leaves(column)]
    if not leaves:
        return replace(Records.decode([{}] * len(batch), limits), faults=beyond)
    parts = [_binary(leaf.values) or _spelled(leaf) for leaf in leaves]
    pool = Strings.concat([part.values for part in parts])
    rows = np.concatenate([leaf.rows for leaf in leaves])
    sizes = np.diff(pool.offsets)
    cells = np.flatnonzero(sizes)
    cells = cells[np.argsort(rows[cells], kind="stable")]
    counts = np.bincount(rows[cells], minlength=len(batch))
    numbers: dict[str, int] = {}
    fields = [numbers.setdefault(leaf.name, len(numbers)) for leaf in leaves]
    records = Records.of_spans(
        list(numbers),
        pool.data,
        offsets_of(counts),
        pool.offsets[cells].astype(np.int32),
        pool.offsets[cells + 1].astype(np.int32),
        np.repeat(np.array(fields, np.int32), [len(leaf.rows) for leaf in leaves])[cells],
        np.concatenate([part.kinds for part in parts])[cells],
    )
    faults: dict[int, str] = {}
    for leaf in leaves:
        if leaf.depth > limits.depth:
            faults |= dict.fromkeys(leaf.rows.tolist(), limits.too_deep)
        elif leaf.rows is not everything and not leaf.is_listed:
            repeats = leaf.rows[1:][np.diff(leaf.rows) == 0].tolist()
            faults |= dict.fromkeys(repeats, f"the field {quote(leaf.name)} is given twice")
    faults |= dict.fromkeys(np.flatnonzero(counts > limits.fields).tolist(), limits.too_wide)
    oversized = np.flatnonzero(np.bincount(rows, sizes) > limits.record_bytes).tolist()
    return replace(records, faults=faults | dict.fromkeys(oversized, limits.too_large) | beyond)


def _beyond_the_limits(values: pa.Array, limits: RecordLimits) -> dict[int, str]:
    """Found from the offsets alone, before a long list becomes a field for each of its items."""
    items, size = (np.diff(totals) for totals in _totals(values, np.arange(len(values) + 1)))
    too_wide = dict.fromkeys(np.flatnonzero(items > limits.fields).tolist(), limits.too_wide)
    too_large = np.flatnonzero(size > limits.record_bytes).tolist()
    return dict.fromkeys(too_large, limits.too_large) | too_wide


def _totals(values: pa.Array, bounds: Ints) -> tuple[Ints, Ints]:
    """Up to each of the bounds: the list items, and the bytes of text that a dictionary hides."""
    kind = values.type
    nothing = np.zeros(len(bounds), np.int64)
    if pa.types.is_struct(kind):
        parts = [_totals(values.field(number), bounds) for number in range(kind.num_fields)]
        return sum((p[0] for p in parts), nothing), sum((p[1] for p in parts), nothing)
    if hasattr(values, "offsets"):
        inner = values.offsets.to_numpy()[bounds].astype(np.int64)
        items, size = _totals(values.values, inner)
        return offsets_of(np.maximum(np.diff(inner), np.diff(items))), size
    if pa.types.is_dictionary(kind) and len(values.dictionary):
        lengths = np.diff(_texts(values.dictionary).offsets).astype(np.int32)
        return nothing, offsets_of(lengths[values.indices.fill_null(0).to_numpy()])[bounds]
    return nothing, nothing


def _leaves(field: _ArrowColumn) -> Iterator[_ArrowColumn]:
    values = field.values
    kind = values.type
    if pa.types.is_dictionary(kind):
        yield from _leaves(field._replace(values=values.dictionary_decode()))
    elif isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "arrow.uuid":
        spelled = [None if uuid is None else str(uuid) for uuid in values.to_pylist()]
        yield field._replace(values=pa.array(spelled, pa.large_string()))
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(field._replace(values=values.storage))
    elif pa.types.is_struct(kind):
        for part, child in zip(kind, values.flatten(), strict=True):
            yield from _leaves(
                _ArrowColumn(f"{field.name}.{part.name}", child, field.rows, field.depth + 1)
            )
    elif pa.types.is_map(kind):
        pairs = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = pairs.flatten().flatten()
        names, places = np.unique(np.array(_texts(keys).tolist(), object), return_inverse=True)
        yield from _grouped(field, items, _owners(pairs), places, names.tolist())
    elif pa.types.is_nested(kind):
        items = values.flatten()
        owners = _owners(values)
        if _is_text(items.type):
            yield _ArrowColumn(
                field.name, items, field.rows[owners], field.depth + 1, is_listed=True
            )
        else:
            places = np.arange(len(owners)) - np.searchsorted(owners, owners)
            yield from _grouped(
                field, items, owners, places, list(range(places.max(initial=-1) + 1))
            )
    else:
        yield field


def _owners(lists: pa.Array) -> Ints:
    """For each item, which of the lists holds it."""
    from pyarrow import compute

    return row_of_cells(offsets_of(compute.list_value_length(lists).fill_null(0).to_numpy()))


def _grouped(
    parent: _ArrowColumn, items: pa.Array, owners: Ints, places: Ints, names: list[object]
) -> Iterator[_ArrowColumn]:
    order = np.argsort(places, kind="stable")
    items = items.take(order)
    rows = parent.rows[owners[order]]
    bounds = offsets_of(np.bincount(places)).tolist()
    for name, start, stop in zip(names, bounds, bounds[1:], strict=False):
        yield from _leaves(
            _ArrowColumn(
                f"{parent.name}.{name}", items[start:stop], rows[start:stop], parent.depth + 1
            )
        )


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _binary(values: pa.Array) -> _Cells | None:
    """None for a type whose eight bytes would not give the same number, or the same spelling."""
    kind = values.type
    style = 0
    if pa.types.is_float64(kind):
        words, cell_kind = values.fill_null(0).to_numpy(), FLOAT
        if not np.isfinite(words).all():
            return None
    elif pa.types.is_integer(kind) and not pa.types.is_uint64(kind):
        words, cell_kind = values.fill_null(0).to_numpy().astype(np.int64), INTEGER
    elif kind in TIME_SPELLINGS[:-1]:
        try:
            moments = values.cast(pa.timestamp("us", getattr(kind, "tz", None)))
        except pa.ArrowInvalid:
            return None
        words, cell_kind = moments.cast(pa.int64()).fill_null(0).to_numpy(), TIME
        style = TIME_SPELLINGS.index(kind)
        if len(words) and not _EARLIEST < words.min() <= words.max() < _LATEST:
            return None
    else:
        return None
    is_given = values.is_valid().to_numpy(zero_copy_only=False)
    data = np.full((np.count_nonzero(is_given), 8 + (cell_kind == TIME)), style, np.uint8)
    data[:, :8] = words[is_given].view(np.uint8).reshape(-1, 8)
    offsets = offsets_of(is_given) * data.shape[1]
    return _Cells(Strings(data.ravel(), offsets), np.full(len(values), cell_kind, np.int32))


def _spelled(leaf: _ArrowColumn) -> _Cells:
    return _Cells(_texts(leaf.values), _kinds(leaf))


def _texts(values: pa.Array) -> Strings:
    """A null becomes an empty string."""
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    try:
        texts = values.cast(pa.large_string()).fill_null("")
        texts.validate(full=True)
        return Strings.of_arrow(texts)
    except pa.ArrowInvalid:
        if pa.types.is_timestamp(values.type):
            # Its zone is not known here, but the instant is.
            return _texts(values.cast(pa.timestamp(values.type.unit, "+00:00")))
        return Strings.of(
            [text_of_bytes(raw or b"") for raw in values.cast(pa.large_binary()).to_pylist()]
        )


def _kinds(leaf: _ArrowColumn) -> Codes:
    kind = leaf.values.type
    if pa.types.is_floating(kind):
        # "nan" and "inf" are not JSON numbers, so they travel as text.
        is_finite = np.isfinite(leaf.values.to_numpy(zero_copy_only=False))
        return np.where(is_finite, NUMBER, STRING).astype(np.int32)
    is_number = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    plain = NUMBER if is_number else BOOL if pa.types.is_boolean(kind) else STRING
    return np.full(len(leaf.rows), ITEM if leaf.is_listed else plain, np.int32)
