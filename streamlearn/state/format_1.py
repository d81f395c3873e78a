"""From format 1 to format 2."""

import math

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.keys import canonical_keys
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment
from streamlearn.config.values import Span
from streamlearn.state.format_2 import replaced


def upgrade(saved: State, deployment: Deployment) -> None:
    pipeline = saved["pipeline"]
    waiting = pipeline["waiting"]
    was_in_time = saved["config"]["stream"].pop("label.join.wait is a duration")
    if "clock" in waiting:
        join = deployment.settings.label.join
        _date_the_join(waiting, was_in_time, join.wait if join else None)
    for learner in pipeline["panel"]["learners"].values():
        learner["model"] = replaced(learner["model"], _with_weights)
        # This detector was fed errors where it expects successes, so what it holds is wrong.
        if (
            learner.get("drift", {})
            .get("settings", {})
            .get("detector", "")
            .upper()
            .endswith("FHDDM")
        ):
            del learner["drift"]


def _with_weights(state: State) -> State:
    """A booster's window, wherever a learner holds one."""
    return {"weights": np.zeros(0)} | state if "fitted_rows" in state else state


def _date_the_join(join: State, was_in_time: bool, wait: Span | None) -> None:
    """Format 1 held deadlines, and not the wait that they came from."""
    latest, shift, _, behind, _ = join["clock"].tolist()
    stores = join["events"], join["labels"]
    deadlines = np.concatenate([store["deadlines"] for store in stores])
    # The old wait was at least what the newest arrival has left of it.
    old_wait = np.nanmax(deadlines - (latest + shift), initial=0) if not math.isnan(latest) else 0
    if wait and wait.in_time == was_in_time:
        old_wait = max(old_wait, wait.amount)
    count = 0 if was_in_time else int(latest)
    for store in stores:
        size = len(store["deadlines"])
        arrivals = store.pop("deadlines") - (old_wait if math.isfinite(old_wait) else 0)
        store["times"] = arrivals if was_in_time else np.full(size, np.nan)
        if was_in_time or not math.isfinite(old_wait):
            later_events = np.arange(size)[::-1] if store is join["events"] else np.zeros(size)
            arrivals = count - later_events
        store["counts"] = arrivals.astype(np.int64)
        ids = canonical_keys(Strings(**store["ids"]))
        store["ids"] = {"data": ids.data, "offsets": ids.offsets}
    join["event_count"] = count
    join["has_held_match"] = not np.isnan(join["events"]["labels"]).all()
    join["clock"] = {
        "latest": latest if was_in_time else math.nan,
        "shift": shift,
        "behind": int(behind),
        "doubted": [],
    }
