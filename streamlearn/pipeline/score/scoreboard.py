"""The scorecards of every learner, of the baselines, and of what was published."""

import threading
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints, grown
from streamlearn.config.settings import Settings
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import BEFORE_LABELS, NOT_ASKED, PUBLISHED, AnswerLayout, Answers
from streamlearn.pipeline.score.backlog import Backlog
from streamlearn.pipeline.score.history import ErrorHistory
from streamlearn.pipeline.score.scorecards import Figures, Scorecard, ScorecardState, scorecard_for

_LONGEST_BACKLOG = 1024
_COMMON, _LAST, _COUNT = range(3)


@kernel
def _guess(labels: Floats, learn: Flags, memory: Floats, counts: Floats, out: Floats) -> None:
    """With no `counts`, the common guess is the mean. A tie keeps the present majority."""
    common = memory[_COMMON]
    last = memory[_LAST]
    for row in range(len(labels)):
        out[0, row] = common
        out[1, row] = last
        if not learn[row]:
            continue
        last = labels[row]
        memory[_COUNT] += 1
        if len(counts):
            counts[int(last)] += 1
        if np.isnan(common) or (len(counts) and counts[int(last)] > counts[int(common)]):
            common = last
        elif not len(counts):
            common += (last - common) / memory[_COUNT]
    memory[_COMMON] = common
    memory[_LAST] = last


class BaselinesState(msgspec.Struct):
    memory: Floats
    class_counts: Floats


class Baselines:
    """The guesses that a learner has to beat: the usual label so far, and the last one."""

    def __init__(self) -> None:
        self._memory = np.array([np.nan, np.nan, 0.0])
        self.class_counts = np.zeros(0)

    def guess(self, labels: Floats, is_scored: Flags, class_count: int, out: Floats) -> None:
        """Fills in two rows. They see labels when the learners do."""
        if class_count > self.class_counts.size:
            self.class_counts = grown(self.class_counts, class_count)
        _guess(labels, is_scored, self._memory, self.class_counts, out)

    def get_state(self) -> BaselinesState:
        return BaselinesState(self._memory, np.trim_zeros(self.class_counts, "b"))

    def set_state(self, state: BaselinesState) -> None:
        self._memory = state.memory.copy()
        self.class_counts = state.class_counts.copy()


class ScoreboardState(msgspec.Struct):
    cards: dict[str, ScorecardState]
    history: ErrorHistory


class Curves(msgspec.Struct, frozen=True):
    """The mean error over a trailing span, at each point of the history and at the present."""

    scored: list[int]
    errors: dict[str, list[float | None]]
    span: int


class Scoreboard:
    def __init__(self, settings: Settings, keys: Sequence[str]) -> None:
        self._task = settings.task
        self._metrics = settings.metrics
        self._cards = {key: scorecard_for(settings) for key in keys}
        self._labels_are_late = (
            bool(settings.label.delay or settings.label.join) and settings.task.is_supervised
        )
        self._backlog = Backlog()
        self._catching_up = threading.Lock()
        """Any thread that asks for a figure adds the backlog up first."""
        self.history = ErrorHistory()
        """Its events are always up to date, and its totals after `cards`."""

    def cards(self) -> dict[str, Scorecard]:
        with self._catching_up:
            if self._backlog.size:
                list(self._add_up(*self._backlog.take(), pauses=()))
        return self._cards

    def update(
        self,
        labels: Floats,
        answers: Floats,
        layout: AnswerLayout,
        pauses: bool,
        repeats: Ints | None,
    ) -> Iterable[int]:
        """Scores rows. With `pauses`, yields each row at which a report is due, once it is in.

        A row counts in the scorecards as often as `repeats` says.
        """
        if not labels.size:
            return ()
        every = self._metrics.every
        until_report = every - (self.history.scored + self._backlog.size) % every
        is_due = pauses and labels.size >= until_report
        cannot_wait = is_due or repeats is not None
        if (
            cannot_wait
            or layout is not self._backlog.layout
            or self._backlog.size >= _LONGEST_BACKLOG
        ):
            self.cards()
        if cannot_wait:
            stops = range(until_report, labels.size + 1, every) if is_due else ()
            return self._add_up(labels, answers, layout, stops, repeats)
        self._backlog.add(labels, answers, layout)
        return ()

    def _add_up(
        self,
        labels: Floats,
        answers: Floats,
        layout: AnswerLayout,
        pauses: Sequence[int],
        repeats: Ints | None = None,
    ) -> Iterator[int]:
        # The last label is a guess that is missing only until there has been one.
        is_early = np.isnan(answers[-1])
        published = layout.rows_of(answers, PUBLISHED).view(np.int64)
        prepared: dict[str, list[Floats]] = {}
        errors, has_error = {}, {}
        for key, card in self._cards.items():
            judged = self._judged(layout.read(answers, key), is_early)
            card.make_room(layout.class_count)
            prepared[key] = prepared.get(key) or card.prepare(labels, judged)
            # What is published is often one learner's answers, which need preparing only once.
            if PUBLISHED not in prepared and np.array_equal(
                layout.rows_of(answers, key).view(np.int64), published
            ):
                prepared[PUBLISHED] = prepared[key]
            errors[key] = self._task.errors(labels, judged.predicted)
            has_error[key] = self._task.has_error(judged.predicted)
        self.history.extend(errors, has_error, len(labels))
        start = 0
        for stop in (*pauses, None):
            for key, card in self._cards.items():
                columns = [column[start:stop] for column in prepared[key]]
                if repeats is not None:
                    columns = [column.repeat(repeats[start:stop]) for column in columns]
                card.update(columns)
            if stop is not None:
                start = stop
                yield stop - 1

    def _judged(self, answers: Answers, is_early: Flags) -> Answers:
        """With labels on time, only the first event is early. An answer to it counts."""
        if not is_early.any():
            return answers
        is_left_out = is_early & (answers.predicted != NOT_ASKED)
        if not self._labels_are_late:
            is_left_out &= np.isnan(answers.predicted)
        return Answers(
            np.where(is_left_out, BEFORE_LABELS, answers.predicted), answers.probabilities
        )

    def report(self, class_names: Sequence[str], is_brief: bool) -> Figures:
        report: Figures = {"learners": {}, "baselines": {}}
        for key, card in self.cards().items():
            group, _, name = key.partition("/")
            figures = card.report(class_names, is_brief)
            if self._metrics.detail or not is_brief:
                figures |= card.tables()
            (report[group] if name else report)[name or group] = figures
        return report

    def curves(self) -> Curves:
        keys = list(self.cards())
        history = self.history
        wanted = min(self._metrics.window, max(50, history.scored // 8))
        strides = max(2, round(wanted / history.stride))
        errors = {key: history.curve(key, strides) for key in keys}
        return Curves(history.marks(), errors, strides * history.stride)

    def get_state(self) -> ScoreboardState:
        return ScoreboardState(
            {key: card.get_state() for key, card in self.cards().items()}, self.history
        )

    def set_state(self, state: ScoreboardState) -> None:
        self.history = state.history
        self.history.keep_only(list(self._cards))
        for key in self._cards.keys() & state.cards.keys():
            self._cards[key].set_state(state.cards[key])


def recent_figures(state: ScoreboardState, settings: Settings) -> Figures:
    """Of what was published, over the window that ends at a checkpoint."""
    card = scorecard_for(settings)
    card.set_state(state.cards[PUBLISHED])
    class_names = list(map(str, range(len(state.cards[PUBLISHED].confusion))))
    figures: Figures = card.report(class_names, is_brief=True)["window"]
    return figures
