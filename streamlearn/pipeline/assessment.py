"""Reads summaries: adds up those of several partitions, and says whether a model is any good."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from streamlearn.aliases import JsonObject
from streamlearn.text.wording import quote, rounded

FEWEST_SCORED = 30
_FEWEST_POSITIVES = 10
_RARE = 0.1
_GUESSES = {
    "majority": "always guessing the commonest label",
    "no_change": "repeating the last label",
    "mean": "always guessing the mean",
    "last_value": "repeating the last value",
}
_COUNTS = ("read", "predicted", "learned", "joined", "skipped", "rejected", "scored", "repeated")


class Assessment(NamedTuple):
    sentence: str
    tone: str = "unknown"
    """`good`, `bad` or `unknown`."""
    metric: str | None = None
    """The figure that it goes by."""


def early_events(summary: JsonObject) -> int:
    """Those predicted before any label was known, if they are enough to speak of."""
    published = summary["published"]
    count: int = published["before_labels"]
    return count if count > max(1, 0.01 * published["scored"]) else 0


def hidden_outcomes(decide: JsonObject) -> str:
    """What the decisions that hide outcomes have stopped, in words."""
    sentence = f"The outcomes of {decide['hidden']:,} events are hidden."
    if not (stopped := decide["stopped"]):
        return sentence
    covered = sum(rule["hidden"] for rule in decide["rules"].values() if rule["stopped"])
    whose = "them"
    if covered != decide["hidden"]:
        sentence += f" {covered:,} were hidden by rules that let some events through."
        whose = "these"
    return (
        f"{sentence} Going by the events that were let through, about {stopped['estimate']:,.0f} "
        f"of {whose} were positive (95% interval: "
        f"{stopped['lower']:,.0f} to {stopped['upper']:,.0f})."
    )


def answered_labels(summary: JsonObject) -> int:
    """How many events the model can be judged on."""
    return int(summary["published"]["scored"] - summary["published"]["abstained"])


def _judged(card: JsonObject) -> int:
    return int(card["scored"] - card["before_labels"])


def is_rare(published: JsonObject) -> bool:
    """Whether there is a positive class, and it is rare."""
    return "calibration" in published and _positives(published) <= _RARE * _judged(published)


def _positives(published: JsonObject) -> int:
    return round(sum(row["events"] * row["positive_share"] for row in published["calibration"]))


def judge(summary: JsonObject) -> Assessment:
    if sentence := _why_it_cannot_be_told(summary):
        return Assessment(sentence)
    published = summary["published"]
    if is_rare(published):
        verdict = _by_ranking(published)
    elif "accuracy" in published:
        verdict = _by_accuracy(published, summary["baselines"])
    else:
        verdict = _by_error(published, summary["baselines"])
    if verdict.tone == "good" and summary.get("leaks"):
        return verdict._replace(sentence=f"{verdict.sentence} {_doubt(summary['leaks'][0])}")
    return verdict


def _doubt(leak: JsonObject) -> str:
    return (
        f"But among the first labelled events, {' and '.join(map(quote, leak['columns']))} "
        f"{leak['how']}. If that is known only afterwards, this score is too good: set it to "
        "`ignore` in features.columns."
    )


def _why_it_cannot_be_told(summary: JsonObject) -> str | None:
    scored = summary["scored"]
    if not summary["read"]:
        return "No records have been read, so there is nothing to show."
    if not summary["predicted"]:
        return "No record has been an event that could be predicted."
    if not scored:
        return "No event has had a label, so there is no telling how good the model is."
    if (answered := answered_labels(summary)) < FEWEST_SCORED:
        if scored >= FEWEST_SCORED:
            return (
                f"Only {answered} of {scored:,} labelled events were answered once labels had "
                "begun to come, which is too few to judge the model by. Check that labels come "
                "sooner than the input ends, and that `learn` is not false."
            )
        events = "1 event has" if scored == 1 else f"{scored} events have"
        return f"Only {events} had a label, which is too few to judge the model by."
    return None


def _by_accuracy(scorecard: JsonObject, baselines: dict[str, JsonObject]) -> Assessment:
    best = max(baselines, key=lambda name: baselines[name]["accuracy"] or 0)
    ours = scorecard["accuracy"]
    theirs = baselines[best]["accuracy"] or 0
    chance = 2 * math.sqrt((ours * (1 - ours) + theirs * (1 - theirs)) / _judged(scorecard))
    figures = f"it is right {ours:.1%} of the time, and {_GUESSES[best]} {theirs:.1%}"
    return _compared(ours - theirs, chance, figures, "accuracy")


def _by_error(scorecard: JsonObject, baselines: dict[str, JsonObject]) -> Assessment:
    errors = {name: card["mae"] for name, card in baselines.items() if card["mae"] is not None}
    if scorecard["mae"] is None or not errors:
        return Assessment("The errors are too large to be averaged.")
    best = min(errors, key=errors.__getitem__)
    spreads = (_variance_of_errors(card) for card in (scorecard, baselines[best]))
    chance = 2 * math.sqrt(max(0, sum(spreads)) / _judged(scorecard))
    figures = (
        f"it is off by {rounded(scorecard['mae'])} on average, and {_GUESSES[best]} by "
        f"{rounded(errors[best])}"
    )
    return _compared(errors[best] - scorecard["mae"], chance, figures, "mae")


def _variance_of_errors(card: JsonObject) -> float:
    rmse = math.inf if card["rmse"] is None else card["rmse"]
    return float((rmse - card["mae"]) * (rmse + card["mae"]))


def _by_ranking(scorecard: JsonObject) -> Assessment:
    """Accuracy flatters any model of a rare class."""
    positives = _positives(scorecard)
    if positives < _FEWEST_POSITIVES or scorecard["average_precision"] is None:
        return Assessment(
            f"The positive class has come {positives} time{'s' * (positives != 1)}, which is too "
            "few to judge the model by."
        )
    share = positives / sum(row["events"] for row in scorecard["calibration"])
    figures = (
        f"its average precision is {rounded(scorecard['average_precision'])}, and flagging "
        f"events at random gets {rounded(share, 2)}"
    )
    chance = 2 * math.sqrt(1 / (12 * positives))
    return _compared(scorecard["roc_auc"] - 0.5, chance, figures, "average_precision")


def _compared(lead: float, chance: float, figures: str, metric: str) -> Assessment:
    if lead > chance:
        return Assessment(f"The model beats guessing: {figures}.", "good", metric)
    how = "is worse than" if lead < -chance else "is not clearly better than"
    return Assessment(f"The model {how} guessing: {figures}.", "bad", metric)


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
