"""A bandit's stages, from the offer of its actions to its output.

The offer stage gives each step a row for its event and one for each action, has the derive stage
run the transforms that read the action, and applies the rules. The draw is made in the learn stage,
since under `simulate` each draw decides what is learned before the next. The champion must be known
before a draw too, so it changes only at set counts of records, where chunks are cut. An event waits
with the cells of the action that was taken.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

import msgspec

from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.steps import Steps
from streamlearn.config.bandit import Bandit
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionOptions
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.derive import Additions, DeriveStage
from streamlearn.pipeline.encode import EncodeStage
from streamlearn.pipeline.learn import BanditLearnStage, Choices
from streamlearn.pipeline.offer import Offers, OfferStage
from streamlearn.pipeline.output import Addressed, BanditOutputStage
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.pipeline.score import BanditScoreStage, Scores
from streamlearn.pipeline.two_cores import both

_MOST_ROWS = 1 << 18
"""Of actions, at once. It bounds the memory."""
_USUAL_ACTIONS = 32
"""An event's, where the config does not say."""


class Acted(NamedTuple):
    steps: Steps
    """With the values of the action that was taken, where an event is left to wait."""
    offers: Offers
    drawn: Ints
    scores: Scores
    outputs: list[Addressed]


class BanditStages:
    def __init__(
        self,
        deployment: Deployment,
        bandit: Bandit,
        derive: DeriveStage,
        wanted: Collection[str],
        partition: int | None,
    ) -> None:
        self._names = [learner.name for learner in deployment.learners]
        self.offer = OfferStage(deployment, bandit, derive)
        explain = deployment.extras.explain if "predictions" in wanted else 0
        self.learn = BanditLearnStage(deployment, explain)
        self.score = BanditScoreStage(deployment, "metrics" in wanted, partition)
        self.output = BanditOutputStage(deployment, wanted, derive)

    def declare(self, columns: Columns) -> None:
        self.offer.declare(columns)
        self.output.declare(columns)

    def parts_of(self, chunk: Chunk, read: int | None) -> Iterator[Chunk]:
        """After so many records of the stream, no look at the champion comes within a part."""
        start = 0
        while start < len(chunk) or not start:
            size = _MOST_ROWS // (self.offer.fixed_actions or _USUAL_ACTIONS)
            if read is not None:
                size = min(size, self.score.records_until_a_look(read + start))
            yield chunk.slice(start, min(start + size, len(chunk)))
            start += size

    def run(self, rows: Rows, steps: Steps, additions: Additions, encode: EncodeStage) -> Acted:
        offers = self.offer.run(rows, steps, additions)
        batches = encode.run(offers.rows, rows.columns)
        choose = partial(self.learn.choose, rows, offers, batches, self.score.champion_learners[0])
        choices = both(choose, self.score.scoreboard.add_up_if_long, steps.row.size)
        scores = self.score.judge(rows, offers, choices)
        outputs = self.output.publish(rows, offers, choices, additions, scores)
        steps = choices.steps
        if steps.waiting_steps.size:
            additions.notes += self.offer.notes_for(offers, choices.taken, rows.columns)
            steps = msgspec.structs.replace(steps, table=offers.table_with(choices.taken))
        return Acted(steps, offers, choices.champion.actions.drawn, scores, outputs)

    def peek(
        self,
        rows: Rows,
        steps: Steps,
        additions: Additions,
        encode: EncodeStage,
        extras: PredictionOptions,
    ) -> Acted:
        offers = self.offer.peek(rows, steps, additions)
        names = self._names if extras.learners == "all" else self.score.champion_learners
        choices = self.peek_at_choices(rows, offers, encode, names, extras.explain)
        scores = self.score.peek_at(rows, choices)
        outputs = self.output.publish(rows, offers, choices, additions, scores, extras)
        return Acted(choices.steps, offers, choices.champion.actions.drawn, scores, outputs)

    def peek_at_choices(
        self, rows: Rows, offers: Offers, encode: EncodeStage, names: list[str], explain: int
    ) -> Choices:
        batches = encode.peek(offers.rows, rows.columns, names)
        [champion] = self.score.champion_learners
        return self.learn.peek_at_choices(rows, offers, batches, champion, explain)
