"""Scored rows that have yet to be added up."""

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.pipeline.answers import AnswerLayout


class Backlog:
    """Adding up costs as much for one row as for a thousand, so it waits until a figure is due.

    That changes no result, since none depends on where the rows are cut.
    """

    def __init__(self) -> None:
        self.size = 0
        self.layout: AnswerLayout | None = None
        """Of all that it holds."""
        self._labels: list[Floats] = []
        self._answers: list[Floats] = []

    def add(self, labels: Floats, answers: Floats, layout: AnswerLayout) -> None:
        self.size += labels.size
        self.layout = layout
        self._labels += [labels]
        self._answers += [answers]

    def take(self) -> tuple[Floats, Floats, AnswerLayout]:
        """The labels and the table of answers. It must not be empty, and then is."""
        assert self.layout
        labels, answers = self._labels, self._answers
        self._labels, self._answers, self.size = [], [], 0
        if len(labels) == 1:
            return labels[0], answers[0], self.layout
        return np.concatenate(labels), np.concatenate(answers, axis=1), self.layout
