"""The encode stage: from steps to a sparse batch for each learner."""

from streamlearn.pipeline.encode.encoders import Batches, Encoders, EncodersState
from streamlearn.pipeline.encode.stage import EncodeStage, EncodeState

__all__ = ["Batches", "EncodeStage", "EncodeState", "Encoders", "EncodersState"]
