"""Adds up the summaries of several partitions."""

import math
from collections.abc import Mapping

from streamlearn.aliases import JsonObject

_COUNTS = ("read", "predicted", "learned", "joined", "skipped", "rejected", "scored", "repeated")


def add_up(summaries: Mapping[int | None, JsonObject]) -> JsonObject:
    """Holds the figures that can be added. The rest are under `partitions`."""
    if None in summaries:
        return summaries[None]
    parts = list(summaries.values())
    total: JsonObject = {name: sum(part[name] for part in parts) for name in _COUNTS}
    if parts and "join" in parts[0]:
        total["join"] = {name: sum(p["join"][name] for p in parts) for name in parts[0]["join"]}
    for group in ("learners", "baselines"):
        names = parts[0][group] if parts else ()
        total[group] = {name: _card([part[group][name] for part in parts]) for name in names}
    total["published"] = _card([part["published"] for part in parts])
    return total | {
        "partitions": {
            str(number): summaries[number] for number in sorted(summaries, key=lambda n: n or 0)
        }
    }


def _card(cards: list[JsonObject]) -> JsonObject:
    total: JsonObject = {
        name: sum(card[name] for card in cards) for name in ("scored", "abstained", "before_labels")
    }
    scored, abstained, before_labels = total.values()
    if all("mistakes" in card for card in cards):
        mistakes = sum(card["mistakes"] for card in cards)
        judged = scored - before_labels
        return total | {"mistakes": mistakes, "accuracy": 1 - mistakes / judged if judged else None}
    shares = [(c, (c["scored"] - c["abstained"]) / (scored - abstained)) for c in cards if c["mae"]]
    return total | {
        "mae": sum(card["mae"] * share for card, share in shares),
        "rmse": math.sqrt(sum((card["rmse"] or 0) ** 2 * share for card, share in shares)),
    }
