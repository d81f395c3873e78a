"""Reads summaries: adds up those of several partitions, and says whether a model is any good."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from streamlearn.aliases import JsonObject
from streamlearn.text.wording import digits_to_tell_apart, percent, quote, rounded

FEWEST_SCORED = 30
_PLENTY_OF_REWARDS = 1000
# In standard errors. A live page looks again and again, so two would often be passed by chance.
_CLEAR_LEAD = 2.5
_GUESSES = {
    "majority": "always guessing the commonest label",
    "no_change": "repeating the last label",
    "mean": "always guessing the mean",
    "median": "always guessing the median",
    "quantile": "always guessing that quantile",
    "last_value": "repeating the last value",
    "random": "flagging events at random",
}
_POLICIES = {
    "random": "a random choice",
    "best_fixed": "the best fixed action",
    "logged": "the policy that made the log",
}
_METRICS = {
    "accuracy": "accuracy",
    "average_precision": "average precision",
    "precision": "precision",
    "rmse": "RMSE",
    "mae": "mean error",
    "pinball": "pinball loss",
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


def thresholds_note(summary: JsonObject) -> str:
    """Which events the table of thresholds is of."""
    published = summary["published"]
    events = sum(row["events"] for row in published["calibration"])
    note = f"Of all {events:,} labelled events, since they are too few to leave out the warm-up."
    if events < answered_labels(summary):
        note = f"Of the last {events:,} labelled events, which leaves out the warm-up."
    if not {"alerts", "trainer"} & summary.keys():
        note += f" To use a threshold, set label.positive to {quote(summary['rare_class'])}."
    return note


def answered_labels(summary: JsonObject) -> int:
    """How many events the model can be judged on."""
    return int(summary["published"]["scored"] - summary["published"]["abstained"])


def judge(summary: JsonObject) -> Assessment:
    """By the recent events, since a model that was good for a month may be bad today."""
    if sentence := _why_it_cannot_be_told(summary):
        return Assessment(sentence)
    first, *others = summary["recent"]
    if first["metric"] == "reward":
        return _judge_rewards(
            summary["recent"], summary["published"], "logged" in summary["baselines"]
        )
    if first["value"] is None:
        return Assessment(_too_few(first))
    tone, how = "unknown", "is not clearly better than"
    if abs(first["lead"]) > _CLEAR_LEAD:
        tone, how = ("good", "beats") if first["lead"] > 0 else ("bad", "is worse than")
    events = f"the last {first['events']:,} labelled events"
    if first["positives"] is not None:
        events += f", of which {first['positives']:,} are {quote(summary['rare_class'])}"
    sentences = [f"The model {how} guessing on {events}: its {_compared(first)}."]
    sentences += [f"Its {_compared(other)}." for other in others]
    if tone == "good" and summary.get("leaks"):
        sentences.append(_doubt(summary["leaks"][0]))
    return Assessment(" ".join(sentences), tone, first["metric"])


def _judge_rewards(
    comparisons: list[JsonObject], published: JsonObject, is_a_log: bool
) -> Assessment:
    first = comparisons[0]
    if first["value"] is None and is_a_log and not published["can_tell"]:
        return Assessment(
            "The log cannot tell what this policy would earn, since it shows too little of what "
            f"that would choose. Its {published['scored']:,} rewards come to "
            f"{published['effective_rows']:,.0f} effective rows."
        )
    if first["value"] is None and published["can_tell"] and first["events"] >= _PLENTY_OF_REWARDS:
        return Assessment(
            f"The policy earns {_reward_in_words(published)}. It explores too little to tell what "
            "another would have earned. For that, set `bandit.uniform`, such as to 0.05."
        )
    if first["value"] is None:
        return Assessment("There are too few rewards yet to tell how good the choices are.")
    tone, how = "unknown", "not clearly more than"
    if abs(first["lead"]) > _CLEAR_LEAD:
        tone, how = ("good", "more than") if first["lead"] > 0 else ("bad", "less than")
    earns = (
        f"On the last {first['events']:,} rewards, the policy earns {rounded(first['value'])} ± "
        f"{rounded(first['margin'], 2)} an event"
    )
    if is_a_log:
        earns = f"On the log's events, the policy would earn {_reward_in_words(published)}"
    (rival, theirs), *others = (
        (_POLICIES[each["baseline"]], rounded(each["baseline_value"])) for each in comparisons
    )
    sentences = [f"{earns}.", f"That is {how} the {theirs} of {rival}."]
    sentences += [f"{name.capitalize()} gets {value}." for name, value in others]
    return Assessment(" ".join(sentences), tone, "reward")


def _reward_in_words(card: JsonObject) -> str:
    return (
        f"{rounded(card['reward'])} an event (95% interval: {rounded(card['lower'])} to "
        f"{rounded(card['upper'])}, from {card['effective_rows']:,.0f} effective rows)"
    )


def exploring_in_words(summary: JsonObject) -> str:
    """What it costs a bandit to try actions that do not look the best."""
    if (share := summary["bandit"]["explored"]) is None:
        return ""
    sentence = f"{percent(share)} of the events got another action than the one that looked best."
    greedy, published = summary["baselines"]["greedy"], summary["published"]
    if not (greedy["can_tell"] and published["can_tell"]):
        return f"{sentence} The log cannot tell what that costs."
    cost = greedy["reward"] - published["reward"]
    costs = f"costs about {rounded(cost, 2)} an event" if cost > 0 else "has cost nothing"
    return (
        f"{sentence} With the same models, always taking that one would have earned "
        f"{_reward_in_words(greedy)}. So exploring {costs}."
    )


def _too_few(comparison: JsonObject) -> str:
    if (count := comparison["positives"]) is None:
        return (
            f"Only {comparison['events']} recent events were answered, which is too few to judge "
            "the model by. Is metrics.window that small?"
        )
    return (
        f"The rare class has come {count} time{'s' * (count != 1)}, which is too few to judge the "
        "model by."
    )


def _compared(comparison: JsonObject) -> str:
    value, theirs, margin = (comparison[key] for key in ("value", "baseline_value", "margin"))
    if comparison["metric"] == "accuracy":
        figures = f"{value:.1%}", f"{margin:.1%}", f"{theirs:.1%}"
    else:
        digits = min(
            digits_to_tell_apart(value, theirs), digits_to_tell_apart(value, value + margin)
        )
        figures = rounded(value, digits), rounded(margin, 2), rounded(theirs, digits)
    metric, guess = _METRICS[comparison["metric"]], _GUESSES[comparison["baseline"]]
    return "{} is {} ± {}, and {} gets {}".format(metric, *figures[:2], guess, figures[2])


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
    total |= _recent(parts)
    return total | {
        "partitions": {
            str(number): summaries[number] for number in sorted(summaries, key=lambda n: n or 0)
        }
    }


def _recent(parts: list[JsonObject]) -> JsonObject:
    """Of the partitions that go by the same metric as the one with the most recent events."""
    if not parts:
        return {"recent": [], "rare_class": None}
    largest = max(parts, key=lambda part: part["recent"][0]["events"])
    metric = largest["recent"][0]["metric"]
    alike = [part["recent"] for part in parts if part["recent"][0]["metric"] == metric]
    recent = [_pooled(list(comparisons)) for comparisons in zip(*alike, strict=True)]
    return {"recent": recent, "rare_class": largest["rare_class"]}


def _pooled(comparisons: list[JsonObject]) -> JsonObject:
    largest = max(comparisons, key=lambda each: each["events"])
    if not (judged := [each for each in comparisons if each["value"] is not None]):
        return largest
    events = sum(each["events"] for each in judged)
    shares = [each["events"] / events for each in judged]

    def weighted(key: str) -> list[float]:
        return [each[key] * share for each, share in zip(judged, shares, strict=True)]

    return max(judged, key=lambda each: each["events"]) | {
        "events": events,
        "positives": largest["positives"] and sum(each["positives"] for each in judged),
        "value": sum(weighted("value")),
        "baseline_value": sum(weighted("baseline_value")),
        "margin": math.hypot(*weighted("margin")),
        "lead": sum(weighted("lead")) / math.hypot(*shares),
    }


def _card(cards: list[JsonObject]) -> JsonObject:
    total: JsonObject = {
        name: sum(card[name] for card in cards) for name in ("scored", "abstained", "before_labels")
    }
    scored, abstained, before_labels = total.values()
    if any("reward" in card for card in cards):
        return total | _pooled_rewards(cards)
    if all("mistakes" in card for card in cards):
        mistakes = sum(card["mistakes"] for card in cards)
        judged = scored - before_labels
        return total | {"mistakes": mistakes, "accuracy": 1 - mistakes / judged if judged else None}
    shares = [(c, (c["scored"] - c["abstained"]) / (scored - abstained)) for c in cards if c["mae"]]
    for key in ("mae", "bias", "pinball", "below"):
        if key in cards[0]:
            total[key] = sum((card[key] or 0) * share for card, share in shares)
    squared = sum((card["rmse"] or 0) ** 2 * share for card, share in shares)
    return total | {"rmse": math.sqrt(squared)}


def _pooled_rewards(cards: list[JsonObject]) -> JsonObject:
    """The bounds are averaged as the rewards are, which errs on the wide side."""
    known = [card for card in cards if card["reward"] is not None]
    scored = sum(card["scored"] for card in known)
    figures: JsonObject = {
        key: sum(card[key] * card["scored"] for card in known) / scored if known else None
        for key in ("reward", "lower", "upper")
    }
    return figures | {
        "effective_rows": sum(card["effective_rows"] for card in known),
        "can_tell": bool(known) and all(card["can_tell"] for card in cards if card["scored"]),
    }
