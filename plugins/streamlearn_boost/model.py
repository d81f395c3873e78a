"""The classifier: when to refit, and which variant's rules to use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from streamlearn import Batch, BatchClassifier, BatchResult, ClassWeight, Description, State, X, Y
from streamlearn_boost.adaptive import AdaptiveRules
from streamlearn_boost.classic import ClassicRules
from streamlearn_boost.refitting import Refitting, check_ranges
from streamlearn_boost.window import TrainingWindow, without_rows

_RESERVE_SHARE = 20


class StumpBoost(BatchClassifier, Refitting):
    """Boosts one-feature rules over a sliding window of recent rows.

    It takes numbers, flags, categories and text as they are, and tolerates missing values.

    Parameters
    ----------
    variant
        `adaptive` is built for streams. `classic` is textbook AdaBoost over rules that abstain.
    window
        How many recent rows each refit learns from.
    refit_every
        Rows between refits. The adaptive variant also refits more often at the start.
    rounds
        The most stumps that a refit adds, for each class.
    bins
        The most ranges that a number is cut into.
    learning_rate
        Adaptive only: the share of each stump's best step that is taken.
    class_weight
        Adaptive only: `balanced`, or a weight for each class, which multiplies its odds.
    max_error
        Classic only: stop once the best rule's weighted error reaches this.

    Examples
    --------
    >>> model = StumpBoost()
    >>> for amount in range(100):
    ...     model.learn_one({"amount": amount * 37 % 100}, amount * 37 % 100 > 60)
    >>> model.predict_one({"amount": 90}), model.predict_one({"amount": 20})
    (True, False)
    """

    never_raises = is_thread_safe = True
    adjustable = (
        "window",
        "refit_every",
        "rounds",
        "bins",
        "learning_rate",
        "class_weight",
        "max_error",
    )

    def __init__(
        self,
        variant: Literal["adaptive", "classic"] = "adaptive",
        window: int = 4000,
        refit_every: int = 2000,
        rounds: int = 80,
        bins: int = 32,
        learning_rate: float = 0.5,
        class_weight: ClassWeight = None,
        max_error: float = 0.49,
    ) -> None:
        super().__init__()
        self.variant = variant
        self.window = window
        self.refit_every = refit_every
        self.rounds = rounds
        self.bins = bins
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.max_error = max_error
        self._check_options()
        self.takes_weights = variant == "adaptive"
        self._rules: AdaptiveRules | ClassicRules
        if variant == "adaptive":
            self._window = TrainingWindow(window, reserve=max(1, window // _RESERVE_SHARE))
            self._rules = AdaptiveRules(self._window, rounds, float(learning_rate), bins)
        else:
            self._window = TrainingWindow(window, reserve=0)
            self._rules = ClassicRules(self._window, rounds, max_error, bins)
        self._seen = 0
        self._refit_at = 2 if variant == "adaptive" else refit_every

    def _check_options(self) -> None:
        if self.variant not in ("adaptive", "classic"):
            raise ValueError(f"`variant` must be adaptive or classic, not {self.variant!r}")
        ranges: dict[str, tuple[float, float]] = {
            "window": (2, 10**7),
            "refit_every": (1, 10**7),
            "rounds": (1, 10**5),
        }
        ranges |= {"bins": (2, 1024), "learning_rate": (1e-6, 1), "max_error": (1e-6, 0.5)}
        check_ranges(self, ranges)
        self.check_class_weight(self.class_weight)
        if self.class_weight and self.variant == "classic":
            raise ValueError("`class_weight` needs the adaptive variant")

    def _refit(self) -> None:
        self._window.slide()
        self._rules.refit(len(self.classes))

    def on_new_class(self) -> None:
        if self.variant == "adaptive":
            self._refit_for_new_class()
        elif len(self.classes) > 2 and self._seen >= self.refit_every:
            self._refit()

    def _rows_to_next_refit(self) -> int:
        return super()._rows_to_next_refit() if self.variant == "adaptive" else self.refit_every

    def step(self, batch: Batch) -> BatchResult:
        return self._follow_and_refit(batch)

    def _follow(self, part: Batch) -> BatchResult:
        weights = None if self.class_weight == "balanced" else np.ones(len(self.classes))
        if isinstance(self.class_weight, Mapping):
            weights = self.class_weights(self.class_weight)
        slots = self._window.slots(part).take(part.indices)
        result = self._rules.run(part, slots, weights)
        self._window.extend(part, slots, np.asarray(part.labels, np.int32))
        return result

    def votes_one(self, x: X) -> dict[Y, float]:
        """The classic variant's sum of alpha times vote, for each class."""
        if not isinstance(self._rules, ClassicRules):
            raise ValueError("votes_one needs the classic variant; use predict_proba_one")
        row = replace(self.row(x), classes=self.classes)
        votes = self._rules.votes(row, self._window.slots(row).take(row.indices))[0][0].tolist()
        return dict(zip(self.classes, votes, strict=True))

    def describe(self, top: int = 10) -> Description:
        return self._rules.describe(self.classes, top)

    def get_state(self) -> State:
        schedule = {"classes": list(self.classes), "seen": self._seen, "refit_at": self._refit_at}
        return schedule | {"window": self._window.get_state(), "rules": self._rules.get_state()}

    def state_for_export(self) -> State:
        state = self.get_state()
        return state | {"window": without_rows(state["window"])}

    def set_state(self, state: State) -> None:
        self.classes = list(state["classes"])
        self._resume(state["seen"], state["refit_at"])
        self._window.set_state(state["window"])
        self._rules.set_state(state["rules"])
