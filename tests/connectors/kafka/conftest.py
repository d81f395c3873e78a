import contextlib

import pytest

from tests.broker.services import SchemaRegistry


@pytest.fixture
def registry():
    with contextlib.closing(SchemaRegistry()) as service:
        yield service
