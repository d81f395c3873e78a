"""A model in words that its user can read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from streamlearn.text.wording import digits_to_tell_apart, percents_apart, rounded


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
            return f"{self.condition} -> {self.label} (weight {rounded(self.weight, 4)})"
        figures = f"alpha {self.weight:.4f}, error {self.error:.4f}"
        return f"IF {self.condition} THEN {self.label} ({figures})"


@dataclass(frozen=True)
class Rule:
    """What became of the recent rows that meet a condition, as a person would say it.

    >>> print(Rule("amount is above 220", "fraud", rows=340, outcome=0.98, usual=0.009))
    When amount is above 220: 98% of 340 rows are fraud (0.9% overall)
    >>> print(Rule("distance is above 5", None, rows=90, outcome=1532.7, usual=861.2))
    When distance is above 5: 1,530 on average over 90 rows (861 overall)
    >>> print(Rule("shift is night", None, rows=90, outcome=100_012.34, usual=100_000.21))
    When shift is night: 100,012 on average over 90 rows (100,000 overall)
    """

    condition: str
    label: Hashable
    """The class that the condition speaks for, or None in a regression."""
    rows: int
    outcome: float
    """The share of those rows that have the class, or their mean target."""
    usual: float
    """The same, over all rows."""

    def __str__(self) -> str:
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if self.label is None:
            digits = digits_to_tell_apart(self.outcome, self.usual)
            outcome = f"{rounded(self.outcome, digits)} on average over {rows}"
            usual = rounded(self.usual, digits)
        else:
            verb = "is" if self.rows == 1 else "are"
            share, usual = percents_apart(self.outcome, self.usual)
            outcome = f"{share} of {rows} {verb} {self.label}"
        return f"When {self.condition}: {outcome} ({usual} overall)"


@dataclass(frozen=True)
class Description:
    """What a learner's `describe(top)` returns: a one-line summary and its strongest findings.

    >>> print(Description("1 rule", [Finding("size > 3", "spam", 0.8, error=0.1)]))
    1 rule
    IF size > 3 THEN spam (alpha 0.8000, error 0.1000)
    """

    summary: str
    findings: Sequence[Finding] = ()
    rules: Sequence[Rule] = ()
    """The model as people read it. A model gives these, or findings."""

    def __str__(self) -> str:
        return "\n".join([self.summary, *map(str, (*self.findings, *self.rules))])
