"""The output stage of a bandit: its predictions are actions, and its outcomes are a log."""

from collections.abc import Collection
from typing import cast

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import NUMBER as JSON_VALUE
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings
from streamlearn.config.bandit import MOST_ACTIONS, is_of_action
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import ALL_FIELDS, PredictionOptions
from streamlearn.contracts.output import Column, Columns
from streamlearn.pipeline.answers import PROBABILITY, PUBLISHED
from streamlearn.pipeline.derive import Additions, DeriveStage, as_they_came
from streamlearn.pipeline.learn import Choice, Choices, at_rows
from streamlearn.pipeline.offer import Offers
from streamlearn.pipeline.output.stage import Addressed, OutputStage
from streamlearn.pipeline.read import Columns as InputColumns
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.score import Scores
from streamlearn.text.folding import fold
from streamlearn.values.fields import Field

_FIELDS_NOTE = "\0fields"
"""The column in which an event's fields wait for its outcome, as JSON."""


class BanditOutputStage(OutputStage):
    def __init__(
        self, deployment: Deployment, wanted: Collection[str], derive: DeriveStage
    ) -> None:
        names = [learner.name for learner in deployment.learners]
        super().__init__(deployment, wanted, derive.gives, names)
        settings = deployment.settings
        assert settings.bandit
        self._bandit = settings.bandit
        self._label = settings.label.column
        self._is_used = deployment.is_used
        self._writes_outcomes = "outcomes" in wanted
        logged = dict(settings.bandit.logged or ()).values()
        self._not_of_the_event = set(map(fold, (self._label, *logged)))

    def declare(self, columns: InputColumns) -> None:
        if self._writes_outcomes:
            columns.derive(_FIELDS_NOTE, "ignore")

    def publish(
        self,
        rows: Rows,
        offers: Offers,
        choices: Choices,
        additions: Additions,
        scores: Scores,
        asked_with: PredictionOptions | None = None,
    ) -> list[Addressed]:
        """A record that is only asked about shows every action, unless `top` says how many."""
        extras = asked_with or self._extras
        steps = choices.steps
        drawn = choices.champion.actions.drawn
        plain = None
        if extras:
            plain = extras.model_copy(update={"top": 0, "learners": "champion"})
            if extras.explain:
                steps = msgspec.structs.replace(steps, table=offers.table_with(drawn))
            if extras.include:
                places = offers.without_events(drawn)
                made = {name: each.take(places) for name, each in offers.additions.columns.items()}
                additions = msgspec.structs.replace(additions, columns=additions.columns | made)
        outputs = self.run(rows, steps, additions, choices.responses, scores, None, plain)
        fields = self._carried_fields(rows, steps, additions) if additions.ids else None
        for role, output, *_ in outputs:
            columns = cast(dict[str, Column | Columns], output.columns)
            if role == "predictions" and extras:
                top = extras.top or MOST_ACTIONS * (asked_with is not None)
                columns |= self._of_predictions(rows, offers, choices, top)
                if ALL_FIELDS not in extras.include:
                    for name in filter(is_of_action, extras.include):
                        fields_given = cast(dict[str, Column], columns["fields"])
                        fields_given[name] = _as_listed(offers, name, drawn, steps.predicted_steps)
                if extras.learners == "all":
                    columns["learners"] = {
                        name: _drawn_by(choice, offers, steps.predicted_steps)
                        for name, choice in choices.by_learner.items()
                    }
            elif role == "outcomes" and fields:
                columns |= self._of_outcomes(offers, choices, scores, fields)
        return outputs

    def _of_predictions(self, rows: Rows, offers: Offers, choices: Choices, top: int) -> Columns:
        steps = choices.steps
        shown = steps.predicted_steps
        columns = _drawn_by(choices.champion, offers, shown)
        assert rows.actions
        if self._bandit.simulate and rows.actions.named:
            labels = columns["label"] = rows.actions.named.take(steps.row[shown]).spellings
            rewards = at_rows(offers.rows.labels, choices.taken)[shown]
            columns["reward"] = np.where(labels.index < 0, np.nan, rewards)
        if top:
            columns["actions"] = Coded.of(_likeliest(offers, choices.champion, shown, top))
        return columns

    def _carried_fields(self, rows: Rows, steps: Steps, additions: Additions) -> Strings:
        """Less those that the config ignores, so that the log holds no more than it needs."""
        records = rows.chunk.records.take(steps.row[steps.predicted_steps])
        kept = {
            name
            for name in records.fields
            if self._is_used(name) and fold(name) not in self._not_of_the_event
        }
        encoded = (
            msgspec.json.encode({name: value for name, value in record.items() if name in kept})
            for record in records.dicts()
        )
        by_step = np.where(steps.is_predicted, np.cumsum(steps.is_predicted), 0)
        notes = Strings.of_bytes([b"", *encoded]).take(by_step)
        return additions.carry(steps, rows.columns.derived[_FIELDS_NOTE], notes)

    def _of_outcomes(
        self, offers: Offers, choices: Choices, scores: Scores, fields: Strings
    ) -> Columns:
        assert scores.judged is not None
        scored = choices.steps.scored_steps
        fields = fields.take(scored)
        index = np.where(np.diff(fields.offsets) > 0, np.arange(scored.size), -1)
        return {
            "prediction": offers.names.take(choices.rewarded[scored]).spellings,
            "probability": scores.judged[scores.layout.starts[PROBABILITY]],
            "score": scores.layout.read(scores.judged, PUBLISHED).predicted,
            "fields": Coded(
                fields, np.full(scored.size, JSON_VALUE, np.int32), index.astype(np.int32)
            ),
        }


def _as_listed(offers: Offers, name: str, drawn: Ints, steps: Ints) -> Coded:
    field = cast(Field, offers.column(name)).take(offers.without_events(drawn)[steps])
    return as_they_came(field.records, field.entries)


def _drawn_by(choice: Choice, offers: Offers, steps: Ints) -> dict[str, Column]:
    drawn = choice.actions.drawn[steps]
    return {
        "prediction": offers.names.take(drawn).spellings,
        "probability": at_rows(choice.actions.chances, drawn),
        "score": at_rows(choice.estimates, drawn),
    }


def _likeliest(offers: Offers, choice: Choice, steps: Ints, count: int) -> list[list[JsonObject]]:
    names = offers.names.spellings.tolist()
    chances, estimates = choice.actions.chances.tolist(), choice.estimates.tolist()
    starts = offers.layout.starts.tolist()
    is_offered = offers.layout.is_offered.tolist()
    lists = []
    for step in steps.tolist():
        rows = filter(is_offered.__getitem__, range(starts[step], starts[step + 1]))
        lists.append(
            [
                {"action": names[row], "probability": chances[row], "score": estimates[row]}
                for row in sorted(rows, key=lambda row: -chances[row])[:count]
            ]
        )
    return lists
