"""Fixtures of the routing tests."""

import pytest

from .deployment import Deployment


@pytest.fixture
def deploy(start, upstream):
    return lambda route, args=(), **target_keys: Deployment(start, upstream, route, target_keys, args)
