"""The schedule stage: from rows to the steps that predict them and take in their labels."""

from streamlearn.pipeline.schedule.join_kernel import JoinCounts, named_counts
from streamlearn.pipeline.schedule.merging import merged_schedules
from streamlearn.pipeline.schedule.packer import Notes, Packer
from streamlearn.pipeline.schedule.segments import Waiting
from streamlearn.pipeline.schedule.stage import ScheduleSnapshot, ScheduleStage, ScheduleState

__all__ = [
    "JoinCounts",
    "Notes",
    "Packer",
    "ScheduleSnapshot",
    "ScheduleStage",
    "ScheduleState",
    "Waiting",
    "merged_schedules",
    "named_counts",
]
