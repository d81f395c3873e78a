"""From format 2 to format 3."""

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Array, Floats
from streamlearn.contracts.frozen import Frozen
from streamlearn.labels.clock import Clock
from streamlearn.labels.disk_store import DiskStore
from streamlearn.labels.join_kernel import COUNTS
from streamlearn.labels.recent_digests import RecentDigests
from streamlearn.parts import PartFolder

_CLOCK_KEYS = {"latest", "shift", "behind", "doubted"}
# What a key's digest was multiplied by, in that of a key and a value.
_PAIR_MIX = 0x2545F4914F6CDD1D


def upgrade(saved: State, reads_waiting: bool) -> None:
    pipeline = saved["pipeline"]
    stream = saved["config"]["stream"]
    stream.pop("label.join.settle", None)
    upgrade_learned(pipeline)
    pipeline["repeats"] = RecentDigests(0).get_state()
    classes = pipeline["reader"]["classes"]
    if saved["config"]["models"]["label.positive"] is not None:
        # A stray label may have taken the negative class's place, so the vote for it starts anew.
        classes["votes"] = {key: 2 for key, number in classes["numbers"].items() if number == 0}
    _merge_scorecards(pipeline["scoreboard"])
    if "waiting" in pipeline["waiting"]:
        pipeline["waiting"] = _delay(pipeline["waiting"], *stream["label.delay"])
    elif pipeline["waiting"]:
        _upgrade_join(pipeline["waiting"], reads_waiting)


def upgrade_learned(learned: State) -> None:
    """What a checkpoint shares with a rollback."""
    transforms = learned.setdefault("transforms", {})
    for name, state in transforms.items():
        is_window = state.keys() == {"clock", "histories"}
        transforms[name] = _window(state) if is_window else _with_new_clocks(state)
    champion = learned["panel"]["champion"]
    champion["members"] = [champion.pop("champion")]
    ring = champion.pop("ring")
    contest = {"learners": champion["learners"], "size": ring.shape[1], "seen": champion["seen"]}
    champion["contests"] = {champion["metric"]: contest | {"ring": ring[:, : champion["seen"]]}}


def _with_new_clocks(value: object) -> object:
    """A plugin's transform may hold the state of a `Clock` anywhere in its own."""
    if isinstance(value, dict) and value.keys() == _CLOCK_KEYS:
        return Clock.state_at(value["latest"])
    if isinstance(value, dict):
        return {key: _with_new_clocks(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_new_clocks, value))
    return value


def _merge_scorecards(scoreboard: State) -> None:
    """There was a second set, without the events that were predicted before any label."""
    warm_cards = scoreboard.pop("warm_cards", {})
    for key, card in scoreboard["cards"].items():
        warm = warm_cards.get(key, card)
        scored, warm_scored = (
            own["sums"][0] if "sums" in own else own["confusion"].sum() for own in (card, warm)
        )
        window = card["window"][max(0, len(card["window"]) - int(warm_scored)) :]
        card |= warm | {"window": window, "before_labels": int(scored - warm_scored)}


def _store(labels: Floats, times: Floats, counts: Array, contents: State) -> State:
    no_ids = {"data": np.zeros(0, np.uint8), "offsets": np.zeros(len(labels) + 1, np.int64)}
    rows = {"times": times, "counts": counts, "labels": labels, "contents": contents}
    return _empty_store() | rows | {"ids": no_ids}


def _empty_store() -> State:
    return DiskStore(PartFolder(), in_time=False, is_indexed=False).get_state()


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
        "counts": dict.fromkeys(COUNTS, 0),
        "events": _store(waiting["labels"], times, counts, waiting["contents"]),
        "labels": _empty_store(),
    }


def _upgrade_join(join: State, reads_waiting: bool) -> None:
    clock = join["clock"]
    join["clock"] = Clock.state_at(clock["latest"])
    for side in ("events", "labels"):
        store = join[side] = _empty_store() | join[side]
        # Times were on a clock that was shifted whenever it went back. A segment cannot be changed.
        store["times"] = store["times"] - clock["shift"]
        store["segments"]["latest"] -= clock["shift"]
    # A label that was held with its event was not counted until the wait ended.
    if join.pop("has_held_match") and reads_waiting:
        events = DiskStore(PartFolder(), in_time=False, is_indexed=False)
        events.set_state(join["events"])
        events.open()
        join["counts"]["matched"] += int(np.isfinite(events.oldest(len(events)).labels).sum())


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
    return {"clock": Clock.state_at(clock["latest"]), "history": history}


def _events_of(history: State) -> dict[str, Array]:
    """In order of arrival. Some may have left the window, which does no harm."""
    if "snapshot" in history:
        frozen: list[Frozen] = history["frozen_steps"]
        journal = [*(own.get() for own in frozen), *history["steps"]]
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
