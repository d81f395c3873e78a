"""What plugin authors test with."""

from streamlearn.testing.checks import check_learner
from streamlearn.testing.memory import MemorySink, MemorySource

__all__ = ["MemorySink", "MemorySource", "check_learner"]
