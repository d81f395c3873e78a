"""The score stage of a bandit: says what each policy would have done, and judges it by rewards."""

from collections.abc import Mapping

import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.steps import Counts
from streamlearn.config.deployment import Deployment
from streamlearn.pipeline.answers import (
    PROBABILITY,
    PUBLISHED,
    REWARD,
    chance_key,
    learner_key,
    scored_keys,
    value_key,
)
from streamlearn.pipeline.learn import Choices, at_rows
from streamlearn.pipeline.offer import Offers
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.schedule import JoinCounts
from streamlearn.pipeline.score.action_tallies import ActionTallies
from streamlearn.pipeline.score.reward_contest import RewardContest
from streamlearn.pipeline.score.rewards import RewardBoard
from streamlearn.pipeline.score.stage import Scores, ScoreStage, ScoreState

_LONGEST_BETWEEN_LOOKS = 2048
_BETWEEN_LOOKS_WITH_NO_CONTEST = 32768


class BanditScoreStage(ScoreStage):
    champion: RewardContest
    scoreboard: RewardBoard

    def __init__(self, deployment: Deployment, makes_reports: bool, partition: int | None) -> None:
        super().__init__(deployment, makes_reports, partition)
        settings = deployment.settings
        assert settings.bandit
        self._bandit = settings.bandit
        self.champion = RewardContest(settings, self._names)
        self.scoreboard = RewardBoard(settings, scored_keys(deployment))
        self._actions = ActionTallies()

    def records_until_a_look(self, read: int) -> int:
        """From 1 up. Looks come by the records read, and more often at the start."""
        every = _BETWEEN_LOOKS_WITH_NO_CONTEST
        if self.champion.is_contested:
            every = min(_LONGEST_BETWEEN_LOOKS, 1 << max(6, read.bit_length() - 4))
        return every - read % every

    def look_if_due(self, counts: Counts) -> None:
        """Once before each record, or before each run of them that no look comes within."""
        if not counts.read or self.records_until_a_look(counts.read - 1) > 1:
            return
        self._actions.forget_old()
        if self._settings.learn and (change := self.champion.look()):
            self.announce(self._change_fields(change), counts)

    def judge(self, rows: Rows, offers: Offers, choices: Choices) -> Scores:
        steps = choices.steps
        scores = self.peek_at(rows, choices)
        answers, starts = scores.answers, scores.layout.starts
        answers[starts[PROBABILITY]] = choices.probabilities
        if self._bandit.simulate:
            answers[starts[REWARD]] = at_rows(offers.rows.labels, choices.taken)
        rewards = np.where(steps.is_scored, steps.labels, np.nan)
        leaders = self._actions.add(offers.names, choices.champion, choices.rewarded, rewards)
        self._note_learners(answers, starts, offers, choices)
        self._note_baselines(answers, starts, offers, choices, leaders)
        scores.judged = steps.as_predicted(answers)
        if self._settings.learn:
            self.champion.follow(steps.labels[steps.scored_steps], scores.judged, scores.layout)
        self._add_records(rows, steps, choices.responses, scores, (), scores.champions)
        return scores

    def peek_at(self, rows: Rows, choices: Choices) -> Scores:
        scores = self._with_the_champion(rows, choices.steps, choices.responses)
        starts = scores.layout.starts
        scores.answers[starts[PUBLISHED] :] = np.nan
        scores.answers[starts[PUBLISHED]] = at_rows(choices.champion.estimates, choices.taken)
        return scores

    def _note_learners(
        self, answers: Floats, starts: Mapping[str, int], offers: Offers, choices: Choices
    ) -> None:
        estimates = choices.champion.estimates
        estimates = np.where(np.isfinite(estimates), estimates, 0.0)
        for name, choice in choices.by_learner.items():
            chances = choice.actions.chances
            chance = at_rows(chances, choices.taken)
            value = np.add.reduceat(chances * estimates, offers.layout.starts[:-1])
            for key in (learner_key(name), *[PUBLISHED] * (choice is choices.champion)):
                answers[starts[chance_key(key)]] = chance
                answers[starts[value_key(key)]] = value

    def _note_baselines(
        self,
        answers: Floats,
        starts: Mapping[str, int],
        offers: Offers,
        choices: Choices,
        leaders: Ints,
    ) -> None:
        firsts, rewards = offers.layout.starts[:-1], offers.rows.labels
        allowed = offers.is_allowed.astype(np.float64)
        counts = np.maximum(np.add.reduceat(allowed, firsts), 1)
        random = "baselines/random"
        answers[starts[chance_key(random)]] = at_rows(allowed, choices.taken) / counts
        if self._bandit.simulate:
            earned = np.add.reduceat(rewards * allowed, firsts)
            answers[starts[value_key(random)]] = earned / counts
        for name, picks in (("best_fixed", leaders), ("greedy", choices.champion.actions.best)):
            answers[starts[chance_key(f"baselines/{name}")]] = picks == choices.taken
            if self._bandit.simulate:
                answers[starts[value_key(f"baselines/{name}")]] = at_rows(rewards, picks)

    def figures(
        self,
        classes: Classes,
        champion: str,
        join: JoinCounts | None,
        failures: Mapping[str, int],
        is_brief: bool = False,
        threshold: float | None = None,
    ) -> JsonObject:
        figures = super().figures(classes, champion, join, failures, is_brief, threshold)
        if not is_brief:
            figures["bandit"] = self._actions.report()
            if self._bandit.logged:
                figures["off_policy"] = self.scoreboard.off_policy()
        return figures

    def get_state(self) -> ScoreState:
        state = super().get_state()
        state.actions = self._actions.get_state()
        return state

    def set_state(self, state: ScoreState, predicted: int) -> None:
        super().set_state(state, predicted)
        if state.actions:
            self._actions.set_state(state.actions)
