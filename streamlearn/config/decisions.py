"""The `decide` section."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from streamlearn.config.bandit import EXCLUDE
from streamlearn.config.values import Name, Section, about

NEEDS_OTHERWISE = "needs `otherwise`, the decision when no rule holds, such as allow"
_LEAST_SHARE = 1e-4


def _checked_share(share: float) -> float:
    if share != 0 and not _LEAST_SHARE <= share <= 1:
        raise ValueError(f"should be 0, or a share from {_LEAST_SHARE} to 1, such as 0.02 for 2%")
    return share


Share = Annotated[float, AfterValidator(_checked_share)]


class DecisionRule(Section):
    name: Name = about("Its name in outputs and figures.")
    when: Name = about("An expression over the event, derived columns, `score` and `prediction`.")
    then: Name = about("The decision. In a bandit it is `exclude`, which rules an action out.")
    let_through: Share | None = about("Replaces `decide.let_through` for this rule.", None)


class Decide(Section):
    rules: list[DecisionRule] = about("The first that holds decides.", [])
    otherwise: Name | None = about(
        "The decision when no rule holds. Required with `rules`, except in a bandit.", None
    )
    hides_outcome: list[Name] | Name = about(
        "The decisions after which no label can come. Or, when someone else decides, an "
        "expression that is true for such events.",
        [],
    )
    let_through: Share = about(
        "The share of the events with such a decision that get `otherwise` all the same.", 0
    )

    @model_validator(mode="after")
    def _decides_something(self) -> Self:
        if self.otherwise is None and any(rule.then != EXCLUDE for rule in self.rules):
            raise ValueError(NEEDS_OTHERWISE)
        if not self.rules and not self.hides_outcome:
            raise ValueError("needs `rules`, or an expression in `hides_outcome`")
        return self

    @property
    def hiding_decisions(self) -> list[str]:
        if isinstance(self.hides_outcome, list):
            return self.hides_outcome
        is_a_decision = self.hides_outcome in (self.otherwise, *(rule.then for rule in self.rules))
        return [self.hides_outcome] * is_a_decision

    @property
    def hiding_expression(self) -> str | None:
        is_expression = isinstance(self.hides_outcome, str) and not self.hiding_decisions
        return str(self.hides_outcome) if is_expression else None
