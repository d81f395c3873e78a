"""How often each of a bandit's actions is drawn and what it earns, and which leads so far."""

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.actions import ActionNames
from streamlearn.columnar.arrays import Codes, Floats, Ints, grown
from streamlearn.contracts.actions import Actions
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.learn import Choice
from streamlearn.pipeline.score.off_policy import LARGEST

_OFFERED, _DRAWN, _LAST_OFFERED, _REWARDS, _EARNED, _ESTIMATES, _SHORTFALL = range(7)
"""The last is the sum of its estimates' gaps below the best."""
_ALL = 0
"""The slot that counts every action. Its `_OFFERED` is the events, and `_DRAWN` those explored."""
_MOST_KEPT = 5000
_MOST_REPORTED = 100


class ActionTalliesState(msgspec.Struct):
    keys: list[str]
    names: list[str]
    tallies: Floats
    """Of all actions, and then of each."""


@kernel
def _first_rows(index: Codes, spelling_count: int) -> Ints:
    """For each spelling, the first row that has it, or else the number of rows."""
    firsts = np.full(spelling_count, len(index))
    for row in range(len(index) - 1, -1, -1):
        if index[row] >= 0:
            firsts[index[row]] = row
    return firsts


@kernel
def _tally(
    tallies: Floats,
    slots: Ints,
    actions: Actions,
    estimates: Floats,
    rewarded: Ints,
    rewards: Floats,
) -> Ints:
    """Returns for each step the allowed row whose action has looked best on the events before."""
    leaders = np.full(len(rewards), -1)
    for step in range(len(rewards)):
        drawn = actions.drawn[step]
        highest = -np.inf
        for row in range(actions.starts[step] + 1, actions.starts[step + 1]):
            if actions.is_allowed[row]:
                slot = slots[row]
                tallies[slot, _OFFERED] += 1
                tallies[slot, _LAST_OFFERED] = tallies[_ALL, _OFFERED]
                # One with no estimate so far comes last.
                shortfall = tallies[slot, _SHORTFALL] / tallies[slot, _ESTIMATES]
                merit = -LARGEST if np.isnan(shortfall) else -shortfall
                if merit > highest:
                    highest, leaders[step] = merit, row
                gap = estimates[actions.best[step]] - estimates[row]
                if not np.isnan(gap):
                    tallies[slot, _ESTIMATES] += 1
                    tallies[slot, _SHORTFALL] += min(gap, LARGEST)
        if drawn >= 0:
            tallies[slots[drawn], _DRAWN] += 1
            tallies[_ALL, _OFFERED] += 1
            tallies[_ALL, _DRAWN] += drawn != actions.best[step]
        if not np.isnan(rewards[step]):
            tallies[slots[rewarded[step]], _REWARDS] += 1
            tallies[slots[rewarded[step]], _EARNED] += min(max(rewards[step], -LARGEST), LARGEST)
    return leaders


class ActionTallies:
    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._names: list[str] = []
        self._tallies = np.zeros((1, _SHORTFALL + 1))

    def add(self, names: ActionNames, acting: Choice, rewarded: Ints, rewards: Floats) -> Ints:
        """The last two are by step. Returns each step's row of the best fixed action so far."""
        firsts = _first_rows(names.index, len(names.keys))
        slots = np.zeros(len(names.keys) + 1, np.int64)
        spellings = names.spellings.text
        for spelling in np.argsort(firsts, kind="stable").tolist():
            if firsts[spelling] == names.index.size:
                break
            if (key := names.keys[spelling]) not in self._slots:
                self._slots[key] = len(self._slots) + 1
                self._names.append(spellings[spelling])
            slots[spelling] = self._slots[key]
        self._tallies = grown(self._tallies, len(self._slots) + 1)
        estimates = np.ascontiguousarray(acting.estimates)
        return _tally(
            self._tallies, slots[names.index], acting.actions, estimates, rewarded, rewards
        )

    def forget_old(self) -> None:
        """Actions may come and go for ever."""
        if len(self._slots) > _MOST_KEPT:
            state = self.get_state()
            newest = np.argsort(-state.tallies[1:, _LAST_OFFERED], kind="stable")
            kept = np.sort(newest[: _MOST_KEPT // 2])
            self.set_state(
                ActionTalliesState(
                    [state.keys[number] for number in kept],
                    [state.names[number] for number in kept],
                    state.tallies[np.append(_ALL, 1 + kept)],
                )
            )

    def report(self) -> JsonObject:
        tallies = self.get_state().tallies
        events, explored = tallies[_ALL, [_OFFERED, _DRAWN]].tolist()
        commonest = np.argsort(-tallies[1:, _DRAWN], kind="stable")[:_MOST_REPORTED].tolist()
        actions = []
        for number in commonest:
            offered, drawn, _, rewards, earned, *_ = tallies[1 + number].tolist()
            actions.append(
                {
                    "action": self._names[number],
                    "offered": int(offered),
                    "drawn": int(drawn),
                    "share": drawn / events if events else None,
                    "rewards": int(rewards),
                    "reward": earned / rewards if rewards else None,
                }
            )
        return {
            "drawn": int(events),
            "explored": explored / events if events else None,
            "actions": actions,
            "other_actions": len(self._names) - len(actions),
        }

    def get_state(self) -> ActionTalliesState:
        tallies = self._tallies[: len(self._slots) + 1].copy()
        return ActionTalliesState(list(self._slots), list(self._names), tallies)

    def set_state(self, state: ActionTalliesState) -> None:
        self._slots = {key: slot for slot, key in enumerate(state.keys, 1)}
        self._names = list(state.names)
        self._tallies = state.tallies.copy()
