"""The learn stage of a bandit: each learner estimates the actions' rewards, and draws one."""

import functools
import itertools
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import cast

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.steps import Steps
from streamlearn.config.deployment import Deployment, LearnerConfig
from streamlearn.config.settings import Settings
from streamlearn.contracts.actions import Actions, Exploration, TakesActions
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.description import Description
from streamlearn.contracts.estimator import Estimator
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import Answers
from streamlearn.pipeline.encode import Batches
from streamlearn.pipeline.learn.estimating import Estimating, Regressor
from streamlearn.pipeline.learn.learner import ExplorationState, Learner, LearnerState
from streamlearn.pipeline.learn.response import Failure, Response
from streamlearn.pipeline.learn.stage import LearnStage, Responses, failure_in_a_batch
from streamlearn.pipeline.offer import Offers
from streamlearn.pipeline.read import Classes, Rows

_STEPS_AHEAD = 32


class Choice(msgspec.Struct, frozen=True):
    """What one learner made of the offers."""

    actions: Actions
    """With its chances, and the row that it drew for each step."""
    estimates: Floats
    """By row."""
    reasons: Sequence[dict[str, float]]
    """By step, for the row that it drew, if explanations are wanted."""
    failures: list[Failure]


class Choices(msgspec.Struct, frozen=True):
    steps: Steps
    """With the rewards as their labels. An event that got no action is not scored."""
    champion: Choice
    by_learner: dict[str, Choice]
    responses: Responses
    """Each learner's answer for a step is its estimate for the action that was taken."""
    taken: Ints
    """By step, a row on offer or -1: the one that was logged, or else the champion's draw."""
    probabilities: Floats
    """With which those were drawn."""
    rewarded: Ints
    """By step that is scored, the row whose reward it has."""


@kernel
def at_rows(values: Floats, rows: Ints) -> Floats:
    """NaN for a row of -1."""
    taken = np.empty(len(rows))
    for step, row in enumerate(rows):
        taken[step] = np.nan if row < 0 else values[row]
    return taken


class BanditLearner(Learner):
    """A model with `predict_learn_actions` takes the actions as it likes.

    Of any other there is a copy for each fixed action, or one for all that events list.
    """

    def __init__(self, config: LearnerConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        assert settings.bandit
        self._settings = settings
        self._takes_actions = isinstance(self.model, TakesActions)
        self._has_copies = not (self._takes_actions or settings.bandit.field)
        self._by_action: dict[str, Learner] = {}
        self._exploration = Exploration.of(settings.bandit.explore, settings.bandit.uniform)

    def choose(
        self, batch: Batch, offers: Offers, rewarded: Ints, rows: Rows, explain: int, learns: bool
    ) -> Choice:
        """`rewarded` gives the row that each step learns, or -1 to learn the one drawn."""
        actions = Actions(
            starts=offers.layout.starts,
            is_allowed=offers.is_allowed,
            keys=offers.keys,
            is_rewarded=offers.steps.is_learned & (learns and self.learns),
            draws=offers.draws,
            exploration=self._exploration,
            chances=np.zeros(len(batch)),
            best=np.full(rewarded.size, -1),
            drawn=np.full(rewarded.size, -1),
            rewarded=rewarded.copy(),
        )
        batch = batch.changed(labels=offers.rows.labels, explain=explain > 0)
        if not rewarded.size:
            return Choice(actions, np.zeros(0), (), [])
        if self._takes_actions:
            result = cast(TakesActions, self.model).predict_learn_actions(batch, actions)
            estimates = np.ascontiguousarray(result.predictions, np.float64).reshape(len(batch))
            reasons = _reasons(batch, result.contributions, actions) if explain else ()
            return Choice(actions, estimates, reasons, [])
        learners, learner_of = self._learners_for(offers, learns)
        regressors = [_as_regressor(each, rows, explain, learns) for each in learners]
        has_pairs = not self._has_copies and self.input != "raw"
        estimating = Estimating(
            batch, actions, offers.layout.step_of, regressors, learner_of, has_pairs
        )
        estimating.run()
        reasons = estimating.reasons(actions.drawn) if explain else ()
        return Choice(actions, estimating.estimates, reasons, estimating.failures())

    def _learners_for(self, offers: Offers, keeps_new: bool) -> tuple[list[Learner], Ints]:
        """With which of them each row is for, or -1."""
        index = offers.names.index
        if not self._has_copies:
            return [self], np.where(index < 0, -1, 0)
        used = np.flatnonzero(np.bincount(index + 1)[1:]).tolist()
        keys = list(dict.fromkeys(offers.names.keys[spelling] for spelling in used))
        learners = [self._by_action.get(key) or self._new_copy() for key in keys]
        if keeps_new:
            self._by_action.update(zip(keys, learners, strict=True))
        numbers = dict(zip(keys, itertools.count()))
        return learners, np.array([*(numbers.get(key, -1) for key in offers.names.keys), -1])[index]

    def _new_copy(self) -> Learner:
        return Learner(replace(self._config, drift=None), self._settings)

    def models(self) -> dict[str, Estimator]:
        copies = sorted(self._by_action.items())
        return super().models() | {f"{self.name}[{key}]": each.model for key, each in copies}

    def forget_copies(self) -> None:
        super().forget_copies()
        for learner in self._by_action.values():
            learner.forget_copies()

    def reset(self) -> None:
        super().reset()
        self._by_action = {}
        self._exploration = Exploration.of(*self._exploration[:2])

    def adjust(self, previous: Mapping[str, Json]) -> None:
        super().adjust(previous)
        for learner in self._by_action.values():
            learner.adjust(previous)

    def describe(self, classes: Classes, columns: Sequence[str], top: int) -> Description | None:
        """Each action's strongest, then each one's second, and so on."""
        if not self._has_copies:
            return super().describe(classes, columns, top)
        each_gives = -(-top // max(1, len(self._by_action)))
        parts = {
            key: description
            for key, learner in sorted(self._by_action.items())[:top]
            if (description := learner.describe(classes, columns, each_gives))
        }
        findings, rules = [], []
        for rank, (key, part) in itertools.product(range(each_gives), parts.items()):
            for finding in part.findings[rank : rank + 1]:
                findings.append(replace(finding, label=f"{finding.label} for {key}"))
            for rule in part.rules[rank : rank + 1]:
                rules.append(replace(rule, condition=f"action is {key} and {rule.condition}"))
        summary = f"a model for each of {len(self._by_action):,} actions"
        return Description(summary, findings[:top], rules[:top]) if parts else None

    def get_state(self) -> LearnerState:
        state = super().get_state()
        _, _, rewards, tries = self._exploration
        used = np.flatnonzero(tries["count"])
        state.exploration = ExplorationState(rewards.copy(), used, tries[used])
        state.by_action = {key: each.get_state() for key, each in sorted(self._by_action.items())}
        return state

    def state_for_export(self) -> LearnerState:
        state = super().state_for_export()
        state.by_action = {key: self._by_action[key].state_for_export() for key in state.by_action}
        return state

    def set_state(self, state: LearnerState, is_same_stream: bool) -> None:
        super().set_state(state, is_same_stream)
        self._exploration = Exploration.of(*self._exploration[:2])
        if saved := state.exploration:
            self._exploration.rewards[:] = saved.rewards
            self._exploration.tries[saved.places] = saved.tries
        self._by_action = {key: self._new_copy() for key in state.by_action}
        for key, learner in self._by_action.items():
            learner.set_state(state.by_action[key], is_same_stream)


def _as_regressor(learner: Learner, rows: Rows, explain: int, learns: bool) -> Regressor:
    def respond(batch: Batch) -> Response:
        if learns:
            return learner.run(batch, batch.labels, rows, explain)
        return learner.peek(batch, rows, explain)

    is_harmless_to_ask = learner.predicts_in_place and getattr(learner.model, "never_raises", False)
    # One model for all actions learns at every step, so nothing would be left to use.
    is_copy = not isinstance(learner, BanditLearner)
    return Regressor(respond, _STEPS_AHEAD if is_harmless_to_ask and is_copy else 1)


def _reasons(batch: Batch, by_cell: Floats | None, actions: Actions) -> list[dict[str, float]]:
    """For each step, the contributions of its event's row and of the row that was drawn."""
    if by_cell is None:
        return []
    names = [feature.name for feature in batch.features]
    bounds = batch.indptr.tolist()
    reasons: list[dict[str, float]] = []
    for event, drawn in zip(actions.starts.tolist(), actions.drawn.tolist(), strict=False):
        reasons.append({})
        for row in (event, drawn) if drawn >= 0 else ():
            cells = slice(bounds[row], bounds[row + 1])
            features = map(names.__getitem__, batch.indices[cells].tolist())
            reasons[-1].update(zip(features, by_cell[cells].tolist(), strict=True))
    return reasons


class BanditLearnStage(LearnStage):
    """Only the champion acts. The others learn from what it took, and say what they would do."""

    def __init__(self, deployment: Deployment, explain: int) -> None:
        super().__init__(deployment, explain, BanditLearner)

    def choose(self, rows: Rows, offers: Offers, batches: Batches, champion: str) -> Choices:
        for name in self._takes_raw[:1]:
            self._outliers.look(batches[name], name)
        choices = self._choose(rows, offers, batches, champion, self.learners, self._explain, True)
        steps = choices.steps
        for name, response in choices.responses.items():
            learner = self.learners[name]
            response.failures_before = learner.failures.total
            if learner.watch:
                self._watch(learner, learner.watch, rows, steps, batches[name], response)
        if steps.size:
            self._count_failures(rows, steps, choices.responses)
        return choices

    def peek_at_choices(
        self,
        rows: Rows,
        offers: Offers,
        batches: Batches,
        champion: str,
        explain: int,
    ) -> Choices:
        """Of the learners that there are batches for."""
        return self._choose(rows, offers, batches, champion, batches, explain, False)

    def _choose(
        self,
        rows: Rows,
        offers: Offers,
        batches: Batches,
        champion: str,
        names: Collection[str],
        explain: int,
        learns: bool,
    ) -> Choices:
        ask = functools.partial(self._ask, rows, batches, learns)
        layout = offers.layout
        acting = ask(champion, offers, layout.rewarded, explain)
        logged = offers.logged_probabilities
        taken = acting.actions.drawn if logged is None else layout.logged
        rewarded = np.where(layout.rewarded < 0, taken, layout.rewarded)
        steps = offers.steps
        if steps.scored_steps.size:
            labels = np.where(steps.is_scored, at_rows(offers.rows.labels, rewarded), np.nan)
            steps = msgspec.structs.replace(steps, labels=labels)
            steps = steps.scoring_only(rewarded[steps.scored_steps] >= 0)
        settled = msgspec.structs.replace(offers, steps=steps)
        by_learner = {
            name: acting if name == champion else ask(name, settled, rewarded, 0) for name in names
        }
        responses = {}
        for name, choice in by_learner.items():
            estimates = at_rows(choice.estimates, taken)
            responses[name] = Response(
                batches[name],
                Answers(estimates, np.empty((steps.size, 0))),
                estimates,
                by_row=choice.reasons or [{}] * steps.size,
                failures=choice.failures,
            )
        chances = acting.actions.chances
        probabilities = at_rows(chances, taken) if logged is None else logged
        probabilities = np.where(taken < 0, np.nan, probabilities)
        return Choices(steps, acting, by_learner, responses, taken, probabilities, rewarded)

    def _ask(
        self,
        rows: Rows,
        batches: Batches,
        learns: bool,
        name: str,
        offers: Offers,
        rewarded: Ints,
        explain: int,
    ) -> Choice:
        learner = cast(BanditLearner, self.learners[name])
        began = time.perf_counter()
        try:
            choice = learner.choose(batches[name], offers, rewarded, rows, explain, learns)
        except Exception as error:
            raise failure_in_a_batch(name, rows, offers.steps) from error
        learner.seconds += (time.perf_counter() - began) * learns
        return choice
