"""The `explain` column: the features behind each prediction, with their values, as JSON."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import (
    NO_CODES,
    NO_FLOATS,
    NO_INTS,
    Bytes,
    Codes,
    Floats,
    Ints,
    as_int64,
)
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import NUMBER as JSON_VALUE
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.columnar.table import FLAG, NUMBER, Table
from streamlearn.contracts.batch import Feature
from streamlearn.contracts.transform import Derived
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.pipeline.learn import Contributions, Response, Responses
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.pipeline.score import Scores

_NOBODY = Contributions(NO_INTS, NO_CODES, NO_FLOATS, NO_FLOATS, NO_FLOATS)
_HAS_NO_COLUMN, _IS_SPELLED = -1, -2
_WORDS = Strings.of(["null", "false", "true"])
_NULL, _FALSE, _TRUE, _A_NUMBER, _NOTHING = range(5)
_OPEN, _COMMA, _CLOSE = b"[,]"
_PIECES = 3
"""For each feature: what comes before its contribution, before its value, and after that."""


@lean_kernel
def _add_row(
    given: Contributions,
    row: int,
    has_score: bool,
    share: float,
    totals: Floats,
    touched: Codes,
    count: int,
) -> int:
    """With a score, toward the positive class. Otherwise toward what was published."""
    predicted = given.predicted[row]
    if np.isnan(predicted):
        return count
    factor = share if given.model_predicted[row] == predicted else -share
    factor = -factor if has_score and predicted == 0 else factor
    for cell in range(np.uint64(given.indptr[row]), np.uint64(given.indptr[row + 1])):
        feature = np.uint32(given.indices[cell])
        touched[count] = feature
        count += totals[feature] == 0
        totals[feature] += factor * given.values[cell]
    return count


@kernel
def _strongest(
    one: Contributions, other: Contributions, steps: Ints, ranks: Codes, has_score: bool, most: int
) -> tuple[Ints, Codes, Floats]:
    """Each step's largest contributions, the largest first. Ties go by the features' `ranks`."""
    is_pair = len(other.indptr) > 0
    cell_count = len(one.indices) + len(other.indices)
    indptr = np.zeros(len(steps) + 1, np.int64)
    features = np.empty(min(cell_count, len(steps) * most) + 1, np.int32)
    values = np.empty(len(features))
    totals = np.zeros(len(ranks))
    touched = np.empty(cell_count + 1, np.int32)
    end = 0
    for number, step in enumerate(steps):
        count = _add_row(
            one, step, has_score, 0.5 if is_pair else 1.0, totals, touched, as_int64(0)
        )
        if is_pair:
            count = _add_row(other, step, has_score, 0.5, totals, touched, count)
        start = end
        for feature in touched[:count]:
            value = totals[feature]
            totals[feature] = 0.0
            if not abs(value) > 0:
                continue
            at = end
            while at > start and (
                abs(value) > abs(values[at - 1])
                or (abs(value) == abs(values[at - 1]) and ranks[feature] < ranks[features[at - 1]])
            ):
                features[at], values[at] = features[at - 1], values[at - 1]
                at -= 1
            features[at], values[at] = feature, value
            end = min(end + 1, start + most)
        indptr[number + 1] = end
    return indptr, features[:end], values[:end]


@kernel
def _figures(
    table: Table,
    steps: Ints,
    indptr: Ints,
    features: Codes,
    contributions: Floats,
    column_of: Codes,
    first_named: Codes,
) -> tuple[Floats, Codes]:
    """Each contribution and its feature's number, in turn. And what kind of value each one has."""
    figures = np.zeros(2 * len(features))
    kinds = np.empty(len(features), np.int32)
    for number, step in enumerate(steps):
        for place in range(indptr[number], indptr[number + 1]):
            figures[2 * place] = contributions[place]
            column = column_of[features[place]]
            kinds[place] = _NOTHING if column == _IS_SPELLED else _NULL
            for cell in range(table.indptr[step], table.indptr[step + 1] if column >= 0 else 0):
                entry = table.cells[cell]
                if first_named[table.entry_column[entry]] != column:
                    continue
                if table.entry_type[entry] == NUMBER:
                    figures[2 * place + 1] = table.entry_number[entry]
                    kinds[place] = _A_NUMBER
                elif table.entry_type[entry] == FLAG:
                    kinds[place] = _TRUE if table.entry_number[entry] else _FALSE
    return figures, kinds


@lean_kernel
def _figure_end(figures: Bytes, at: int) -> int:
    while figures[at] != _COMMA and figures[at] != _CLOSE:
        at += 1
    return at


@kernel
def _write(
    indptr: Ints,
    piece_of: Ints,
    kinds: Codes,
    figures: Bytes,
    pieces: Bytes,
    piece_offsets: Ints,
    words: Bytes,
    word_offsets: Ints,
) -> tuple[Bytes, Ints]:
    """A JSON list for each step. `figures` are a JSON list too."""
    size = len(figures) + 2 * len(indptr) + len(words) * len(kinds)
    for piece in piece_of:
        size += piece_offsets[piece + _PIECES] - piece_offsets[piece]
    out = np.empty(size, np.uint8)
    offsets = np.zeros(len(indptr), np.int64)
    at = 0
    read = 1
    for number in range(len(indptr) - 1):
        out[at] = _OPEN
        at += 1
        for place in range(indptr[number], indptr[number + 1]):
            piece, kind = piece_of[place], kinds[place]
            out[at] = _COMMA
            at += place > indptr[number]
            at = copy_bytes(pieces, piece_offsets[piece], piece_offsets[piece + 1], out, at)
            middle = _figure_end(figures, read)
            end = _figure_end(figures, middle + 1)
            at = copy_bytes(figures, read, middle, out, at)
            at = copy_bytes(pieces, piece_offsets[piece + 1], piece_offsets[piece + 2], out, at)
            if kind == _A_NUMBER:
                at = copy_bytes(figures, middle + 1, end, out, at)
            elif kind != _NOTHING:
                at = copy_bytes(words, word_offsets[kind], word_offsets[kind + 1], out, at)
            at = copy_bytes(pieces, piece_offsets[piece + 2], piece_offsets[piece + 3], out, at)
            read = end + 1
        out[at] = _CLOSE
        offsets[number + 1] = at = at + 1
    return out[:at], offsets


class _Wording:
    """How each of some features is written. A feature is worded when it is first shown."""

    def __init__(self, features: Sequence[Feature], columns: Columns) -> None:
        self.features = features
        self.names = list(columns.names)
        order = sorted(range(len(features)), key=lambda number: features[number].name)
        self.ranks = np.argsort(order).astype(np.int32)
        self._first_by_name = {
            name: number for number, name in reversed(list(enumerate(self.names)))
        }
        self.first_named = np.array([self._first_by_name[name] for name in self.names], np.int32)
        """A derived column may have the name of an input column that it replaces."""
        self.column_of = np.full(len(features), _HAS_NO_COLUMN, np.int32)
        self.piece_of = np.full(len(features), -1)
        self._pieces: list[bytes] = []
        self.pieces = Strings.of_bytes([])

    def add(self, numbers: Codes, key: str, derived: Mapping[str, Derived]) -> None:
        for number in set(numbers.tolist()):
            feature = self.features[number]
            value = b""
            if feature.type in ("number", "flag", "bin"):
                self.column_of[number] = self._first_by_name.get(feature.column, _HAS_NO_COLUMN)
            else:
                self.column_of[number] = _IS_SPELLED
                value = msgspec.json.encode(feature.value)
            meaning = derived[feature.column].meaning if feature.column in derived else ""
            self.piece_of[number] = len(self._pieces)
            self._pieces += [
                b'{"feature":%s,"%s":' % (msgspec.json.encode(feature.name), key.encode()),
                b',"value":' + value,
                b',"meaning":%s}' % msgspec.json.encode(meaning) if meaning else b"}",
            ]
        self.pieces = Strings.of_bytes(self._pieces)


class Explainer:
    def __init__(self, learners: Sequence[str], derived: Mapping[str, Derived]) -> None:
        self._learners = learners
        self._derived = derived
        self._wording: _Wording | None = None

    def column(
        self, rows: Rows, steps: Steps, responses: Responses, scores: Scores, most: int
    ) -> Coded:
        """For each step that predicts, so many of the features behind its champion's answer."""
        shown = steps.predicted_steps
        index = np.arange(shown.size, dtype=np.int32)
        kinds = np.zeros(shown.size, np.int32) + JSON_VALUE
        speakers = [
            [responses[self._learners[member]] for member in members]
            for members in scores.speakers.values()
        ]
        if not speakers[1:]:
            return Coded(self._explain(rows, steps.table, shown, speakers[0], most), kinds, index)
        by_speaker = [
            np.flatnonzero(scores.champions[shown] == number) for number in scores.speakers
        ]
        parts = [
            self._explain(rows, steps.table, shown[places], speaker, most)
            for places, speaker in zip(by_speaker, speakers, strict=True)
        ]
        index[np.concatenate(by_speaker)] = index.copy()
        return Coded(Strings.concat(parts), kinds, index)

    def _explain(
        self, rows: Rows, table: Table, steps: Ints, responses: list[Response], most: int
    ) -> Strings:
        features, one = responses[0].contributions()
        other = _NOBODY
        if responses[1:]:
            other_features, other = responses[1].contributions()
            if other_features is not features:
                features, other = _in_one_list(features, other_features, other)
        wording = self._wording
        if not (wording and wording.features is features and wording.names == rows.columns.names):
            wording = _Wording(features, rows.columns)
            self._wording = wording if isinstance(features, tuple) else None
        has_score = rows.classes.is_binary
        indptr, shown, contributions = _strongest(one, other, steps, wording.ranks, has_score, most)
        if (new := shown[wording.piece_of.take(shown) < 0]).size:
            wording.add(new, "toward_positive" if has_score else "contribution", self._derived)
        figures, kinds = _figures(
            table, steps, indptr, shown, contributions, wording.column_of, wording.first_named
        )
        spelled = np.frombuffer(bytearray(msgspec.json.encode(figures.tolist())), np.uint8)
        pieces = wording.pieces
        return Strings(
            *_write(
                indptr,
                wording.piece_of.take(shown),
                kinds,
                spelled,
                pieces.data,
                pieces.offsets,
                _WORDS.data,
                _WORDS.offsets,
            )
        )


def _in_one_list(
    features: Sequence[Feature], other_features: Sequence[Feature], other: Contributions
) -> tuple[list[Feature], Contributions]:
    """For a pair whose learners take different inputs."""
    numbers = {feature: number for number, feature in enumerate(features)}
    renumbered = np.array(
        [numbers.setdefault(each, len(numbers)) for each in other_features], np.int32
    )
    return list(numbers), other._replace(indices=renumbered.take(other.indices))
