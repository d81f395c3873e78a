"""The promises that a sink must keep."""

import contextlib
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.coded import Coded
from streamlearn.commands.data_files import plain_context
from streamlearn.contracts.context import Context
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.testing.checklist import as_saved, require, run_checks

AWKWARD_TEXT = 'a, "b"; \\ é\n\N{SNOWMAN}'


def sample_output(ids: list[str], text: str = "spam") -> Output:
    columns = {"id": Coded.of(ids), "prediction": Coded.of([text] * len(ids))}
    return Output(len(ids), {**columns, "score": np.full(len(ids), 0.25)})


@dataclass(frozen=True)
class _SinkUnderTest:
    make: Callable[[], Sink]
    read_back: Callable[[], Iterable[Mapping[str, Json]]]
    context: Context

    @contextlib.contextmanager
    def opened(self, position: Json = None) -> Iterator[Sink]:
        with contextlib.closing(self.make()) as sink:
            sink.open(self.context, position)
            yield sink

    def published(self, ids: list[str]) -> list[Mapping[str, Json]]:
        return [record for record in self.read_back() if record["id"] in ids]


def _new_ids(count: int) -> list[str]:
    """So that a sink which keeps earlier checks' records is not faulted for them."""
    return [f"id-{secrets.token_hex(4)}-{number}" for number in range(count)]


def _checkpoint(sink: Sink) -> Json:
    position = as_saved(sink.prepare())
    sink.commit()
    return position


def publishes_everything_in_order(subject: _SinkUnderTest) -> None:
    ids = _new_ids(9)
    with subject.opened() as sink:
        for part in (ids[:1], ids[1:5], ids[5:]):
            sink.write(sample_output(part))
        _checkpoint(sink)
    published_ids = [record["id"] for record in subject.published(ids)]
    require(published_ids == ids, f"of {ids}, it published {published_ids}")


def text_stays_text(subject: _SinkUnderTest) -> None:
    ids = _new_ids(1)
    with subject.opened() as sink:
        sink.write(sample_output(ids, AWKWARD_TEXT))
        _checkpoint(sink)
    predictions = [record["prediction"] for record in subject.published(ids)]
    require(predictions == [AWKWARD_TEXT], f"{AWKWARD_TEXT!r} came back as {predictions}")


def resumes_after_a_failure(subject: _SinkUnderTest) -> None:
    ids = _new_ids(6)
    with subject.opened() as sink:
        sink.write(sample_output(ids[:3]))
        position = _checkpoint(sink)
        sink.write(sample_output(ids[3:5]))
        sink.prepare()
        sink.abort()
    with subject.opened(position) as sink:
        sink.write(sample_output(ids[3:]))
        _checkpoint(sink)
    published_ids = [record["id"] for record in subject.published(ids)]
    require(
        list(dict.fromkeys(published_ids)) == ids,
        f"of {ids}, only {published_ids} are there after resuming",
    )
    require(
        published_ids == ids or not sink.rewinds, "`rewinds` is set, but resuming repeats records"
    )


def closes_without_opening(subject: _SinkUnderTest) -> None:
    subject.make().close()


_CHECKS = [
    publishes_everything_in_order,
    text_stays_text,
    resumes_after_a_failure,
    closes_without_opening,
]


def check_sink(
    make: Callable[[], Sink],
    read_back: Callable[[], Iterable[Mapping[str, Json]]],
    context: Context | None = None,
    *,
    skip: Collection[str] = (),
) -> None:
    """Raise AssertionError, naming each check that the sinks from `make` fail.

    They must all write to one place, and `read_back` returns the records that are there. The
    checks are `publishes_everything_in_order`, `text_stays_text`, `resumes_after_a_failure` and
    `closes_without_opening`.

    >>> from streamlearn.testing import MemorySink
    >>> sink = MemorySink()
    >>> check_sink(lambda: sink, lambda: sink.records)
    """
    context = context or replace(plain_context(Expectations()), durable=True)
    run_checks(type(make()).__name__, _CHECKS, _SinkUnderTest(make, read_back, context), skip)
