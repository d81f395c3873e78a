"""The output stage: predictions, outcomes, metrics and dead letters, shaped for the sinks."""

from streamlearn.pipeline.output.bandit import BanditOutputStage
from streamlearn.pipeline.output.stage import Addressed, OutputStage, dead_letters

__all__ = ["Addressed", "BanditOutputStage", "OutputStage", "dead_letters"]
