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
    if question := did_you_mean(name, by_folded.values()):
        return question
    listed = ", ".join(list(by_folded.values())[:20])
    return f"Choose from: {listed}{', ...' * (len(by_folded) > 20)}." if listed else ""


def quote(text: str) -> str:
    """A user's value, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
