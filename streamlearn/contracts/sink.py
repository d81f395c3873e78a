"""Where records go, and what a sink must do for a restart to be invisible."""

from __future__ import annotations

import abc
from collections.abc import Mapping

from streamlearn.aliases import Json
from streamlearn.contracts.context import Context
from streamlearn.contracts.output import Output
from streamlearn.contracts.source import Source


class Sink(abc.ABC):
    """Where records go. Only `write` is required.

    At each checkpoint the host calls `prepare`, saves what it returns, then calls `commit`.
    After a failure it calls `abort`. A sink that raises stops the run with nothing committed.

    >>> class Printer(Sink):
    ...     def write(self, output):
    ...         print(*output.dicts())
    >>> Printer().write(Output(1, rows=[{"id": 7, "prediction": "spam"}]))
    {'id': 7, 'prediction': 'spam'}
    """

    rewinds = False
    """Whether `open` discards all that was written after `position`, which gives exactly-once."""

    def joins(self, source: Source) -> bool:
        """Whether this sink can write inside that source's transaction."""
        return False

    def open(self, context: Context, position: Json) -> None:  # noqa: B027
        """`position` is what `prepare` returned for the checkpoint being resumed, or None."""

    @abc.abstractmethod
    def write(self, output: Output) -> Mapping[int, str] | None:
        """Publish these records, in order and without waiting for more.

        May return, by row, why it left some out. Such predictions become dead letters.
        """

    def prepare(self) -> Json:
        """Make all that was written durable, and return a position in JSON."""
        return None

    def commit(self) -> None:  # noqa: B027
        """The checkpoint is saved."""

    def abort(self) -> None:  # noqa: B027
        """What was written since `commit` will be written again."""

    def close(self) -> None:  # noqa: B027
        """Always called, even if `open` failed."""
