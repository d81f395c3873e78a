import pytest

from tests.tables import streams


@pytest.fixture(scope="session")
def frames():
    return streams.generated()


@pytest.fixture(scope="session")
def expected(frames):
    return streams.by_pandas(frames)
