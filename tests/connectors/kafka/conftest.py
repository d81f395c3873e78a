import contextlib

import pytest

from tests.broker.services import SchemaRegistry


@pytest.fixture
def client(request, monkeypatch):
    if request.param != "per-message":
        return request.param
    monkeypatch.setenv("STREAMLEARN_KAFKA_PER_MESSAGE", "1")
    return "kafka-python"


@pytest.fixture
def registry():
    with contextlib.closing(SchemaRegistry()) as service:
        yield service
