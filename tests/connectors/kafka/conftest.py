import pytest


@pytest.fixture
def client(request, monkeypatch):
    if request.param != "per-message":
        return request.param
    monkeypatch.setenv("STREAMLEARN_KAFKA_PER_MESSAGE", "1")
    return "kafka-python"
