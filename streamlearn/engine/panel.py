"""All the learners of a pipeline, with the champion that speaks for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Ints, State
from streamlearn.contracts.batch import Batch
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.seat import Outcome, Round, Seat
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.baselines import Baselines
from streamlearn.evaluation.champion import Champion
from streamlearn.evaluation.scoreboard import PUBLISHED, baseline_key, learner_key


@dataclass(frozen=True)
class Verdict:
    outcomes: list[Outcome]
    answers: dict[str, Answers]
    """By scoreboard key: for the batch's rows, followed by the carried events."""
    champions: Ints
    """Whose answer is published on each row."""
    events: list[tuple[int, dict[str, Any]]]
    """Drifts and champion changes, each with its place among the scored rows."""


class Panel:
    def __init__(self, deployment: Deployment) -> None:
        settings = deployment.settings
        self.seats = [Seat(plan, settings) for plan in deployment.learners]
        self.names = [seat.name for seat in self.seats]
        self.inputs = {seat.input for seat in self.seats}
        self.champion = Champion(settings, self.names)
        self._baselines = Baselines(settings.task == "regression")
        self.keys = [*map(learner_key, self.names), PUBLISHED]
        self.keys += map(baseline_key, self._baselines.names)

    def widths(self, class_count: int) -> dict[str, int]:
        """How many probabilities each scoreboard key gives."""
        return dict.fromkeys(self.keys[:-2], class_count) | dict.fromkeys(self.keys[-2:], 0)

    def run(self, batches: dict[str, Batch], round: Round, carried: dict[str, Answers]) -> Verdict:
        learn = batches["raw"].learn
        outcomes = [
            seat.run(batches[seat.input], round, carried.get(key))
            for seat, key in zip(self.seats, self.keys, strict=False)
        ]
        events = [
            (row, {"kind": "drift", "learner": name, "reset": reset})
            for name, outcome in zip(self.names, outcomes, strict=True)
            for row, reset in outcome.drifts
        ]
        champions = np.full(len(learn), self.champion.current)
        if len(outcomes) > 1:
            steps = np.flatnonzero(learn)
            judged = [outcome.answers.take(round.judged_by) for outcome in outcomes]
            for change in self.champion.follow(round.labels[steps], judged):
                champions[steps[change.row] + 1 :] = change.champion
                event = {
                    "kind": "champion",
                    "learner": self.names[change.champion],
                    "previous": self.names[change.previous],
                    "metric": self.champion.metric,
                    "value": change.value,
                    "previous_value": change.previous_value,
                }
                events.append((change.row, event))
        answers = [outcome.answers for outcome in outcomes]
        answers.append(_published(answers, champions, carried.get(PUBLISHED)))
        guesses = self._baselines.run(round.labels, learn, len(round.classes))
        for key, guess in zip(self.keys[-2:], guesses, strict=True):
            answers.append(guess.followed_by(carried[key]) if carried else guess)
        return Verdict(outcomes, dict(zip(self.keys, answers, strict=True)), champions, events)

    def get_state(self) -> State:
        return {
            "learners": {seat.name: seat.get_state() for seat in self.seats},
            "champion": self.champion.get_state(),
            "baselines": self._baselines.get_state(),
        }

    def set_state(self, state: State, with_drift: bool) -> None:
        for seat in self.seats:
            if seat.name in state["learners"]:
                seat.set_state(state["learners"][seat.name], with_drift)
        self.champion.set_state(state["champion"])
        self._baselines.set_state(state["baselines"])


def _published(answers: list[Answers], champions: Ints, carried: Answers | None) -> Answers:
    if len(champions) and not carried and champions.min() == champions.max():
        return answers[int(champions[0])]
    count = len(champions)
    own = Answers(answers[0].predicted[:count].copy(), answers[0].probabilities[:count].copy())
    for number, other in enumerate(answers[1:], 1):
        rows = np.flatnonzero(champions == number)
        own.predicted[rows], own.probabilities[rows] = (
            other.predicted[rows],
            other.probabilities[rows],
        )
    return own.followed_by(carried) if carried else own
