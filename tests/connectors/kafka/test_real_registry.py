"""Against a real schema registry, with a real broker."""

from types import SimpleNamespace

import pytest

from tests.broker import apicurio
from tests.connectors.kafka.serializers import deserialized, serialized
from tests.connectors.kafka.topics import ROWS, plain, raw_output, reasons, send, stack_of


@pytest.fixture(scope="module")
def real_registry(kafka, tmp_path_factory):
    with apicurio.running_in(tmp_path_factory.mktemp("apicurio")) as url:
        yield SimpleNamespace(url=url)


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
def test_messages_in_and_out(kafka, tmp_path, real_registry, format):
    stack = stack_of(kafka, tmp_path, registry=real_registry, format=format)
    registry = {"format": format, "registry": {"url": real_registry.url}}
    stack.settings["sinks"]["predictions"] |= registry
    values = serialized(real_registry, format, stack.input, ROWS)
    send(stack, [*values, b"\0\0\0\x7f\0\2"])
    stack.run_to_end()
    found = deserialized(real_registry, format, stack.output, raw_output(stack))
    assert [p.get("probability") for p in found] == [p["probability"] for p in plain(ROWS)]
    assert len(reasons(stack)) == 1
