"""Helpers for wording messages."""

import difflib
from collections.abc import Iterable


def did_you_mean(name: object, choices: Iterable[str]) -> str:
    """A question that offers the nearest choice, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[near[0]]!r}?" if near else ""


def suggest(name: object, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest valid one, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if hint := did_you_mean(name, by_folded.values()):
        return hint
    listed = ", ".join(list(by_folded.values())[:20])
    return f"Choose from: {listed}{', ...' * (len(by_folded) > 20)}." if listed else ""


def quote(text: str) -> str:
    """A user's value, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def rounded(value: float, digits: int = 3) -> str:
    """A number as a person would say it.

    >>> rounded(10690.4), rounded(0.012345), rounded(5e19)
    ('10,700', '0.0123', '5e+19')
    """
    short = f"{value:z.{digits}g}"
    return f"{float(short):,.15g}" if 1e-4 <= abs(value) < 1e15 else short


def percent(share: float) -> str:
    """It says 0% or 100% only if that is so.

    >>> percent(0.5), percent(0.0087), percent(0.9993)
    ('50%', '0.87%', '99.93%')
    """
    if share > 0.99:
        return f"{100 - float(f'{100 * (1 - share):.1g}'):.15g}%"
    return f"{rounded(100 * share, 2)}%"


def spelled_bytes(count: float) -> str:
    """To two digits.

    >>> spelled_bytes(3e6), spelled_bytes(2.5e9)
    ('2.9 MiB', '2.3 GiB')
    """
    power, unit = (40, "TiB") if count >= 2**40 else (30, "GiB") if count >= 2**30 else (20, "MiB")
    return f"{rounded(count / 2**power, 2)} {unit}"
