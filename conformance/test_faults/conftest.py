"""Fixtures of the fault tests."""

import socket
from collections.abc import Iterator

import pytest


@pytest.fixture
def dead_url() -> Iterator[str]:
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
