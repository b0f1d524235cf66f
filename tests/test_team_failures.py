"""Replicas on a Redis Cluster or behind Sentinel, with one ledger in Postgres, while each part is killed in turn."""

import json
import threading
from collections import Counter
from contextlib import ExitStack, suppress

import httpx2
import pytest
from pytest import approx

from harness import eventually
from postgres import query
from redis_groups import Cluster, Sentinels
from team import at_once, budget, key, left, switchyard
from test_team_replicas import STATEFUL, check_state, make_state

every_group = pytest.mark.parametrize("kind", [Cluster, Sentinels])
BUDGET, CALL = 3, 0.02
# A kill comes with this call of a burst.
KILLING_CALL = 4


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@every_group
def test_replicas_share_their_state_over_tls_and_report_a_node_that_takes_no_writes(team, stack, kind):
    redis = kind(team.folder, stack, has_tls=True)
    first, second = (team.start(STATEFUL + redis.table()) for _ in range(2))
    eventually(lambda: all(replica.http.get("/ready").json()["store"] == "up" for replica in (first, second)))
    check_state(team, second, make_state(team, first))
    assert all("keys=" in node.run("INFO", "keyspace") for node in redis.primaries())
    node = redis.primaries()[-1]
    for setting, value, fault in [("maxmemory", "1", "full"), ("min-replicas-to-write", "9", "read_only")]:
        node.run("CONFIG", "SET", setting, value)
        assert first.http.get("/ready").json() == {"status": "ready", "store": "down", "store_fault": fault}
        node.run("CONFIG", "SET", setting, "0")
        assert first.http.get("/ready").json() == {"status": "ready", "store": "up"}
    assert "of-redis" not in first.log


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("redis+sentinel://:hidden@a,b", "the primary's name"),
        ("redis+sentinel://a/main?password=hidden", "`sentinel_password`"),
        ("redis+cluster://:hidden@a,b/3", "ends after its hosts"),
        ("redis+cluster://:hidden@a:port", "redis+cluster://HOSTS"),
    ],
)
def test_a_mistake_in_the_url_is_named(team, url, words):
    complaint = team.complaint(f"[store]\nurl = '{url}'\n")
    assert words in complaint and "hidden" not in complaint


@every_group
def test_the_bill_and_the_budget_hold_while_each_part_is_killed(team, stack, postgres, kind):
    redis = kind(team.folder, stack)
    keys = "".join(key(name, 'team = "search"') for name in ("ann", "bob", "cy"))
    config = f"{keys}[teams.search]\n{budget(BUDGET)}{redis.table()}[ledger]\nurl = '{postgres.url()}'\n"
    replicas = dict(zip("abc", at_once(3, lambda _: team.start(config)), strict=True))

    def ask(name, who):
        """Its prompt is as long as the provider will say, so that the estimate holds."""
        return replicas[name].ask(who, "weak", text=name * 400, headers={"x-switchyard-project": name})

    def burst(kill=lambda: None):
        """Three callers send six requests each, spread over the replicas."""
        turn, calls = threading.Lock(), []

        def respond(seen):
            with turn:
                calls.append(seen)
                if len(calls) == KILLING_CALL:
                    kill()
            return team.respond(seen)

        def caller(n):
            for name in (list(replicas) * 3)[n : n + 6]:
                with suppress(httpx2.TransportError):
                    assert ask(name, ("ann", "bob", "cy")[n]).status_code in (200, 503)

        team.upstream.responder = respond
        at_once(3, caller)
        team.upstream.responder = team.respond
        assert len(calls) >= KILLING_CALL

    def served():
        return Counter(seen.body["messages"][0]["content"][0] for seen in team.upstream.seen)

    def billed():
        return Counter(row["project"] for row in query(postgres.url(), "SELECT project FROM calls"))

    def all_are_up():
        return all(replica.http.get("/ready").json()["store"] == "up" for replica in replicas.values())

    eventually(all_are_up)
    burst()
    eventually(lambda: billed() == served() and left(replicas["a"]) == approx(BUDGET - CALL * served().total()))
    written = billed()["c"]
    burst(replicas["c"].process.kill)
    replicas["d"] = team.start(config)
    del replicas["c"]

    before = served().total()
    burst(postgres.kill)
    assert served().total() == before + 18
    postgres.start()

    burst(redis.victim().kill)
    redis.recover()
    eventually(all_are_up)

    def is_spent(n):
        return ask(list(replicas)[n], "ann").headers.get("x-should-retry") == "false"

    eventually(lambda: all(at_once(3, is_spent)))
    for replica in replicas.values():
        replica.stop()

    # Only the killed replica loses calls, and only those that it had not written yet.
    assert written <= billed()["c"] <= served()["c"]
    assert [billed()[name] for name in replicas] == [served()[name] for name in replicas]
    [line] = json.loads(switchyard("usage", "--by", "team", "--json", postgres.url()).stdout)["lines"]
    assert (line["team"], line["cost_usd"]) == ("search", approx(CALL * billed().total()))
    # The budget may forget what the replica and the Redis took with them: the calls of a burst up to its kill.
    assert BUDGET * 0.8 <= CALL * served().total() <= BUDGET + 2 * (KILLING_CALL + 2) * CALL
