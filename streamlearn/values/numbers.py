"""Reads numbers, plain or as a spreadsheet formats them. An ambiguous one is never guessed."""

import re

import numpy as np

from streamlearn.columnar.arrays import Bytes, Flags, Floats, Ints, as_int64
from streamlearn.columnar.kinds import FLOAT, INTEGER, NUMBER, TIME
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.kernels.intrinsics import load_eight
from streamlearn.text.folding import narrowed

EXACT, _LONG, _OTHER = range(3)
_PLUS, _MINUS, _POINT, _ZERO, _NINE = b"+-.09"
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_FORMATTED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+\u2212])?{_CURRENCY}(?P<late_sign>-)?"
    r"(?P<digits>[.,]?\d[\d.,' ]*?)(?P<exponent>e[-+]?\d+)?"
    rf"\s?(?P<percent>%)?{_CURRENCY}(?(open)\))",
    re.ASCII | re.IGNORECASE,
)
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
PACKED_DECIMAL = re.compile(r"([A-Za-z\d+/]{4})?[A-Za-z\d+/]{2}[A-Za-z\d+/=]=", re.ASCII)
"""As Debezium writes one where there is no schema."""
_WIDE_SPACES = str.maketrans("\u00a0\u202f\u2019", "  '")


class AmbiguousValue(ValueError):
    """Text that is of the column's type, but cannot be read without another setting."""


@lean_kernel
def binary_number(data: Bytes, start: int, kind: int) -> float:
    """A time is in seconds."""
    word = np.int64(load_eight(data, start))
    if kind == FLOAT:
        return float(word.view(np.float64))
    return float(word) if kind == INTEGER else float(word) / 1e6


@lean_kernel
def plain_number(data: Bytes, at: int, end: int, mark: int) -> tuple[int, float]:
    """EXACT and its value, or else LONG or OTHER. `mark` is the decimal one."""
    negative = at < end and data[at] == _MINUS
    at += at < end and as_int64(data[at]) in (_MINUS, _PLUS)
    mantissa = digits = decimals = 0
    pointed = False
    while at < end:
        if _ZERO <= data[at] <= _NINE:
            mantissa = mantissa * 10 + data[at] - _ZERO
            digits = digits + 1
            decimals = decimals + pointed
        elif data[at] == mark and not pointed:
            pointed = True
        else:
            break
        at += 1
    if at < end or digits == 0:
        return _OTHER, np.nan
    if digits > 15:
        return (_LONG if mark == _POINT else _OTHER), np.nan
    # Both operands are exact, so this rounds just as float() does.
    return EXACT, (-mantissa if negative else mantissa) / _POWERS_OF_TEN[decimals]


@lean_kernel
def entry_number(data: Bytes, start: int, end: int, kind: int, mark: int) -> float:
    """NaN unless it is plainly a number. `parse_numbers` knows many more spellings."""
    if kind in (INTEGER, FLOAT):
        return binary_number(data, start, kind)
    if kind == TIME:
        return np.nan
    return plain_number(data, start, end, _POINT if kind == NUMBER else mark)[1]


@lean_kernel
def _parse_plain(data: Bytes, offsets: Ints, marks: Bytes, out: Floats, status: Bytes) -> None:
    for entry in range(len(out)):
        status[entry], out[entry] = plain_number(
            data, offsets[entry], offsets[entry + 1], as_int64(marks[entry])
        )


def parse_numbers(texts: Strings, typed: Flags, style: Features) -> tuple[Floats, dict[int, str]]:
    """The values, NaN where there is a fault, and the faults. `typed` marks JSON numbers."""
    values = np.full(len(texts), np.nan)
    status = np.zeros(len(texts), np.uint8)
    marks = np.where(typed, _POINT, ord(style.decimal)).astype(np.uint8)
    _parse_plain(texts.data, texts.offsets, marks, values, status)
    if len(long := np.flatnonzero(status == _LONG)):
        values[long] = list(map(float, texts.take(long).tolist()))
    faults = {}
    if len(others := np.flatnonzero(status == _OTHER)):
        for entry, text in zip(others.tolist(), texts.take(others).tolist(), strict=True):
            try:
                values[entry] = float(narrowed(text)) if typed[entry] else parse_number(text, style)
            except ValueError as error:
                faults[entry] = str(error)
    for entry in np.flatnonzero(np.isinf(values)).tolist():
        values[entry] = np.nan
        faults[entry] = "is infinite"
    return values, faults


def parse_number(text: str, style: Features) -> float:
    """Raises ValueError with the rest of a sentence that starts with the value."""
    text = narrowed(text).strip().translate(_WIDE_SPACES)
    if _INFINITE.fullmatch(text):
        return float(text)
    if not (match := _FORMATTED.fullmatch(text) if len(text) < 400 else None):
        if PACKED_DECIMAL.fullmatch(text):
            raise AmbiguousValue(
                "is in base64: set the Debezium connector's decimal.handling.mode to double"
            )
        raise ValueError("is not a number")
    digits = _plain_digits(match["digits"], style.decimal, style.thousands)
    if digits is None:
        if options := styles_that_read(text):
            hints = " or ".join(f"`features: {_as_yaml(*option)}`" for option in options[:2])
            raise AmbiguousValue(f"is not a number as numbers are set to be written: set {hints}")
        raise ValueError("is not a number")
    value = float(digits + (match["exponent"] or ""))
    is_negative = match["open"] or match["late_sign"] or match["sign"] in ("-", "\u2212")
    return (-value if is_negative else value) / (100 if match["percent"] else 1)


def styles_that_read(text: str) -> list[tuple[str, str | None]]:
    """The simplest (decimal, thousands) settings under which `text` is a number."""
    match = (
        _FORMATTED.fullmatch(narrowed(text).strip().translate(_WIDE_SPACES))
        if len(text) < 400
        else None
    )
    styles = []
    for decimal in ".," if match else "":
        for thousands in (None, *",. '".replace(decimal, "")):
            if match and _plain_digits(match["digits"], decimal, thousands) is not None:
                styles.append((decimal, thousands))
                break
    return styles


def _plain_digits(digits: str, decimal: str, thousands: str | None) -> str | None:
    mark = re.escape(thousands or "")
    grouped = rf"|[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}" if thousands else ""
    if not re.fullmatch(rf"(?:\d*{grouped})(?:{re.escape(decimal)}\d*)?", digits):
        return None
    return digits.replace(thousands or "\0", "").replace(decimal, ".")


def _as_yaml(decimal: str, thousands: str | None) -> str:
    options = [f'decimal: "{decimal}"'] * (decimal != "." or not thousands)
    return "{" + ", ".join(options + [f'thousands: "{thousands}"'] * bool(thousands)) + "}"
