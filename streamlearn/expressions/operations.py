"""What an expression's operators and functions do to whole columns."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlearn.columnar.arrays import Array, Flags, Floats
from streamlearn.columnar.series import LARGEST_EXACT, LIST_MARK, Series

ValueType = Literal["number", "flag", "category", "field", "list"]
"""A field is whichever its use calls for."""
_DAY = 86400
_THURSDAY = 3
_EARTH_RADIUS_KM = 6371.0088
_LATEST_TIME = 2.5e11

ARITHMETIC: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
ORDERINGS: dict[type[ast.AST], np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


_EXACT_ON_WHOLE = {
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.mod),
    *(np.negative, np.positive, np.abs, np.equal),
    *ORDERINGS.values(),
}
_KEEPING_NAN = {np.add, np.subtract, np.multiply, np.divide}
_LARGEST_KEPT_WHOLE = 10**40


def _missing_where_any_is(result: Array, *operands: Floats) -> Floats:
    return np.where(functools.reduce(np.logical_or, map(np.isnan, operands)), np.nan, result)


def calculated(operation: Callable[..., Array], *operands: Series) -> Series:
    numbers = [operand.numbers() for operand in operands]
    result = operation(*numbers)
    if operation not in _KEEPING_NAN:
        result = _missing_where_any_is(result, *numbers)
    result[np.isinf(result)] = np.nan
    large = _redo_exactly(operation, operands, result) if operation in _EXACT_ON_WHOLE else None
    return Series("number", result, large=large)


def _redo_exactly(
    operation: Callable[..., Array], operands: Sequence[Series], result: Floats
) -> dict[int, int]:
    """Mends `result` where floats have rounded whole numbers, and returns its own large ones."""
    larges = [operand.large() for operand in operands]
    rows = set(np.flatnonzero(np.abs(result) >= LARGEST_EXACT).tolist()).union(*larges)
    exact_by_row = {}
    for row in rows:
        values = [
            large.get(row, operand.numbers()[row])
            for large, operand in zip(larges, operands, strict=True)
        ]
        if not np.isnan(result[row]) and all(value % 1 == 0 for value in values):
            exact = int(operation(*(np.array([int(value)], object) for value in values))[0])
            result[row] = exact
            if LARGEST_EXACT <= abs(exact) < _LARGEST_KEPT_WHOLE:
                exact_by_row[row] = exact
    return exact_by_row


def compared(operation: np.ufunc, left: Series, right: Series) -> Series:
    return Series.of_flags(calculated(operation, left, right).numbers())


def truth(value: Series) -> Floats:
    return np.abs(np.sign(value.numbers()))


def negated(value: Series) -> Series:
    return Series.of_flags(1 - truth(value))


def all_of(*operands: Series) -> Series:
    """As in SQL, a missing operand matters only if the others leave the answer open."""
    truths = np.stack([truth(operand) for operand in operands])
    return Series.of_flags(np.where((truths == 0).any(axis=0), 0, truths.min(axis=0)))


def any_of(*operands: Series) -> Series:
    return negated(all_of(*map(negated, operands)))


def _comparable(*operands: Series) -> list[pa.Array]:
    texts = [operand.arrow() for operand in operands]
    if any(operand.is_exact for operand in operands):
        return texts
    return [
        pc.utf8_normalize(pc.utf8_lower(pc.utf8_trim(text, " \t\r\n")), "NFD") for text in texts
    ]


def _floats(values: pa.Array) -> Floats:
    return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))


def same_text(left: Series, right: Series) -> Series:
    return Series.of_flags(_floats(pc.equal(*_comparable(left, right))))


def same_value(left: Series, right: Series) -> Series:
    """For two fields, either of which may hold numbers or text."""
    one, other = (pc.utf8_trim(text, " ") for text in _comparable(left, right))
    is_same_key: Flags = (left.digests() == right.digests()).all(axis=1)
    return Series.of_flags(np.maximum(_floats(pc.equal(one, other)), is_same_key))


def _matching(test: Callable[[pa.Array, str], pa.Array]) -> Callable[[Series, Series], Series]:
    def match(value: Series, pattern: Series) -> Series:
        texts, patterns = _comparable(value, pattern)
        return Series.of_flags(_floats(test(texts, patterns[0].as_py() if len(patterns) else "")))

    return match


def _holds(texts: pa.Array, part: str) -> pa.Array:
    as_item = pc.match_substring(texts, f"{LIST_MARK}{part}{LIST_MARK}")
    return pc.if_else(pc.starts_with(texts, LIST_MARK), as_item, pc.match_substring(texts, part))


holds = _matching(_holds)


def is_missing(value: Series) -> Series:
    is_null = value.coded()[1] < 0 if value.type == "category" else np.isnan(value.numbers())
    return Series.of_flags(is_null)


def chosen(kind: ValueType, condition: Series, then: Series, otherwise: Series) -> Series:
    truths = truth(condition)
    if kind == "category":
        mask = pa.array(truths == 1, mask=np.isnan(truths))
        return Series.of_texts(pc.if_else(mask, then.arrow(), otherwise.arrow()))
    numbers = _missing_where_any_is(
        np.where(truths == 1, then.numbers(), otherwise.numbers()), truths
    )
    large = {row: number for row, number in then.large().items() if truths[row] == 1}
    large |= {row: number for row, number in otherwise.large().items() if truths[row] == 0}
    return Series("flag" if kind == "flag" else "number", numbers, large=large)


def first_present(kind: ValueType, *operands: Series) -> Series:
    if kind == "category":
        return Series.of_texts(pc.coalesce(*(operand.arrow() for operand in operands)))
    return functools.reduce(
        lambda so_far, more: chosen(
            kind, Series.of_flags(np.isnan(so_far.numbers())), more, so_far
        ),
        operands,
    )


def _length(value: Series) -> Series:
    texts = value.arrow()
    items = _floats(pc.count_substring(texts, LIST_MARK)) - 1
    return Series.of_numbers(np.where(items > 0, items, _floats(pc.utf8_length(texts))))


def _rounded(numbers: Floats, digits: Floats | float = 0.0) -> Floats:
    return np.rint(numbers * 10.0**digits) / 10.0**digits


def _distance(*degrees: Floats) -> Floats:
    """Along the globe, by the haversine formula. A latitude past a pole is no place."""
    lat, lon, other_lat, other_lon = np.radians(degrees)
    across = np.cos(lat) * np.cos(other_lat) * np.sin((other_lon - lon) / 2) ** 2
    haversine = np.clip(np.sin((other_lat - lat) / 2) ** 2 + across, 0, 1)
    is_a_place = np.maximum(np.abs(degrees[0]), np.abs(degrees[2])) <= 90
    return np.where(is_a_place, 2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine)), np.nan)


def _local_seconds(time: Series, zone: str | None) -> Floats:
    seconds = time.seconds()
    if zone is None:
        return seconds
    is_time = np.abs(seconds) < _LATEST_TIME
    whole = np.floor(np.where(is_time, seconds, 0)).astype(np.int64)
    local = pc.local_timestamp(pa.array(whole, pa.timestamp("s", zone))).cast(pa.int64())
    return np.where(is_time, local.to_numpy(), np.nan)


def hour(zone: str | None, time: Series) -> Series:
    return Series.of_numbers(_local_seconds(time, zone) % _DAY // 3600)


def weekday(zone: str | None, time: Series) -> Series:
    return Series.of_numbers((_local_seconds(time, zone) // _DAY + _THURSDAY) % 7)


def split(separator: str, value: Series) -> Series:
    mark, nothing = (pa.scalar(text, pa.large_string()) for text in (LIST_MARK, ""))
    items = pc.replace_substring(value.arrow(), separator, LIST_MARK)
    return Series.of_texts(pc.binary_join_element_wise(mark, items, mark, nothing))


def split_part(separator: str, place: int, value: Series) -> Series:
    texts, index = value.coded()
    by_text = (text.split(separator) for text in texts.tolist())
    parts = [each[place] if -len(each) <= place < len(each) else None for each in by_text]
    distinct = pa.array([part or None for part in parts], pa.large_string())
    return Series.of_texts(distinct.take(pa.array(index, mask=index < 0)))


class Function(NamedTuple):
    compute: Callable[..., Series]
    gives: ValueType
    takes: Literal["numbers", "anything", "a text to look for"] = "numbers"
    fewest: int = 1
    most: int = 1


def _numeric(operation: Callable[..., Array], fewest: int = 1, most: int = 1) -> Function:
    return Function(functools.partial(calculated, operation), "number", "numbers", fewest, most)


FUNCTIONS = {
    "abs": _numeric(np.abs),
    "ceil": _numeric(np.ceil),
    "floor": _numeric(np.floor),
    "round": _numeric(_rounded, most=2),
    "sqrt": _numeric(np.sqrt),
    "exp": _numeric(np.exp),
    "log": _numeric(np.log),
    "log1p": _numeric(np.log1p),
    "sin": _numeric(np.sin),
    "cos": _numeric(np.cos),
    "distance": _numeric(_distance, 4, 4),
    "min": _numeric(lambda *columns: np.min(columns, axis=0), 2, 20),
    "max": _numeric(lambda *columns: np.max(columns, axis=0), 2, 20),
    "seconds": Function(lambda value: Series.of_numbers(value.seconds()), "number"),
    "lower": Function(
        lambda value: Series.of_texts(pc.utf8_lower(value.arrow())), "category", "anything"
    ),
    "is_missing": Function(is_missing, "flag", "anything"),
    "len": Function(_length, "number", "anything"),
    "text": Function(
        lambda value: Series("category", None, *value.coded()), "category", "anything"
    ),
    "startswith": Function(_matching(pc.starts_with), "flag", "a text to look for", 2, 2),
    "endswith": Function(_matching(pc.ends_with), "flag", "a text to look for", 2, 2),
}
