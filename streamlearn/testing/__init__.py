"""What plugin authors test with."""

from streamlearn.testing.format_checks import check_format
from streamlearn.testing.learner_checks import check_learner
from streamlearn.testing.memory import MemorySink, MemorySource
from streamlearn.testing.sink_checks import check_sink
from streamlearn.testing.source_checks import check_source
from streamlearn.testing.transform_checks import check_transform

__all__ = [
    "MemorySink",
    "MemorySource",
    "check_format",
    "check_learner",
    "check_sink",
    "check_source",
    "check_transform",
]
