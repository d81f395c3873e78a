"""Helpers for wording messages."""

import difflib
import math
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


def digits_to_tell_apart(one: float, other: float) -> int:
    """Enough to show two digits of their difference, and at least three."""
    if not 0 < abs(one - other) < math.inf:
        return 3
    size, gap = (math.floor(math.log10(x)) for x in (max(abs(one), abs(other)), abs(one - other)))
    return min(15, max(3, size - gap + 2))


def percents_apart(one: float, other: float) -> tuple[str, str]:
    """With more digits if they are close.

    >>> percents_apart(0.98, 0.009), percents_apart(0.9863, 0.9712)
    (('98%', '0.9%'), ('98.6%', '97.1%'))
    """
    if abs(one - other) >= 0.1 * max(one, other):
        return percent(one), percent(other)
    digits = min(6, digits_to_tell_apart(one, other))
    first, second = (
        percent(share) if share > 0.999 else f"{rounded(100 * share, digits)}%"
        for share in (one, other)
    )
    return first, second


def score_in_words(score: float) -> str:
    """To three digits of its distance from 0 or from 1, whichever is nearer.

    >>> score_in_words(0.012345), score_in_words(0.99987654)
    ('0.0123', '0.999877')
    """
    if score <= 0.5:
        return rounded(score)
    return f"{1 - float(f'{1 - score:.3g}'):.15g}"


def spelled_bytes(count: float) -> str:
    """To two digits.

    >>> spelled_bytes(3e6), spelled_bytes(2.5e9)
    ('2.9 MiB', '2.3 GiB')
    """
    power, unit = (40, "TiB") if count >= 2**40 else (30, "GiB") if count >= 2**30 else (20, "MiB")
    return f"{rounded(count / 2**power, 2)} {unit}"
