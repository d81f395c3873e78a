"""Turns an Arrow record batch into records."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Codes, offsets_of
from streamlearn.columnar.kinds import BOOL, NUMBER, STRING
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings


def records_of_arrow(batch: pa.RecordBatch, limits: RecordLimits) -> Records:
    """Flat columns are converted whole. Nested ones go through Python, a record at a time."""
    try:
        texts = [column.cast(pa.large_string()) for column in batch.columns]
    except pa.ArrowException:
        return Records.decode(batch.to_pylist(), limits)
    pool = Strings.concat([Strings.of_arrow(text) for text in texts])
    kinds = np.stack([_kinds(column) for column in batch.columns]).T
    starts = pool.offsets[:-1].reshape(len(texts), -1).T.astype(np.int32)
    ends = pool.offsets[1:].reshape(len(texts), -1).T.astype(np.int32)
    filled = ends > starts
    records = Records.of_spans(
        batch.schema.names,
        pool.data,
        offsets_of(filled.sum(axis=1)),
        starts[filled],
        ends[filled],
        np.broadcast_to(np.arange(len(texts), dtype=np.int32), filled.shape)[filled],
        kinds[filled],
    )
    oversized = np.flatnonzero((ends - starts).sum(axis=1) > limits.record_bytes).tolist()
    return replace(records, faults=records.faults | dict.fromkeys(oversized, limits.too_large))


def _kinds(column: pa.Array) -> Codes:
    if pa.types.is_floating(column.type):
        # "nan" and "inf" are not JSON numbers, so they travel as text.
        is_finite = np.isfinite(column.to_numpy(zero_copy_only=False))
        return np.where(is_finite, NUMBER, STRING).astype(np.int32)
    is_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
    kind = NUMBER if is_number else BOOL if pa.types.is_boolean(column.type) else STRING
    return np.full(len(column), kind, np.int32)
