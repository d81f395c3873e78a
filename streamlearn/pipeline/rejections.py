"""How many records were rejected for each reason."""

import re
from dataclasses import asdict, dataclass

from streamlearn.aliases import JsonObject, State
from streamlearn.features.schema.rows import Rows

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PARTICULARS = re.compile(rf"(?:column|field) {_QUOTED}|(?<!\w)({_QUOTED})|( at character \d+)")
_MOST_REASONS = 100
_LONGEST_REASON = 500
_OTHERS = "other reasons"


@dataclass
class Reason:
    reason: str
    count: int
    example: str
    """The first, with its position."""


class Rejections:
    """Reasons that differ only in the value that they quote are one."""

    def __init__(self) -> None:
        self._reasons: dict[str, Reason] = {}

    def note(self, rows: Rows) -> None:
        for row, fault in rows.faults.items():
            kind = _PARTICULARS.sub(_without_value, fault)[:_LONGEST_REASON]
            if kind not in self._reasons and len(self._reasons) >= _MOST_REASONS:
                kind = _OTHERS
            if kind not in self._reasons:
                example = f"{rows.chunk.origin(row)}: {fault[:_LONGEST_REASON]}"
                self._reasons[kind] = Reason(kind, 0, example)
            self._reasons[kind].count += 1

    def commonest(self) -> list[Reason]:
        return sorted(self._reasons.values(), key=lambda own: -own.count)

    def report(self) -> list[JsonObject]:
        return list(map(asdict, self.commonest()))

    def get_state(self) -> State:
        return {"reasons": list(map(asdict, self._reasons.values()))}

    def set_state(self, state: State) -> None:
        self._reasons = {own["reason"]: Reason(**own) for own in state.get("reasons", ())}


def _without_value(found: re.Match[str]) -> str:
    value, place = found.groups()
    return "'…'" if value else "" if place else found[0]
