"""The trainer numbers the columns for everyone, so that a table means the same everywhere."""

from streamlearn.pipeline.decide import DECISION_NOTE
from streamlearn.pipeline.derive import ID_NOTE, DeriveStage
from streamlearn.pipeline.read import Columns


def partition_note(stage: int) -> str:
    """The column in which an event keeps where that stage ran, so that its label can follow."""
    return f"\0partition {stage}"


def declare_shared(columns: Columns, derive: DeriveStage) -> None:
    """Also what the config does not need yet, so that a change to it renumbers nothing.

    A column that is there keeps its type, which a table's rows may have given it.
    """
    types = {name: columns.types[number] for name, number in columns.derived.items()}
    derive.declare(columns)
    for name in (ID_NOTE, DECISION_NOTE, *map(partition_note, range(len(derive.stops)))):
        columns.derive(name, "ignore")
    for name, kind in types.items():
        if name in derive.table_columns:
            columns.derive(name, kind)
