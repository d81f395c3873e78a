"""The labelled rows of a finite data set, for training and testing on them in any order."""

import logging

import numpy as np

from streamlearn.columnar.arrays import row_of_cells
from streamlearn.columnar.records import Records
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.pipeline.read import Filter, Reader

log = logging.getLogger("streamlearn")


class LabelledRows:
    """Column types and classes are settled once, over all of them."""

    def __init__(self, deployment: Deployment, chunks: list[Chunk], drop_missing: bool) -> None:
        self._deployment = deployment
        self._reader = Reader(deployment.settings)
        chunks = [Filter(deployment).apply(chunk, self._reader.columns.dates) for chunk in chunks]
        if chunks:
            self._reader.first_values.look_ahead(chunks[0], self._reader.columns)
        parts = [rows for chunk in chunks or [Chunk.of([])] for rows in self._reader.read(chunk)]
        labels = np.concatenate([rows.labels for rows in parts])
        usable = np.concatenate([rows.is_event for rows in parts]) & ~np.isnan(labels)
        if drop_missing:
            filled = []
            for rows in parts:
                cells = row_of_cells(rows.table.indptr), rows.table.entry_column[rows.table.cells]
                filled.append(
                    np.bincount(np.unique(np.stack(cells), axis=1)[0], minlength=len(rows.chunk))
                )
            usable &= np.concatenate(filled) == len(self._reader.columns.in_use())
        if not usable.all():
            log.info("Left out %d rows that are bad, unlabelled or incomplete.", (~usable).sum())
        records = Records.concat([rows.chunk.records for rows in parts])
        whole = Chunk(records, None, lambda row: f"data row {row}", lambda _: b"")
        self.chunk = whole.take(np.flatnonzero(usable))
        self.labels = labels[usable]

    def new_pipeline(self) -> Pipeline:
        pipeline = Pipeline(self._deployment, ())
        pipeline.read.reader.set_state(self._reader.get_state())
        pipeline.read.reader.first_values.close()
        # Every epoch repeats the last.
        pipeline.read.repeats.is_on = False
        pipeline.derive.declare(pipeline.columns)
        return pipeline
