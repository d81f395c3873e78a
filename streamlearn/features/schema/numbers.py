"""Reads numbers, plain or as a spreadsheet formats them. An ambiguous one is never guessed."""

import re

import numpy as np

from streamlearn.columnar.arrays import Bytes, Flags, Floats, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.kernels.decorators import kernel
from streamlearn.text.folding import narrowed

_EXACT, _LONG, _OTHER = range(3)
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


@kernel
def _parse_plain(
    data: Bytes, offsets: Ints, marks: Bytes, powers: Floats, out: Floats, status: Bytes
) -> None:
    for entry in range(len(out)):
        at = offsets[entry]
        end = offsets[entry + 1]
        negative = at < end and data[at] == ord("-")
        at += at < end and np.int64(data[at]) in (ord("-"), ord("+"))
        mantissa = digits = decimals = 0
        pointed = False
        while at < end:
            if ord("0") <= data[at] <= ord("9"):
                mantissa = mantissa * 10 + data[at] - ord("0")
                digits = digits + 1
                decimals = decimals + pointed
            elif data[at] == marks[entry] and not pointed:
                pointed = True
            else:
                break
            at += 1
        if at < end or digits == 0:
            status[entry] = _OTHER
        elif digits > 15:
            status[entry] = _LONG if marks[entry] == ord(".") else _OTHER
        else:
            # Both operands are exact, so this rounds just as float() does.
            out[entry] = (-mantissa if negative else mantissa) / powers[decimals]


def parse_numbers(texts: Strings, typed: Flags, style: Features) -> tuple[Floats, dict[int, str]]:
    """The values, NaN where there is a fault, and the faults. `typed` marks JSON numbers."""
    values = np.full(len(texts), np.nan)
    status = np.zeros(len(texts), np.uint8)
    marks = np.where(typed, ord("."), ord(style.decimal)).astype(np.uint8)
    _parse_plain(texts.data, texts.offsets, marks, _POWERS_OF_TEN, values, status)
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
    if not (found := _FORMATTED.fullmatch(text) if len(text) < 400 else None):
        if PACKED_DECIMAL.fullmatch(text):
            raise AmbiguousValue(
                "is in base64: set the Debezium connector's decimal.handling.mode to double"
            )
        raise ValueError("is not a number")
    digits = _plain_digits(found["digits"], style.decimal, style.thousands)
    if digits is None:
        if options := styles_that_read(text):
            hints = " or ".join(f"`features: {_as_yaml(*option)}`" for option in options[:2])
            raise AmbiguousValue(f"is not a number as numbers are set to be written: set {hints}")
        raise ValueError("is not a number")
    value = float(digits + (found["exponent"] or ""))
    is_negative = found["open"] or found["late_sign"] or found["sign"] in ("-", "\u2212")
    return (-value if is_negative else value) / (100 if found["percent"] else 1)


def styles_that_read(text: str) -> list[tuple[str, str | None]]:
    """The simplest (decimal, thousands) settings under which `text` is a number."""
    found = (
        _FORMATTED.fullmatch(narrowed(text).strip().translate(_WIDE_SPACES))
        if len(text) < 400
        else None
    )
    styles = []
    for decimal in ".," if found else "":
        for thousands in (None, *",. '".replace(decimal, "")):
            if found and _plain_digits(found["digits"], decimal, thousands) is not None:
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
