"""Applies `where` and `withdraw`, and notices a needed field that the input never has."""

import logging
from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Flags, offsets_of, row_of_cells
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import ConfigError
from streamlearn.expressions.expression import Expression
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote, suggest
from streamlearn.values.date_formats import DateFormats
from streamlearn.values.fields import Fields, fields_named
from streamlearn.values.words import Words

log = logging.getLogger("streamlearn")
_ENOUGH_RECORDS = 1000


class Filter:
    def __init__(self, deployment: Deployment) -> None:
        self._where = deployment.where
        self._settings = settings = deployment.settings
        join = settings.label.join
        self._withdraw = Expression(join.withdraw) if join and join.withdraw else None
        self._words = Words(settings.features.missing)
        declared = set(map(fold, settings.features.columns))
        self._unseen = {
            name: setting
            for name, setting in deployment.needed_fields.items()
            if fold(name) not in declared
        }
        self._seen: dict[str, str] = {}
        self._looked_at = 0
        self._events_looked_at = 0
        self._is_new_stream = True

    def apply(self, chunk: Chunk, dates: DateFormats) -> Chunk:
        """A skipped event is not read at all, so it can neither be rejected nor set a type."""
        if self._withdraw is not None:
            chunk = self._with_withdrawals(chunk, self._withdraw, dates)
        if self._where is None or not len(chunk):
            return chunk
        records = chunk.records
        fields = Fields(records, np.arange(len(chunk)), dates, self._words)
        verdict = self._where.evaluate(fields, len(chunk)).numbers()
        is_out = ~(np.abs(verdict) > 0)
        is_out[list(records.faults)] = False
        is_out &= ~self._are_label_records(chunk, dates)
        faults = {}
        for name, field in fields.used.items():
            for row, fault in field.faults.items():
                if is_out[row] and np.isnan(verdict[row]):
                    is_out[row] = False
                    text = quote(field.text_at(row))
                    faults[row] = f"column {quote(name)}: {text} {fault}, as `where` needs"
        skipped = records.skipped.union(np.flatnonzero(is_out).tolist())
        return replace(
            chunk, records=replace(records, skipped=skipped, faults=records.faults | faults)
        )

    def _are_label_records(self, chunk: Chunk, dates: DateFormats) -> Flags:
        if not self._settings.label.join:
            return np.zeros(len(chunk), np.bool_)
        fields = Fields(chunk.records, np.arange(len(chunk)), dates, self._words)
        has_label: Flags = fields(self._settings.label.column).entries >= 0
        return has_label if chunk.is_label is None else has_label | chunk.is_label

    def _with_withdrawals(self, chunk: Chunk, withdraw: Expression, dates: DateFormats) -> Chunk:
        """They lose their labels, so that a word such as `reversed` becomes no class."""
        records = chunk.records
        label = self._settings.label.column
        fields = Fields(records, np.arange(len(chunk)), dates, self._words)
        is_label = self._are_label_records(chunk, dates)
        is_withdrawal = is_label & (np.abs(withdraw.evaluate(fields, len(chunk)).numbers()) > 0)
        if not is_withdrawal.any():
            return chunk
        holds_label = fields_named(tuple(records.fields), label)[records.entry_field[records.cells]]
        is_kept = ~(holds_label & is_withdrawal[row_of_cells(records.indptr)])
        indptr = offsets_of(is_kept)[records.indptr]
        return replace(
            chunk,
            records=replace(records, indptr=indptr, cells=records.cells[is_kept]),
            is_label=is_withdrawal if chunk.is_label is None else is_withdrawal | chunk.is_label,
            is_withdrawal=is_withdrawal,
        )

    def note_fields(self, chunk: Chunk, dates: DateFormats, read_before: int) -> None:
        """Looks at the first so many events, wherever the chunks are cut."""
        if not self._unseen:
            return
        self._is_new_stream &= read_before == self._looked_at
        self._looked_at += len(chunk)
        events = np.flatnonzero(~self._are_label_records(chunk, dates))
        events = events[: _ENOUGH_RECORDS - self._events_looked_at]
        if not events.size:
            return
        self._events_looked_at += len(events)
        records = chunk.records if len(events) == len(chunk) else chunk.records.take(events)
        self._seen |= {fold(name): name for name in records.fields}
        self._unseen = {
            name: setting for name, setting in self._unseen.items() if fold(name) not in self._seen
        }
        if self._events_looked_at == _ENOUGH_RECORDS:
            self.check_fields(is_fatal=self._is_new_stream)

    def check_fields(self, is_fatal: bool) -> None:
        if not (self._unseen and self._seen):
            return
        name, setting = next(iter(self._unseen.items()))
        hint = suggest(name, [quote(field)[1:-1] for field in self._seen.values()])
        message = (
            f"{setting}: no record so far has the field {name!r}. {hint} If it is only rare, list "
            "it in features.columns."
        )
        if is_fatal and not self._settings.takes_posts:
            raise ConfigError(message)
        log.warning("%s", message)
        self._unseen = {}

    def finish(self, read: int) -> None:
        self.check_fields(is_fatal=read == self._looked_at)
