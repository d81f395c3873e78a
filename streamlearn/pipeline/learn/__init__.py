"""The learn stage: every learner predicts and learns the steps."""

from streamlearn.pipeline.learn.bandit import BanditLearnStage, Choice, Choices, at_rows
from streamlearn.pipeline.learn.drift import DetectedDrift
from streamlearn.pipeline.learn.response import Contributions, Response
from streamlearn.pipeline.learn.stage import (
    LearnerSnapshot,
    LearnStage,
    LearnState,
    Responses,
    raise_if_unanswered,
)

__all__ = [
    "BanditLearnStage",
    "Choice",
    "Choices",
    "Contributions",
    "DetectedDrift",
    "LearnStage",
    "LearnState",
    "LearnerSnapshot",
    "Response",
    "Responses",
    "at_rows",
    "raise_if_unanswered",
]
