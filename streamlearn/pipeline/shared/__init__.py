"""`scale: shared`: the same stages, cut into a pipeline for each partition and one trainer."""

from streamlearn.pipeline.shared.trainer import Trainer
from streamlearn.pipeline.shared.worker import SharedPartition

__all__ = ["SharedPartition", "Trainer"]
