import pytest

from tests.support.imagery import Post, ground


@pytest.fixture(autouse=True)
def _one_salt(monkeypatch):
    """Verdicts are a matter of chance at the margins, so tests fix the draw."""
    monkeypatch.setattr("tripmark_imagery.hashing.token_bytes", lambda count: bytes(range(count)))


@pytest.fixture
def post(keys, tmp_path):
    return Post(keys, tmp_path)


@pytest.fixture
def pixels():
    """Three cells across and two down, the last of each cut short."""
    return ground()
