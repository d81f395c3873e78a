"""What a column's first values say of its type. `init` and a config with no types share it."""

import contextlib
import enum
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Flags, Ints, take_rows
from streamlearn.columnar.kinds import BOOL, ITEM, JSON_KINDS
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import LARGEST_EXACT
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.text.folding import fold, narrowed
from streamlearn.values import words
from streamlearn.values.date_formats import numbers_in
from streamlearn.values.dates import COUNTS, looks_like_date, order_shown_by, seconds_of
from streamlearn.values.numbers import PACKED_DECIMAL, parse_number, styles_that_read

STRETCH = 1000
"""So many events settle the types."""
ENOUGH_VALUES = 20
_CELLS_IN_A_STRETCH = 250_000
_LONGEST_KEPT = 200
_MOST = 0.9
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d*)?", re.ASCII)
_BASE64 = re.compile(r"([A-Za-z\d+/]{4}){1,2}", re.ASCII)
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z]{0,3}\d{4,}[A-Za-z]{0,3}")


def _name_ending_in(endings: str) -> re.Pattern[str]:
    """As its last word: `order_id`, `Order ID` and `orderId`, but not `paid`."""
    return re.compile(rf"(^|[_. -]|(?<=[a-z])(?=[A-Z]))(?i:{endings})$")


_OWNERS = "ip|customer|user|card|terminal|account|merchant|device|session|client|shop|store"
KEY_NAME = _name_ending_in(f"id|{_OWNERS}|seller|buyer|visitor|email")
_ROW_ID_NAME = re.compile(r"(?i)_?(id|uuid|index)")
_ID_NAME = _name_ending_in("id|uuid|key|index")
_CODE_NAME = _name_ending_in("code|no|number|zip|zipcode|postcode|invoice|sku|phone")
TIME_NAME = re.compile(r"(?i)(^|[_. -])(time|timestamp|ts|date|datetime|epoch)$|_at$")
# Not `response_time`, which is an amount.
_DATE_NAME = re.compile(r"(?i)(^|[_. -])(timestamp|date|datetime)$|_at$|^time$")


class Form(enum.Enum):
    WHOLE = enum.auto()
    FRACTION = enum.auto()
    DATE = enum.auto()
    BOOLEAN = enum.auto()
    LIST_ITEM = enum.auto()
    NO_NUMBER = enum.auto()
    """Such as `None`, which is missing among numbers and a value among categories."""
    OTHER = enum.auto()


_FORMS_THAT_FIT = {
    "number": (Form.WHOLE, Form.FRACTION, Form.NO_NUMBER),
    "date": (Form.DATE, Form.NO_NUMBER),
    "flag": (Form.BOOLEAN, Form.NO_NUMBER),
}


def form_of(kind: int, text: str, meaning: int) -> Form:
    """`kind` is a `Kind`, and `meaning` is from `Words`."""
    if kind in (BOOL, ITEM):
        return Form.BOOLEAN if kind == BOOL else Form.LIST_ITEM
    if meaning == words.NO_NUMBER:
        return Form.NO_NUMBER
    if plain := _PLAIN_NUMBER.fullmatch(narrowed(text).strip()):
        return Form.FRACTION if (plain[1] or "").strip(".0") else Form.WHOLE
    if not any(map(str.isdigit, text[:40])):
        return Form.FRACTION if fold(text).lstrip("+-") in ("inf", "infinity") else Form.OTHER
    if styles_that_read(text):
        return Form.FRACTION
    return Form.DATE if looks_like_date(text) else Form.OTHER


@functools.cache
def fits(form: Form, type: str) -> bool:
    return form in _FORMS_THAT_FIT.get(type, Form)


@dataclass
class Values:
    """A column's values that are not missing, in order."""

    texts: list[str] = field(default_factory=list)
    forms: list[Form] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.texts)

    def of_form(self, *forms: Form) -> list[str]:
        return [text for text, form in zip(self.texts, self.forms, strict=True) if form in forms]


class ColumnType(NamedTuple):
    type: str
    reason: str = ""


AN_ID = ColumnType("ignore", "looks like an id: a new value on nearly every row")
A_SERIAL = ColumnType("ignore", "looks like an id: it counts up, and no value comes back")
IN_BASE64 = ColumnType(
    "ignore",
    "holds decimals in base64, which have lost their scale: set the Debezium connector's "
    "decimal.handling.mode to double or string",
)
_A_DATE = ColumnType("date", "learned from as hour and weekday")


def type_of(name: str, values: Values, is_final: bool) -> ColumnType:
    """Until it `is_final`, a column is not given up for an id just because none has repeated."""
    forms = Counter(values.forms)
    given = len(values) - forms[Form.NO_NUMBER]
    if forms[Form.LIST_ITEM] or not given:
        return _as_category(values)
    if forms[Form.BOOLEAN] and _are_true_or_false(values):
        return ColumnType("flag")
    if forms[Form.DATE] >= _MOST * given or _are_dates_as_numbers(name, values, given):
        return _A_DATE
    if _are_packed_decimals(values.texts):
        return IN_BASE64
    distinct = len(set(map(fold, set(values.texts))))
    if not forms[Form.FRACTION] and _is_named_id(name, distinct, len(values), is_final):
        return AN_ID
    is_unique = is_final and len(values) >= ENOUGH_VALUES and distinct >= 0.95 * len(values)
    if _are_numbers(values, forms, given):
        wholes = [] if forms[Form.FRACTION] else _digits(values.of_form(Form.WHOLE))
        if is_final and _count_up(wholes, is_unique):
            return AN_ID if is_unique else A_SERIAL
        if not (sign := _sign_of_codes(name, wholes, values.of_form(Form.OTHER))):
            return ColumnType("number")
        return AN_ID if is_unique else ColumnType("category", f"codes, not amounts: {sign}")
    if _is_text(values, distinct):
        return ColumnType("text", "looks like text, so it is cut into words")
    return AN_ID if is_unique else _as_category(values)


def _as_category(values: Values) -> ColumnType:
    distinct = len(set(map(fold, set(values.texts))))
    return ColumnType("category", f"{distinct} value{'s' * (distinct != 1)}")


def _digits(wholes: Iterable[str]) -> list[str]:
    return [narrowed(text).strip().partition(".")[0] for text in wholes]


def _are_true_or_false(values: Values) -> bool:
    others = values.of_form(Form.WHOLE, Form.FRACTION, Form.DATE, Form.OTHER)
    spellings = (*words.TRUE_WORDS, *words.FALSE_WORDS)
    return sum(fold(text) not in spellings for text in others) <= (1 - _MOST) * len(values)


def _are_dates_as_numbers(name: str, values: Values, given: int) -> bool:
    texts = values.of_form(Form.WHOLE, Form.FRACTION)
    if len(texts) < max(5, given) or _ID_NAME.search(name) or _CODE_NAME.search(name):
        return False
    numbers = numbers_in(Strings.of(texts))
    if not any(np.isnan(seconds_of(part, "compact")).any() for part in (numbers[:1], numbers)):
        return True
    if len(texts) < ENOUGH_VALUES or not _DATE_NAME.search(name):
        return False
    ranges = [(1e8, 1e19), *((count.lowest, count.highest) for count in COUNTS.values())]
    return any(low <= numbers.min() and numbers.max() <= high for low, high in ranges)


def _are_packed_decimals(texts: Sequence[str]) -> bool:
    """Those of three or six bytes have no `=`, and might be words such as `km/h`."""
    if not all(PACKED_DECIMAL.fullmatch(text) or _BASE64.fullmatch(text) for text in texts):
        return False
    marked = {text for text in texts if "+" in text or "/" in text}
    is_mixed_case = any(text not in (text.upper(), text.lower()) for text in marked)
    return any(text.endswith("=") for text in texts) or (len(marked) >= 10 and is_mixed_case)


def _is_named_id(name: str, distinct: int, count: int, is_final: bool) -> bool:
    is_sure = _ROW_ID_NAME.fullmatch(name) or (is_final and count >= 10 and _ID_NAME.search(name))
    return bool(is_sure) and distinct == count


def _are_numbers(values: Values, forms: Counter[Form], given: int) -> bool:
    """Amounts stay amounts beside a word such as `pending`. Beside `4+`, a few counts do not."""
    numbers = forms[Form.WHOLE] + forms[Form.FRACTION]
    if numbers in (0, given):
        return numbers == given
    distinct = len(set(values.of_form(Form.WHOLE, Form.FRACTION)))
    are_amounts = distinct > ENOUGH_VALUES or (forms[Form.FRACTION] and 2 * distinct > numbers)
    if numbers >= _MOST * given:
        return bool(are_amounts) or given - numbers == 1
    others = {fold(text) for text in values.of_form(Form.OTHER, Form.DATE, Form.BOOLEAN)}
    return bool(are_amounts) and len(others) <= 2 and 2 * numbers >= given


def _count_up(digits: Sequence[str], is_unique: bool) -> bool:
    """As row and invoice numbers do. Ages or years in a sorted file have fewer digits."""
    if len(set(digits)) < ENOUGH_VALUES or not (is_unique or min(map(len, digits)) >= 5):
        return False
    steps = [abs(int(after) - int(before)) for before, after in itertools.pairwise(digits)]
    return sum(step <= 1 for step in steps) >= _MOST * len(steps)


def _sign_of_codes(name: str, digits: Sequence[str], others: Sequence[str]) -> str | None:
    if not digits or any(text[0] in "+-" for text in digits):
        return None
    if _CODE_NAME.search(name) or KEY_NAME.search(name):
        return "its name says so"
    if sum(len(text) > 1 and text[0] == "0" for text in digits) > len(digits) // 50:
        return "they have leading zeros"
    widths = set(map(len, digits))
    if len(widths) == 1 and any(map(_LETTERS_AND_DIGITS.fullmatch, others)):
        return "some have letters"
    are_too_long = sum(len(text) > 15 and int(text) > LARGEST_EXACT for text in digits)
    if 2 * are_too_long > len(digits) and not TIME_NAME.search(name):
        return "they are too long"
    return None


def _is_text(values: Values, distinct: int) -> bool:
    """A few short phrases may yet turn out to be names."""
    fewest_words = 2.5 if len(values) >= ENOUGH_VALUES else 6
    word_count = sum(len(text.split(maxsplit=20)) for text in values.texts)
    return word_count >= fewest_words * len(values) and distinct > len(values) / 4


def style_of(columns: Iterable[Values]) -> dict[str, str]:
    """The `features` settings that these columns of numbers and dates leave no doubt about."""
    numbers: set[str] = set()
    orders: set[str | None] = set()
    for values in columns:
        numbers.update(values.of_form(Form.FRACTION))
        orders.update(map(order_shown_by, set(values.of_form(Form.DATE))))
    shown = [order for order in orders if order]
    return _number_style(numbers) | ({"date_order": shown[0]} if len(shown) == 1 else {})


def _number_style(texts: set[str]) -> dict[str, str]:
    """A style is chosen only if it reads the most values, and any rival reads them alike."""
    formatted = (styles_that_read(text) for text in texts if not _PLAIN_NUMBER.fullmatch(text))
    if all((".", None) in styles for styles in formatted if styles):
        return {}
    readings: dict[tuple[str, str | None], dict[str, float]] = {}
    for decimal in ".,":
        for thousands in (None, *",. '".replace(decimal, "")):
            style = Features.model_validate({"decimal": decimal, "thousands": thousands})
            read = readings[decimal, thousands] = {}
            for text in texts:
                with contextlib.suppress(ValueError):
                    read[text] = parse_number(text, style)
    (decimal, thousands), best = max(readings.items(), key=lambda item: len(item[1]))
    if any(len(read) == len(best) and read != best for read in readings.values()):
        return {}
    return {"decimal": decimal} | ({"thousands": thousands} if thousands else {})


class SampledValue(NamedTuple):
    row: int
    key: str
    name: str
    text: str
    form: Form


def stretch_for(records: Records, row: int) -> int:
    """Very wide records make a shorter one."""
    width = int(records.indptr[row + 1] - records.indptr[row])
    return min(STRETCH, max(ENOUGH_VALUES, _CELLS_IN_A_STRETCH // max(1, width)))


def values_in(
    records: Records, rows: Ints, is_wanted: Flags, meanings: words.Words
) -> Iterator[SampledValue]:
    """Those with a value, in the wanted fields. `NA` and the like say nothing of a type."""
    indptr, places = take_rows(records.indptr, rows)
    entries = records.cells[places]
    kept = np.flatnonzero(is_wanted[records.entry_field[entries]])
    distinct, codes = np.unique(entries[kept].astype(np.int64), return_inverse=True)
    texts = records.texts(distinct)
    text_meanings = meanings.meanings(texts)
    is_given = ~np.isin(text_meanings, (words.MISSING, words.MAYBE_MISSING))
    kept, codes = kept[is_given[codes]], codes[is_given[codes]]
    spelled = [text[:_LONGEST_KEPT] for text in texts.tolist()]
    kinds = JSON_KINDS[records.entry_kind[distinct]].tolist()
    forms = list(map(functools.cache(form_of), kinds, spelled, text_meanings.tolist()))
    fields = records.entry_field[distinct].tolist()
    keys = list(map(fold, records.fields))
    owners = rows[np.searchsorted(indptr, kept, "right") - 1].tolist()
    for row, code in zip(owners, codes.tolist(), strict=True):
        field = fields[code]
        yield SampledValue(row, keys[field], records.fields[field], spelled[code], forms[code])
