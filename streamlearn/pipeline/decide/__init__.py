"""The decide stage: a decision for each prediction, and what becomes of the decisions."""

from streamlearn.pipeline.decide.stage import DECISION_NOTE, DecideStage, Decisions
from streamlearn.pipeline.decide.tallies import DecideSnapshot, DecideState

__all__ = ["DECISION_NOTE", "DecideSnapshot", "DecideStage", "DecideState", "Decisions"]
