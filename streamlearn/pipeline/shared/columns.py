"""The trainer numbers the columns for everyone, so that a table means the same everywhere."""

import numpy as np

from streamlearn.config.repartitions import Repartition
from streamlearn.pipeline.decide import DECISION_NOTE
from streamlearn.pipeline.derive import ID_NOTE, DeriveStage
from streamlearn.pipeline.read import Columns

PLACE = np.dtype([("partition", "<u2"), ("among", "<u2")])
"""Where a key fell, among how many partitions. A deployment that this one seeds may have more."""


def partition_note(stop: Repartition) -> str:
    """The column in which an event keeps its `PLACE` for that key, so that its label can follow."""
    return f"\0partition by {', '.join(stop.key)}"


def declare_shared(columns: Columns, derive: DeriveStage) -> None:
    """Also what the config does not need yet, so that a change to it renumbers nothing.

    A column that is there keeps its type, which a table's rows may have given it.
    """
    types = {name: columns.types[number] for name, number in columns.derived.items()}
    derive.declare(columns)
    for name in (ID_NOTE, DECISION_NOTE, *map(partition_note, derive.stops)):
        columns.derive(name, "ignore")
    for name, kind in types.items():
        if name in derive.table_columns:
            columns.derive(name, kind)
