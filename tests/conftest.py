import os
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("browser", "laptop", "metered", "postgres", "team")

from browser import Page, chromium  # noqa: E402
from harness import wait_if_midnight_is_near  # noqa: E402
from laptop import Laptop  # noqa: E402
from metered import Metered  # noqa: E402
from postgres import Postgres, programs  # noqa: E402
from team import Team  # noqa: E402


@pytest.fixture(autouse=True)
def within_one_day():
    wait_if_midnight_is_near()


@pytest.fixture
def start_metered():
    """`start_metered(more="", env=None, wrapper="")` gives a gateway with `more` at the end of its config."""
    started = []

    def _start(more="", env=None, wrapper=""):
        started.append(Metered(f"{wrapper} {os.environ['GATEWAY']}", more, env))
        return started[-1]

    yield _start
    for running in started:
        running.close()


@pytest.fixture
def metered(start_metered):
    return start_metered()


@pytest.fixture
def laptop(tmp_path):
    with ExitStack() as stack:
        yield Laptop(tmp_path, stack)


@pytest.fixture
def team(tmp_path):
    with ExitStack() as stack:
        yield Team(tmp_path, stack)


@pytest.fixture(params=["memory", "redis"])
def start(request, team):
    """Starts a gateway of the team, with its counters in memory or on Redis."""
    store = team.redis().table() if request.param == "redis" else ""
    return lambda more: team.start(more + store)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture
def page(browser):
    with closing(Page(browser)) as tab:
        yield tab


@pytest.fixture(scope="session")
def common_postgres():
    if not programs():
        pytest.skip("needs Postgres's server")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def database(common_postgres):
    """The URL of an empty database."""
    return common_postgres.create()


@pytest.fixture
def postgres():
    """A server of the test's own, to stop or to change."""
    if not programs():
        pytest.skip("needs Postgres's server")
    with closing(Postgres()) as server:
        yield server
