"""The read stage: from a chunk of parsed records to typed rows."""

from streamlearn.pipeline.read.classes import Classes
from streamlearn.pipeline.read.columns import Columns, ColumnsState
from streamlearn.pipeline.read.filter import Filter
from streamlearn.pipeline.read.reader import Reader, ReaderState
from streamlearn.pipeline.read.repeats import with_repeats
from streamlearn.pipeline.read.rows import WITHDRAWN, Rows
from streamlearn.pipeline.read.stage import ReadSnapshot, ReadStage, ReadState

__all__ = [
    "WITHDRAWN",
    "Classes",
    "Columns",
    "ColumnsState",
    "Filter",
    "ReadSnapshot",
    "ReadStage",
    "ReadState",
    "Reader",
    "ReaderState",
    "Rows",
    "with_repeats",
]
