"""The decide stage: a decision for each prediction, and what becomes of the decisions."""

from streamlearn.pipeline.decide.stage import DecideStage, Decisions
from streamlearn.pipeline.decide.tallies import DecideSnapshot, DecideState

__all__ = ["DecideSnapshot", "DecideStage", "DecideState", "Decisions"]
