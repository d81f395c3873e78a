"""A run's sinks, taken together."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.contracts.source import Source
from streamlearn.runtime.status import Status


class Sinks:
    def __init__(self, deployment: Deployment, source: Source, status: Status) -> None:
        self._types = {role: recipe.type for role, recipe in deployment.sinks.items()}
        self._sinks = deployment.build_sinks()
        self._status = status
        is_exact = deployment.settings.guarantee != "at_least_once"
        self.in_transaction = {
            role for role, sink in self._sinks.items() if is_exact and sink.joins(source)
        }

    def open(self, context: Context, positions: JsonObject, stack: contextlib.ExitStack) -> None:
        """`positions` are from `prepare`. One that another type of sink saved is not used."""
        apart = replace(context, transaction=None)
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
        if output.refuse is None or "dead_letters" not in self._sinks:
            reason = next(iter(reasons.values()))
            raise StreamlearnError(f"The {role} sink refused a record: {reason}.")
        self.write("dead_letters", output.refuse(reasons))

    def prepare(self) -> JsonObject:
        return {role: [self._types[role], sink.prepare()] for role, sink in self._sinks.items()}

    def commit(self) -> None:
        for sink in self._sinks.values():
            sink.commit()

    def abort(self) -> None:
        for sink in self._sinks.values():
            sink.abort()
