"""Notices the row of totals with which a spreadsheet ends."""

import logging
import re
from dataclasses import replace

from streamlearn.columnar.arrays import Bytes
from streamlearn.columnar.records import Records

log = logging.getLogger("streamlearn")
_WORD = r"(?:grand |sub)?totals?|sum|summe|gesamt|totale?s?|totaal"
_TOTAL = re.compile(rf"(?:{_WORD}):?", re.IGNORECASE)
_IN_A_CELL = re.compile(
    rf"(?:^|[,;\t|\r\"])(?:{_WORD}):?[,;\t|\"]".encode(), re.IGNORECASE | re.MULTILINE
)
_FIGURE = re.compile(r"[^A-Za-z]*\d[^A-Za-z]*")
_MOST_BLANK_BYTES = 4096


class TotalRow:
    """It is a file's last row, starts with a word such as Total, and otherwise holds only figures.

    A file whose `head` has that word in another row too may mean it as a category.
    """

    def __init__(self, head: bytes = b"", place: str = "") -> None:
        self._head = head[: 1 << 20]
        self._place = place
        self._is_at_end = False

    def note_rest(self, rest: Bytes, final: bool) -> None:
        self._is_at_end = (
            final and len(rest) < _MOST_BLANK_BYTES and not rest.tobytes().strip(b',;\t|" \r\n')
        )

    def skipped_in(self, records: Records) -> Records:
        row = len(records) - 1
        if not self._is_at_end or row < 0 or row in records.faults:
            return records
        first, *others = [
            records.entry_text[entry] for entry in records.cells[records.indptr[row] :].tolist()
        ] or [""]
        if not (_TOTAL.fullmatch(first) and others and all(map(_FIGURE.fullmatch, others))):
            return records
        if len(_IN_A_CELL.findall(self._head.partition(b"\n")[2])) > 1:
            return records
        log.warning("%s ends with a row of totals (%r), which is skipped.", self._place, first)
        return replace(records, skipped=records.skipped | {row})
