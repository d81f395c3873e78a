"""A model in words that its user can read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One weight or rule: `condition` speaks for the class `label`, as strongly as `weight`.

    >>> print(Finding("color=red", "stop", 2.5))
    color=red -> stop (weight 2.5)
    """

    condition: str
    label: Hashable
    weight: float
    error: float | None = None
    """Set for a rule, whose `weight` is then its alpha."""

    def __str__(self) -> str:
        if self.error is None:
            return f"{self.condition} -> {self.label} (weight {self.weight:.4g})"
        figures = f"alpha {self.weight:.4f}, error {self.error:.4f}"
        return f"IF {self.condition} THEN {self.label} ({figures})"


@dataclass(frozen=True)
class Description:
    """What a learner's `describe(top)` returns: a one-line summary and its strongest findings.

    >>> print(Description("1 rule", [Finding("size > 3", "spam", 0.8, error=0.1)]))
    1 rule
    IF size > 3 THEN spam (alpha 0.8000, error 0.1000)
    """

    summary: str
    findings: Sequence[Finding] = ()

    def __str__(self) -> str:
        return "\n".join([self.summary, *map(str, self.findings)])
