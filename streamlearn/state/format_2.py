"""From format 2 to format 3, whose shape the structs of the stages give."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamlearn.aliases import Json, State
from streamlearn.columnar.arrays import NO_FLOATS, NO_INTS, Array, Floats
from streamlearn.contracts.frozen import Frozen
from streamlearn.text.folding import class_key, fold
from streamlearn.toolkit.clock import Clock

_CLOCK_KEYS = {"latest", "shift", "behind", "doubted"}
# What a key's digest was multiplied by, in that of a key and a value.
_PAIR_MIX = 0x2545F4914F6CDD1D
_JOIN_COUNTS = (
    "matched",
    "expired",
    "dropped",
    "unmatched_labels",
    "repeated_ids",
    "repeated_labels",
)
_SEGMENT = [
    ("number", "<i8"),
    ("size", "<i8"),
    ("live", "<i8"),
    ("bytes", "<i8"),
    ("latest", "<f8"),
]
_CHANGE = [("segment", "<i8"), ("row", "<i4"), ("label", "<f8")]
_PICKLES = "streamlearn.state.released_pickles"
_PRIVATE_IN_FORMAT_1 = (
    "binning",
    "columns",
    "encoding",
    "labels",
    "reading",
    "scaling",
    "vocabulary",
    "words",
)
_MOVED = {
    "streamlearn.features.public": f"{_PICKLES}:Format1Encoder",
    "streamlearn.settings": f"{_PICKLES}:Attributes",
    **{f"streamlearn.features.{name}": f"{_PICKLES}:Attributes" for name in _PRIVATE_IN_FORMAT_1},
    "streamlearn.features.encoder:Encoder": f"{_PICKLES}:Format2Encoder",
    "streamlearn.features.encode.scaler:Scaler": "streamlearn:Scaler",
    "streamlearn.contracts.text:Text": "streamlearn:Text",
    "streamlearn.labels.clock:Clock": f"{_PICKLES}:Format2Clock",
    "streamlearn_linear.kernels:Model": "streamlearn_linear.kernels:LinearModel",
    "streamlearn_boost.window:Window": "streamlearn_boost.window:TrainingWindow",
    "streamlearn_boost.sampled_window:SampledWindow": (
        "streamlearn_boost.sampled_window:SampledTrainingWindow"
    ),
}


def upgrade(saved: State, reads_waiting: bool) -> None:
    """A checkpoint or an export, in place."""
    old = saved["pipeline"]
    config = saved["config"]
    config["stream"].pop("label.join.settle", None)
    positive = config["models"]["label.positive"]
    config["models"]["label.positive"] = positive and class_key(positive)
    saved["rollback"] = dict(
        zip(("number", "undo", "target"), saved.get("rollback", ()), strict=False)
    )
    saved["description"] = None
    learned = learned_state(old)
    history = old["scoreboard"]["history"]
    saved["pipeline"] = learned | {
        "counts": old["counts"] | {"scored": history["scored"]},
        "read": {
            "reader": _reader(old["reader"], _classes(old["reader"]["classes"], config)),
            "repeats": {"first": 0, "oldest": NO_INTS, "blocks": [], "newest": NO_INTS},
            "rejections": old.get("rejections", {}).get("reasons", []),
        },
        "schedule": {
            "waits": _waits(old["waiting"], config["stream"], reads_waiting),
            "layouts": old["packer"]["layouts"],
        },
        "score": {
            "learned": learned["score"],
            "scoreboard": _scoreboard(old["scoreboard"], config["models"]["task"]),
            "timeline": {
                "events": history.get("events", []),
                "left_out": history.get("events_left_out", 0),
            },
            "alerts": None,
            "health": _health(old["health"]) if old.get("health") else _no_health(),
            "leaks": {"labels": NO_FLOATS, "values": np.zeros((0, 0)), "leaks": None},
            "notices": old.get("notices", []),
        },
    }


def learned_state(old: State) -> State:
    """What a checkpoint shares with a rollback."""
    panel = old["panel"]
    paused = old["encoders"].get("held", {})
    return {
        "derive": {name: _transform(state) for name, state in old.get("transforms", {}).items()},
        "encode": {
            "shared": _encoders(old["encoders"]),
            "paused": {name: _encoders(state) for name, state in paused.items()},
        },
        "learn": {name: _learner(state) for name, state in panel["learners"].items()},
        "score": {
            "champion": _champion(panel["champion"]),
            "baselines": {
                "memory": panel["baselines"]["memory"],
                "class_counts": panel["baselines"]["counts"],
            },
            "intervals": _intervals(panel.get("errors", {}).get("recent", NO_FLOATS)),
            "pair_scores": None,
        },
    }


def replaced(value: Json, change: Callable[[State], State]) -> Json:
    """With `change` applied to every dict in a plugin's state, the innermost first."""
    if isinstance(value, dict):
        return change({key: replaced(item, change) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return type(value)(replaced(item, change) for item in value)
    return value


def public_state(state: State) -> State:
    """A plugin may hold the state of a `Clock` or an `Encoder` anywhere in its own."""
    if state.keys() == _CLOCK_KEYS:
        return Clock.state_at(state["latest"])
    if state.keys() == {"reader", "encoders"}:
        classes: State = {"values": [], "seen": [], "numbers": {}, "doubted": {}, "votes": None}
        return {
            "reader": _reader(state["reader"], classes),
            "encoders": _encoders(state["encoders"]),
        }
    return state


def _reader(old: State, classes: State) -> State:
    columns = old["columns"]
    return {
        "columns": {
            "names": columns["names"],
            "types": columns["types"],
            "declared_types": columns.get("declared", columns["types"]),
            "derived": columns.get("derived", {}),
            "former_types": columns.get("former", {}),
            "detected_types": {},
            "detected_style": {},
            "date_formats": columns.get("dates", {}),
            "spellings": columns["spellings"],
        },
        "classes": classes,
        # Its types came from each column's first value, and they stay.
        "first_values": {
            "left": 0,
            "seen_ahead": 0,
            "has_looked_ahead": False,
            "names": {},
            "types": {},
            "open": {},
        },
    }


def _classes(old: State, config: State) -> State:
    exact_columns = map(fold, config["models"]["features.case_sensitive"])
    is_exact = fold(config["stream"]["label.column"]) in exact_columns
    # Of two saved classes that are now one, the first goes on.
    numbers: dict[str, int] = {}
    for key, number in old["numbers"].items():
        numbers.setdefault(class_key(key, is_exact), number)
    votes = None
    if config["models"]["label.positive"] is not None:
        # A stray label may have taken the negative class's place, so the vote for it starts anew.
        votes = {key: 2 for key, number in numbers.items() if number == 0}
    return old | {"numbers": numbers, "doubted": {}, "votes": votes}


def _encoders(old: State) -> State:
    vocabulary = [
        {"column": column, "type": type, "spellings": spellings, "is_sealed": False}
        for column, type, spellings in old["vocabulary"]["groups"]
    ]
    return {"vocabulary": vocabulary, "scaler": old["numeric"], "binner": old["binary"]}


def _model(old: State) -> State:
    if "state" in old:
        return {"code": old["code"], "state": replaced(old["state"], public_state)}
    return {"code": old["code"], "pickled": old | {"moved": _MOVED}}


def _learner(old: State) -> State:
    drift = old.get("drift")
    return {
        "model": _model(old["model"]),
        "failures": old.get("failures", {}),
        "scores": old.get("scores"),
        "drift": drift and drift | {"detector": _model(drift["detector"])},
    }


def _transform(old: State) -> State:
    if old.keys() == {"model", "failures"}:
        return old | {"model": _model(old["model"])}
    state = _window(old) if old.keys() == {"clock", "histories"} else replaced(old, public_state)
    return {"model": {"code": None, "state": state}}


def _champion(old: State) -> State:
    ring = old["ring"]
    contest = {
        "learners": old["learners"],
        "size": ring.shape[1],
        "seen": old["seen"],
        "ring": ring[:, : old["seen"]],
    }
    return {"members": [old["champion"]], "contests": {old["metric"]: contest}}


def _intervals(errors: Floats) -> State | None:
    """Only the errors were kept, and every event had one size."""
    if not len(errors):
        return None
    size = float(np.abs(errors).mean())
    unknown = np.full(len(errors), np.nan)
    return {
        "slots": NO_FLOATS,
        "memory": np.array([size, len(errors)]),
        "recent": np.column_stack((np.zeros(len(errors)), errors / (size or 1), unknown)),
        "until_remake": 1,
        "bands": None,
    }


def _scoreboard(old: State, task: str) -> State:
    """There was a second set of cards, without the events that were predicted before any label."""
    cards = {}
    for key, whole in old["cards"].items():
        warm = old.get("warm_cards", {}).get(key, whole)
        scored, warm_scored = (
            card["sums"][0] if "sums" in card else card["confusion"].sum() for card in (whole, warm)
        )
        cards[key] = {
            "window": whole["window"][max(0, len(whole["window"]) - int(warm_scored)) :],
            "before_labels": int(scored - warm_scored),
            "sums": np.append(warm["sums"], np.zeros(4)) if "sums" in warm else warm["loss"],
            "confusion": warm.get("confusion", NO_INTS),
            "histogram": warm.get("histogram", NO_INTS),
        }
    return {"cards": cards, "history": _history(old["history"], task), "periods": {}}


def _history(old: State, task: str) -> State:
    """It had running totals of each card's errors, and of the rows that it left unanswered."""
    ends = sorted({*old["points"], old["scored"]} - {0})
    points = [old["points"].get(end, old["totals"]) for end in ends]
    sums = {}
    for key in (name for name in old["totals"] if not name.startswith("unanswered/")):
        # A learner that was added has no totals before that.
        is_there = np.array([key in point for point in points], np.bool_)
        errors = np.diff([point.get(key, 0.0) for point in points], prepend=0.0)
        missed = np.diff([point.get(f"unanswered/{key}", 0.0) for point in points], prepend=0.0)
        answered = np.maximum(np.diff(ends, prepend=0) - missed, 0) * is_there
        sums[f"answered/{key}"] = answered
        if task == "regression":
            sums[f"mae/{key}"] = errors
            sums[f"rmse/{key}"] = sums[f"pinball/{key}"] = np.full(len(ends), np.nan)
        else:
            sums[f"accuracy/{key}"] = np.maximum(answered - errors, 0)
    return {"stride": old["stride"], "rows": old["scored"], "sums": sums, "times": NO_FLOATS}


def _health(old: State) -> State:
    """A column had no profile from before its latest change."""
    profiles = np.pad(old["features"]["profiles"], ((0, 0), (0, 1), (0, 0)))
    return old | {"features": old["features"] | {"profiles": profiles}}


def _no_health() -> State:
    """Format 1 had none. No config has blocks of this size, so the watch starts afresh."""
    features = {"events": 0, "profiles": NO_FLOATS, "past": NO_FLOATS, "watches": {}}
    return {"block": 0, "unwatched": 0, "features": features, "answers": NO_FLOATS}


def _waits(old: State, stream: State, reads_waiting: bool) -> State | None:
    if not old:
        return None
    waits = _delay(old, *stream["label.delay"]) if "waiting" in old else _join(old, reads_waiting)
    return waits | {"feeds": None, "recent_ids": None}


def _store(old: State) -> State:
    """Format 1 held every row in memory, and so has no segments."""
    changes = old.get("changes", {"written": [], "recent": np.zeros(0, _CHANGE)})
    keys = "part", "first_segment", "last_segment"
    ids, contents = old["ids"], old["contents"]
    return {
        "segments": old.get("segments", np.zeros(0, _SEGMENT)),
        "parts": old.get("parts", []),
        "changes": changes
        | {"written": [dict(zip(keys, part, strict=True)) for part in changes["written"]]},
        "newest": (
            ids["data"],
            ids["offsets"],
            old["times"],
            old["counts"],
            old["labels"],
            contents["data"],
            contents["offsets"],
        ),
    }


def _without_ids(labels: Floats, times: Floats, counts: Array, contents: State | None) -> State:
    empty = {"data": np.zeros(0, np.uint8), "offsets": np.zeros(len(labels) + 1, np.int64)}
    return _store(
        {
            "ids": empty,
            "times": times,
            "counts": counts,
            "labels": labels,
            "contents": contents or empty,
        }
    )


def _delay(old: State, amount: float, in_time: bool) -> State:
    """It held each event's deadline, in memory."""
    waiting = old["waiting"]
    began = waiting["deadlines"] - amount
    size = len(began)
    times = np.where(np.isfinite(began), began, np.nan) if in_time else np.full(size, np.nan)
    counts = old["events"] - np.arange(size)[::-1] if in_time else began.astype(np.int64) + 1
    return {
        "clock": Clock.state_at(
            old["moment"] if in_time and np.isfinite(old["moment"]) else np.nan
        ),
        "event_count": old["events"],
        "counts": dict.fromkeys(_JOIN_COUNTS, 0),
        "events": _without_ids(waiting["labels"], times, counts, waiting["contents"]),
        "labels": _without_ids(NO_FLOATS, NO_FLOATS, NO_INTS, None),
    }


def _join(old: State, reads_waiting: bool) -> State:
    clock = old["clock"]
    # Times were on a clock that was shifted whenever it went back. A segment cannot be changed.
    for side in (old["events"], old["labels"]):
        side["times"] = side["times"] - clock["shift"]
        if "segments" in side:
            side["segments"]["latest"] -= clock["shift"]
    # A label that was held with its event was not counted until the wait ended.
    if old["has_held_match"] and reads_waiting:
        old["counts"]["matched"] += _labelled_events(old["events"])
    return old | {
        "clock": Clock.state_at(clock["latest"]),
        "events": _store(old["events"]),
        "labels": _store(old["labels"]),
    }


def _labelled_events(store: State) -> int:
    count = np.count_nonzero(~np.isnan(store["labels"]))
    if not store.get("parts"):
        return int(count)
    logs = [np.frombuffer(part.read(), _CHANGE) for part, _, _ in store["changes"]["written"]]
    changes = np.concatenate([*logs, store["changes"]["recent"]])
    changes = changes[np.argsort(changes["segment"], kind="stable")]
    numbers = changes["segment"].copy()
    for number, part in zip(store["segments"]["number"], store["parts"], strict=True):
        labels = pa.ipc.open_file(part.read()).get_batch(0)["labels"].to_numpy().copy()
        # A row that has gone is given NaN for its label.
        of_segment = changes[slice(*numbers.searchsorted([number, number + 1]))]
        labels[of_segment["row"]] = of_segment["label"]
        count += np.count_nonzero(~np.isnan(labels))
    return int(count)


def _window(old: State) -> State:
    """Its events, as steps to be taken in. It had a history for each kind of span."""
    clock = old["clock"]
    histories = [_events_of(history) for history in old["histories"]]
    steps = histories[0] if len(histories) == 1 else _longer_for_each_key(*histories)
    times = steps["times"] - clock["shift"]
    order = np.argsort(times, kind="stable")
    steps = {name: column[order] for name, column in (steps | {"times": times}).items()}
    adds = np.ones(len(times), np.bool_)
    steps |= {"now": np.fmin(steps["times"], clock["latest"]), "reads": ~adds, "adds": adds}
    history = {"snapshot": None, "frozen_steps": [], "steps": [steps]}
    # When it began was not recorded, so it counts as full.
    return {"clock": Clock.state_at(clock["latest"]), "since": -np.inf, "history": history}


def _events_of(history: State) -> dict[str, Array]:
    """In order of arrival. Some may have left the window, which does no harm."""
    if "snapshot" in history:
        frozen: list[Frozen] = history["frozen_steps"]
        journal = [*(steps.get() for steps in frozen), *history["steps"]]
        parts = [_held_events(history["snapshot"].get()), *map(_added_events, journal)]
    else:
        parts = [_held_events(history)]
    events = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # An event that came in a doubted jump was dated back by the next that came.
    return events | {"times": np.fmin.accumulate(events["times"][::-1])[::-1]}


def _held_events(snapshot: State) -> dict[str, Array]:
    arrays = snapshot["arrays"]
    is_live = arrays["events"]["key"] >= 0
    events = arrays["events"][is_live]
    keys = snapshot["keys"][1][events["key"]]
    identities = np.zeros(len(events), np.int64)
    if len(arrays["event_extras"]):
        pairs = arrays["event_extras"]["pair"][is_live]
        has_value = pairs >= 0
        digests = snapshot["pairs"][1][pairs[has_value], 0]
        identities[has_value] = digests - keys[has_value, 0] * _PAIR_MIX
    return {
        "keys": keys,
        "values": events["value"],
        "identities": identities,
        "times": events["time"],
    }


def _added_events(steps: State) -> dict[str, Array]:
    added = steps["adds"] & (steps["keys"][:, 1] != 0)
    return {
        "keys": steps["keys"][added],
        "values": steps["values"][added],
        "identities": steps["identities"][added, 0],
        "times": steps["at_most"][added],
    }


def _longer_for_each_key(one: dict[str, Array], other: dict[str, Array]) -> dict[str, Array]:
    """Each holds the last so many of a key's events."""
    both = {name: np.concatenate((one[name], other[name])) for name in one}
    keys = np.unique(both["keys"], axis=0, return_inverse=True)[1].ravel()
    is_other = np.arange(len(keys)) >= len(one["keys"])
    other_is_longer = np.bincount(keys, np.where(is_other, 1, -1)) > 0
    return {name: column[is_other == other_is_longer[keys]] for name, column in both.items()}
