"""A run's sinks, taken together."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import replace

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import Source
from streamlearn.runtime.rejected_file import RejectedFile, rejected_path
from streamlearn.runtime.status import Status

log = logging.getLogger("streamlearn")
_BY_DEFAULT = "(default)"


class OpenSinks:
    def __init__(
        self, deployment: Deployment, source: Source, status: Status, context: Context
    ) -> None:
        self._types = {role: factory.type for role, factory in deployment.sinks.items()}
        self._sinks = deployment.build_sinks()
        if "dead_letters" not in self._sinks:
            path = rejected_path(deployment, context.state_folder, context.partition)
            self._sinks["dead_letters"] = RejectedFile(path)
            self._types["dead_letters"] = _BY_DEFAULT
        self._status = status
        self._stops_on_error = deployment.settings.on_error == "stop"
        is_exact = deployment.settings.guarantee != "at_least_once"
        self.in_transaction = {
            role for role, sink in self._sinks.items() if is_exact and sink.joins(source)
        }
        self.hold_back = any(type(sink).commit is not Sink.commit for sink in self._sinks.values())
        """Whether one has a `commit`, which no later record may reach it before."""

    def open(self, context: Context, positions: JsonObject, stack: contextlib.ExitStack) -> None:
        """`positions` are from `prepare`. One that another type of sink saved is not used."""
        apart = replace(context, transaction=None)
        positions = positions or {"dead_letters": (_BY_DEFAULT, 0)}
        for role, sink in self._sinks.items():
            kind, position = positions.get(role, (None, None))
            stack.callback(sink.close)
            sink.open(
                context if role in self.in_transaction else apart,
                position if kind == self._types[role] else None,
            )

    def write(self, role: str, output: Output) -> None:
        if role == "dead_letters":
            self._status.note_dead_letters(output)
        if role in self._sinks and (refused := self._sinks[role].write(output)):
            self._handle_refusal(role, output, refused)

    def _handle_refusal(self, role: str, output: Output, reasons: Mapping[int, str]) -> None:
        """A refusal would come again at every start, so unless asked to, it stops nothing."""
        reason = next(iter(reasons.values()))
        if output.refuse is None:
            log.warning("The %s sink left out %d records: %s.", role, len(reasons), reason)
            return
        letters = output.refuse(reasons)
        position = letters.dicts()[0]["position"]
        if self._stops_on_error:
            raise StreamlearnError(f"{position}: {reason} (on_error: stop)")
        log.warning(
            "The %s sink left out %d records, as for %s: %s.", role, len(reasons), position, reason
        )
        self.write("dead_letters", letters)

    def prepare(self) -> JsonObject:
        return {role: [self._types[role], sink.prepare()] for role, sink in self._sinks.items()}

    def commit(self) -> None:
        for sink in self._sinks.values():
            sink.commit()

    def abort(self) -> None:
        for sink in self._sinks.values():
            sink.abort()
