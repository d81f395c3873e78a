"""Stops a run from whose labels the model could only learn something false."""

import logging

import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.config.settings import Settings
from streamlearn.contracts.errors import ConfigError
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.schedule import join_kernel
from streamlearn.pipeline.schedule.join import LabelJoin
from streamlearn.pipeline.schedule.join_warnings import ENOUGH_LABELS
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")

_ENOUGH_UNLABELLED = 1000
# With no `positive`, the one class may be the common one, and a rare one may be yet to come.
_ENOUGH_OF_ANY_CLASS = 1000
_ENOUGH_AT_THE_END = 20


class LabelChecks:
    """Each check goes by the counts at every scored step, so batching cannot change it."""

    def __init__(self, settings: Settings, join: LabelJoin | None) -> None:
        self._settings = settings
        self._join = join
        rules = settings.label.join
        self._has_otherwise = rules is not None and rules.otherwise is not None
        self._counts_classes = settings.task.gives_probabilities and not self._has_otherwise
        # There, the events that wait are those with no label, and a positive one is learned first.
        self._waiting_is_unlabelled = bool(
            rules and not rules.settles_at_expiry and settings.label.positive is not None
        )
        self._time_field = rules and rules.source and (rules.time or settings.time)
        self._untimed_labels = 0

    def check_times(self, rows: Rows) -> None:
        """Labels with no times would all come first, and wait for their events in vain."""
        if not self._time_field or not rows.label_count:
            return
        has_time = ~np.isnan(rows.times[rows.is_label]) | (rows.chunk.times is not None)
        self._untimed_labels += int(has_time.argmax()) if has_time.any() else len(has_time)
        if self._untimed_labels >= ENOUGH_LABELS:
            self._stop_for_times()
        if has_time.any():
            self._time_field = None

    def _stop_for_times(self) -> None:
        self._stop(
            f"Label records have no field {self._time_field!r}, so they cannot be put in order "
            "among the events. Name their time field in label.join.time."
        )

    def check(self, rows: Rows, steps: Steps, class_counts: Floats) -> None:
        """`class_counts` are of the labels before these steps."""
        if not steps.scored_steps.size:
            return
        if self._has_otherwise:
            self._check_that_labels_match(steps)
        elif self._counts_classes and np.count_nonzero(class_counts) < 2:
            self._check_for_a_second_class(rows, steps, class_counts)

    def _check_that_labels_match(self, steps: Steps) -> None:
        assert self._join and steps.join_counts is not None
        counts = steps.join_counts.T
        if counts[join_kernel.MATCHED, 0]:
            return
        labels = counts[join_kernel.UNMATCHED] + counts[join_kernel.EARLY]
        is_wrong = (counts[join_kernel.MATCHED] == 0) & (counts[join_kernel.EXPIRED] > 0)
        if (is_wrong := is_wrong & (labels >= ENOUGH_LABELS)).any():
            warning = self._join.warnings.none_matched(int(labels[is_wrong.argmax()]))
            self._stop(f"Every event would be learned as `otherwise`. {warning}")

    def _check_for_a_second_class(self, rows: Rows, steps: Steps, class_counts: Floats) -> None:
        labels = steps.labels[steps.scored_steps]
        only = int(class_counts.argmax() if class_counts.any() else labels[0])
        labelled = steps.before.scored + np.arange(1, len(labels) + 1)
        events = np.cumsum(rows.is_event)
        predicted = steps.before.predicted + np.append(events, events[-1:].sum())[steps.row]
        unlabelled = predicted[steps.scored_steps] - labelled
        if steps.join_counts is not None and not self._waiting_is_unlabelled:
            unlabelled -= steps.join_counts[:, join_kernel.PENDING]
        enough = ENOUGH_LABELS if rows.classes.is_binary else _ENOUGH_OF_ANY_CLASS
        is_wrong = np.logical_and.accumulate(labels == only) & _is_long(
            labelled, unlabelled, enough
        )
        if is_wrong.any():
            at = is_wrong.argmax()
            self._stop_for_one_class(rows.classes, only, labelled[at], unlabelled[at])

    def finish(self, counts: Counts, classes: Classes, class_counts: Floats) -> None:
        """At the end of the input, which may have been too short for the checks on the way."""
        if self._time_field and self._untimed_labels:
            self._stop_for_times()
        if not self._counts_classes or np.count_nonzero(class_counts) != 1:
            return
        unlabelled = counts.predicted - counts.scored
        if self._join and not self._waiting_is_unlabelled:
            unlabelled -= self._join.counts()["pending"]
        if not self._settings.label.delay and _is_long(
            np.array(counts.scored), np.array(unlabelled), _ENOUGH_AT_THE_END
        ):
            self._stop_for_one_class(classes, int(class_counts.argmax()), counts.scored, unlabelled)

    def _stop_for_one_class(
        self, classes: Classes, only: int, labelled: int, unlabelled: int
    ) -> None:
        # A model that has seen only the negative class flags nothing, which may well be right.
        if classes.is_binary and only == 0:
            return
        advice = (
            "If no label means the other class, set label.join.otherwise to it, with a "
            "label.join.wait. If that class is only reported later, set `settle: at_expiry`."
            if self._join
            else "If an empty label means the other class, write that class into the data. Labels "
            "that come as records of their own need label.join, with `otherwise`."
        )
        if not classes.is_binary:
            advice += " If another class is only rare, name it in label.positive."
        self._stop(
            f"All {labelled:,} labels so far are {quote(classes.names[only])}, and {unlabelled:,} "
            f"events have none, so the model would predict that for every event. {advice}"
        )

    def _stop(self, message: str) -> None:
        # A client must not be able to stop the service, which would replay its records for ever.
        if not self._settings.takes_posts:
            raise ConfigError(message)
        log.warning("%s", message)


def _is_long(labelled: Ints, unlabelled: Ints, enough: int) -> Flags:
    return (labelled >= enough) & (unlabelled >= np.maximum(_ENOUGH_UNLABELLED, labelled))
