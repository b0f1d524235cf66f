"""Two replicas and one Redis, also while Redis fails."""

import json
import signal
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import CHAT, RESPONSES, Pause, Script, Turn, answer, ask, events, eventually, sse
from team import at_once, budget, key, left, switchyard, tool_turns
from test_routing.conversations import CRASH, EASY, EDIT, TASK, conversation
from test_routing.routes import CAPABILITY, PAIR, stage

SESSION = {"x-switchyard-session-id": "one"}
ENTRIES = Path(__file__).parent / "fixtures" / "store-v1.json"

# Each kind of route with a memory: its table, the steps that leave one, and the models that a plain request then calls.
REMEMBERING = {
    "affinity": (CAPABILITY + 'classify_trigger = "new_session"', [TASK], ["weak"]),
    "hold": (stage(), [TASK, CRASH], ["strong"]),
    "handoff": (f'type = "plan_execute"\n{PAIR}', [TASK, EDIT], ["weak"]),
    "reviews": ('type = "advisor"\nexecutor_target = "weak"\nadvisor_target = "judge"', [TASK], ["weak"]),
}
ROUTES = "".join(f'[routes.{name}]\nid = "{name}"\n{table}\n' for name, (table, *_) in REMEMBERING.items())
STATEFUL = ROUTES + key("ann", budget(100)) + key("bob", "requests_per_minute = 5") + key("cy")


def replicas(team, config):
    return [team.start(config) for _ in range(2)]


def models_called(team, replica, who="ann", route="escalating", steps=(TASK,)):
    team.upstream.seen.clear()
    messages = conversation(CHAT, steps)["messages"]
    assert replica.ask(who, route, headers=SESSION, messages=messages).status_code == 200
    return [seen.body["model"] for seen in team.upstream.seen]


def test_forty_requests_at_once_get_exactly_ten_answers(team):
    pair = replicas(team, key("ann", "requests_per_minute = 10") + team.redis().table())
    assert Counter(at_once(40, lambda n: pair[n % 2].ask("ann").status_code)) == {200: 10, 429: 30}
    assert len(team.upstream.seen) == 10


@pytest.mark.parametrize(("max_tokens", "most"), [(200, 2.0), (100, 4.0)], ids=["estimate-holds", "estimate-is-half"])
def test_a_budget_is_overrun_by_no_more_than_the_estimates_error(team, max_tokens, most):
    pair = replicas(team, key("ann", budget(2)) + team.redis().table())

    def until_spent(n):
        return pair[n % 2].ask("ann", max_tokens=max_tokens).headers.get("x-should-retry") == "false"

    eventually(lambda: all(at_once(40, until_spent)))
    assert 1.8 <= round(0.2 * len(team.upstream.seen), 2) <= most


def test_a_lease_lasts_as_long_as_its_call_and_ends_with_its_replica(team):
    first, second = replicas(team, key("ann", budget(0.15)) + team.redis().table())
    team.upstream.play(Script.stream([*sse(CHAT, events(CHAT, Turn(text="Hello")))[:2], Pause(600)]))
    with closing(first.open(CHAT, ask(CHAT, CHAT, model="strong", max_tokens=100, stream=True), first.shown("ann"))):
        # A lease that nobody renews ends within 8 s.
        time.sleep(9)
        eventually(lambda: "still open" in second.ask("ann").text)
        assert len(team.upstream.seen) == 1
        first.process.kill()
        eventually(lambda: second.ask("ann").status_code == 200)


def test_requests_that_a_stalled_redis_refused_hold_nothing_for_long(team):
    redis = team.redis()
    replica = team.start(key("ann", budget(1)) + redis.table("timeout_ms = 500"))
    eventually(lambda: replica.ask("ann", "weak", max_tokens=1).status_code == 200)
    redis.process.send_signal(signal.SIGSTOP)
    assert set(at_once(20, lambda _: replica.ask("ann", max_tokens=900).status_code)) == {503}
    redis.process.send_signal(signal.SIGCONT)
    eventually(lambda: replica.ask("ann", max_tokens=900).status_code == 200)


def test_estimates_that_a_released_gateway_left_do_not_count_as_spent(team):
    redis = team.redis()
    for counter, nanos in [("committed", "990000000"), ("settled", "250000000")]:
        redis.run("SET", f"switchyard:1:3:ann/=budget/month/{this_month()}/{counter}", nanos)
    replica = team.start(key("ann", budget(1)) + redis.table())
    assert left(replica) == 0.75
    assert replica.ask("ann").status_code == 200


def make_state(team, replica):
    """Returns the id of a response that the gateway keeps."""
    assert models_called(team, replica) == ["weak", "judge", "strong"]
    verdicts = {"affinity": [json.dumps(EASY)], "reviews": ["A draft.", "APPROVE"]}
    for route, (_, steps, _) in REMEMBERING.items():
        team.upstream.play(*(answer(CHAT, Turn(text=text)) for text in verdicts.get(route, [])))
        models_called(team, replica, route=route, steps=steps)
    tool_turns(replica, "ann", continued=False)
    team.upstream.play(answer(RESPONSES, Turn(text="Hi", reasoning="Hm")))
    assert replica.ask("ann", "storing", RESPONSES, conversation="conv_1").json()["id"] == "resp_1"
    return replica.ask("ann", "weak", RESPONSES, "The first words").json()["id"]


def check_state(team, replica, kept_id):
    assert models_called(team, replica) == ["strong"]
    for route, (_, _, remembered) in REMEMBERING.items():
        assert models_called(team, replica, route=route) == remembered, route
        assert models_called(team, replica, "cy", route) != remembered, route
    tool_turns(replica, "ann", continued=True)
    assert Turn.signature in team.last_sent()
    assert replica.ask("bob", "storing", RESPONSES, conversation="conv_1").status_code == 400
    assert replica.ask("cy", "storing", RESPONSES, input=[{"type": "reasoning", "id": "rs_1"}]).status_code == 400
    assert replica.ask("ann", "storing", RESPONSES, previous_response_id="resp_1").status_code == 200
    assert replica.ask("ann", "weak", RESPONSES, previous_response_id=kept_id).status_code == 200
    assert "The first words" in team.last_sent()


def test_what_one_replica_remembers_holds_on_the_other(team):
    first, second = replicas(team, STATEFUL + team.redis().table())
    check_state(team, second, make_state(team, first))


def test_usage_is_totalled_from_a_copy_of_each_replicas_ledger(team):
    config, copies = key("ann") + key("bob") + team.redis().table(), []
    for n, callers in enumerate([["ann", "bob"], ["ann"]]):
        replica = team.start(config, env={"XDG_DATA_HOME": str(team.folder / str(n))})
        assert {replica.ask(who).status_code for who in callers} == {200}
        copies.append(team.folder / f"replica-{n}.sqlite")
        ledger = team.folder / str(n) / "switchyard" / "ledger.sqlite"
        with closing(sqlite3.connect(ledger)) as live, closing(sqlite3.connect(copies[-1])) as copy:
            eventually(lambda calls=callers: len(live.execute("SELECT id FROM calls").fetchall()) == len(calls))
            live.backup(copy)
    report = json.loads(switchyard("usage", "--by", "key", "--json", *copies).stdout)
    assert {line["key"]: line["cost_usd"] for line in report["lines"]} == {"ann": 0.4, "bob": 0.2}


def test_entries_of_version_1_are_still_read(team):
    redis, fixture = team.redis(), json.loads(ENTRIES.read_text())
    replica = team.start(STATEFUL + redis.table())
    for name, value in fixture["entries"].items():
        redis.run("SET", name.replace("THIS-MONTH", this_month()), value, "EX", "600")
    assert f"has ${fixture['left']} left" in replica.ask("ann", text="word " * 100_000).text
    check_state(team, replica, fixture["response_id"])
    assert [replica.ask("bob").status_code for _ in range(4)] == [200, 200, 200, 429]


def this_month():
    return time.strftime("%Y-%m-01", time.gmtime())


@pytest.mark.parametrize(("mode", "limited"), [("closed", 503), ("open", 200)])
def test_redis_is_killed_and_restarted_under_load(team, mode, limited):
    redis = team.redis()
    keys = (
        key("ann", budget(10_000) + "requests_per_minute = 1000000") + key("bob") + key("cy", "requests_per_minute = 1")
    )
    pair = replicas(team, keys + redis.table(f'limits_when_down = "{mode}"\ntimeout_ms = 30000'))
    seen, done = [], threading.Event()

    def load(replica, who):
        while not done.is_set():
            seen.append((who, replica.ask(who, "escalating", headers={"x-switchyard-session-id": "load"}).status_code))

    def after_some_load(state):
        eventually(lambda: all(replica.http.get("/ready").json()["store"] == state for replica in pair))
        mark = len(seen)
        eventually(lambda: len(seen) > mark + 20)
        return {replica.ask("ann").status_code for replica in pair}

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, replica, who) for replica in pair for who in ("ann", "bob")]
        try:
            assert after_some_load("up") == {200}
            redis.kill()
            assert after_some_load("down") == {limited}
            assert [pair[0].http.get("/ready").status_code, pair[0].ask("eve").status_code] == [200, 401]
            redis.start()
            assert after_some_load("up") == {200}
        finally:
            done.set()
        [running.result() for running in loads]
    assert set(seen) == {("bob", 200), ("ann", 200), ("ann", limited)}
    assert [replica.ask("cy").status_code for replica in pair] == [200, 429]
    assert [models_called(team, replica) for replica in pair] == [["weak", "judge", "strong"], ["strong"]]
    for replica in pair:
        replica.stop()
        assert (replica.log.count("the store is down"), replica.log.count("the store is back")) == (1, 1)


def test_without_redis_routing_forgets_and_spending_is_made_up_for(team):
    redis = team.redis()
    replica = team.start(key("ann", budget(10)) + redis.table('limits_when_down = "open"\ntimeout_ms = 30000'))
    assert [models_called(team, replica) for _ in range(2)] == [["weak", "judge", "strong"], ["strong"]]
    eventually(lambda: "has $9.5600 left" in replica.ask("ann", text="word " * 100_000).text)
    redis.kill()
    assert models_called(team, replica) == ["weak", "judge", "strong"]
    assert replica.ask("ann", "storing", RESPONSES, previous_response_id="resp_1").status_code == 503
    redis.start()
    eventually(lambda: replica.http.get("/ready").json()["store"] == "up")
    eventually(lambda: "has $9.3200 left" in replica.ask("ann", text="word " * 100_000).text)


def test_a_redis_that_refuses_writes_is_reported(team):
    redis = team.redis()
    replica = team.start(key("ann", "requests_per_minute = 10") + redis.table())
    redis.run("CONFIG", "SET", "maxmemory", "1")
    assert replica.ask("ann").status_code == 503
    eventually(lambda: "the store refused a command" in replica.log and "maxmemory" in replica.log)


@pytest.mark.parametrize(
    "fault, mend",
    [
        (("CONFIG", "SET", "maxmemory", "1"), ("CONFIG", "SET", "maxmemory", "0")),
        (("CONFIG", "SET", "min-replicas-to-write", "1"), ("CONFIG", "SET", "min-replicas-to-write", "0")),
        (("REPLICAOF", "127.0.0.1", "0"), ("REPLICAOF", "NO", "ONE")),
    ],
    ids=["out-of-memory", "no-replicas", "read-only"],
)
def test_a_redis_that_takes_no_writes_counts_as_down(team, fault, mend):
    redis = team.redis()
    replica = team.start(key("ann", "requests_per_minute = 10") + key("root", "admin = true") + redis.table())

    def state():
        is_up = "switchyard_store_up 1\n" in replica.get("root", "/metrics").text
        return replica.http.get("/ready").json()["store"], is_up, replica.ask("ann").status_code

    redis.run(*fault)
    assert state() == ("down", False, 503)
    eventually(lambda: "the store refused a command" in replica.log)
    redis.run(*mend)
    assert state() == ("up", True, 200)


def test_a_replica_starts_without_redis_and_outlasts_one_that_hangs(team):
    redis = team.redis()
    redis.process.send_signal(signal.SIGSTOP)
    replica = team.start(key("ann", "requests_per_minute = 1000") + key("bob") + redis.table("timeout_ms = 500"))
    for _ in range(2):
        assert replica.ask("ann").status_code == 503
        assert models_called(team, replica, "bob") == ["weak", "judge", "strong"]
        redis.process.send_signal(signal.SIGCONT)
        eventually(lambda: replica.ask("ann").status_code == 200)
        redis.process.send_signal(signal.SIGSTOP)
