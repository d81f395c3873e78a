"""The `bandit` section."""

import re
from typing import Annotated, Self

from pydantic import PlainValidator, field_validator, model_validator

from streamlearn.config.document import Bare
from streamlearn.config.values import Name, Section, about, as_text

ACTION = "action"
"""The column that holds an action's name. Its own features are `action.NAME`."""
EXCLUDE = "exclude"
"""What a bandit's rules decide."""
MOST_ACTIONS = 1000
OUTCOME_FIELDS = frozenset(("id", "prediction", "probability", "label"))
"""Those of an outcome that a config may name, when it reads outcomes as a log."""
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


def is_of_action(column: str) -> bool:
    return column.partition(".")[0].lower() == ACTION


def _action_name(value: object) -> str | int:
    """A whole number stays one, so that it is published as it was written."""
    if type(value) is int or (isinstance(value, Bare) and _WHOLE.fullmatch(value)):
        return int(value)
    if not isinstance(text := as_text(value), str) or not text.strip():
        raise ValueError("should be a name. For actions with features, use {field: NAME}")
    return text


ActionName = Annotated[str | int, PlainValidator(_action_name, json_schema_input_type=str | int)]


class ActionsField(Section):
    field: Name = about("The field in which each event lists its own: names, or objects with `id`.")


class Logged(Section):
    action: Name = about("The field that holds the action that was taken.")
    probability: Name = about("The field that holds the chance with which it was drawn.")


class Bandit(Section):
    actions: list[ActionName] | ActionsField | None = about(
        "Their names, or `{field: NAME}`. With `simulate` or `logged`, by default those that the "
        "input has named so far.",
        None,
    )
    simulate: bool = about(
        "Back-test on a labelled file: the reward is 1 when the action is the label.", False
    )
    logged: Logged | None = about("Learn from another policy's log, and be judged on it.", None)
    explore: float = about("Scales the exploration. 0 always takes the best.", 1, ge=0, le=1e6)
    uniform: float = about("The share of events whose action is drawn evenly.", 0, ge=0, le=1)
    salt: Name = about("Give two bandits that see the same ids different ones.", "")

    @field_validator("actions", mode="wrap")
    @classmethod
    def _by_its_shape(cls, value: object, _: object) -> object:
        """Or each mistake would be reported once for each shape."""
        if value is None or isinstance(value, dict):
            return value if value is None else ActionsField.model_validate(value)
        if not isinstance(value, list | tuple):
            raise ValueError("should be a list of names, or {field: NAME}")
        if not 1 <= len(value) <= MOST_ACTIONS:
            raise ValueError(f"should list from 1 to {MOST_ACTIONS:,} actions")
        return list(map(_action_name, value))

    @model_validator(mode="after")
    def _has_one_source_of_rewards(self) -> Self:
        if self.simulate and self.logged:
            raise ValueError("takes `simulate` or `logged`, not both")
        if self.actions is None and not (self.simulate or self.logged):
            raise ValueError("needs `actions`: a list of names, or {field: NAME}")
        return self

    @property
    def field(self) -> str | None:
        return self.actions.field if isinstance(self.actions, ActionsField) else None

    @property
    def reads_outcomes(self) -> bool:
        """Whether its log is what an outcomes sink wrote."""
        return self.logged is not None and self.logged.action == "prediction"

    def named_fields(self) -> dict[str, str]:
        """The input's fields that it reads, by the settings that name them."""
        named = {"bandit.actions.field": self.field} if self.field else {}
        for key, name in self.logged or ():
            named[f"bandit.logged.{key}"] = name
        return named
