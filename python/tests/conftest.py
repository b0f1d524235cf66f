import pytest

from harness import Upstream


@pytest.fixture(scope="session")
def provider():
    server = Upstream()
    yield server
    server.close()


@pytest.fixture
def upstream(provider, monkeypatch):
    """The scripted provider, with nothing queued and nothing seen."""
    monkeypatch.setenv("UPSTREAM_KEY", "a-key-for-tests")
    provider.reset()
    return provider
