"""The forms in which names and labels are compared."""

import functools
import re
import unicodedata
from decimal import Decimal

END_MARKS = ".,;\N{IDEOGRAPHIC FULL STOP}"
"""Labels that differ only by one of these at their end are not two classes."""
_NUMERIC = re.compile(r"[-+]?\d{1,20}(\.\d{0,8})?")
_FULL_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0xFFE5: 0xA5}


@functools.lru_cache(4096)
def fold_name(name: str) -> str:
    """`fold`, for the few texts that come again and again."""
    return fold(name)


def fold(text: str) -> str:
    """The form in which names, labels and categories are compared."""
    if text.isascii():
        return text.strip().lower()
    return unicodedata.normalize("NFC", text.strip().casefold())


def narrowed(text: str) -> str:
    """With the full-width digits, letters and marks of East Asian keyboards as plain ones."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def class_key(text: str, exact: bool = False) -> str:
    """The same for every spelling of one class."""
    if exact:
        return text
    key = fold(unicodedata.normalize("NFKC", text))
    return f"{(Decimal(key) + 0).normalize():f}" if _NUMERIC.fullmatch(key) else key
