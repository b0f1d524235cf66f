import os

import pytest

from harness import Gateway, Upstream, passthrough_config

pytest.register_assert_rewrite("hops")

from hops import Hop  # noqa: E402


@pytest.fixture(scope="session")
def command():
    if "GATEWAY" not in os.environ:
        pytest.exit("set GATEWAY to the command that serves, e.g. '/abs/path/switchyard serve'", 2)
    return os.environ["GATEWAY"]


@pytest.fixture(scope="session")
def provider():
    server = Upstream()
    yield server
    server.close()


@pytest.fixture
def upstream(provider):
    """The scripted provider, with nothing queued and nothing seen."""
    provider.reset()
    return provider


@pytest.fixture(scope="session")
def gateway(command, provider):
    """One shared gateway with a passthrough route to each format, and no retries."""
    running = Gateway(command, passthrough_config(provider.url))
    yield running
    running.close()


@pytest.fixture
def start(command):
    """`start(config, args=(), env=None)` gives a gateway of the test's own."""
    started = []

    def _start(config, args=(), env=None):
        started.append(Gateway(command, config, args, env))
        return started[-1]

    yield _start
    for running in started:
        running.close()


@pytest.fixture
def hop(request, gateway, upstream):
    """The pair of formats that the `hops` mark chose."""
    return Hop(gateway, upstream, *request.param)
