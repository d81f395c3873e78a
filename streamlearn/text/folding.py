"""The forms in which names and labels are compared."""

import re
import unicodedata
from decimal import Decimal

_NUMERIC = re.compile(r"[-+]?\d{1,20}(\.\d{0,8})?")


def fold(text: str) -> str:
    """The form in which names, labels and categories are compared."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def class_key(text: str, exact: bool = False) -> str:
    """The same for every spelling of one class."""
    if exact:
        return text
    key = fold(text)
    return f"{(Decimal(key) + 0).normalize():f}" if _NUMERIC.fullmatch(key) else key
