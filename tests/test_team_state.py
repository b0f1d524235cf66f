"""Two kinds of state: guards last and are never evicted, and each key's memories have a share."""

import csv
import json
import os
import sqlite3
import stat
from contextlib import closing
from unittest.mock import ANY

import pytest

from harness import RESPONSES, Script, eventually
from team import budget, key, switchyard

KEYS = key("ann") + key("bob")
every_store = pytest.mark.parametrize("store", ["file", "redis"])


def kept_in(team, store="file"):
    return team.redis().table() if store == "redis" else f'[ledger]\nenabled = false\npath = "{team.folder}/data/l"\n'


def converse(gateway, who, conversation):
    return gateway.ask(who, "storing", RESPONSES, conversation=conversation).status_code


def number_replies(team):
    """Each reply of the storing provider gets ids of its own, and a reasoning item without a signature."""

    def respond(_):
        n = len(team.upstream.seen)
        output = [{"type": "reasoning", "id": f"rs_{n}", "summary": []}]
        return Script.json({"id": f"resp_{n}", "object": "response", "status": "completed", "output": output})

    team.upstream.responder = respond


def test_owners_and_counters_outlast_a_kill_without_a_ledger(team):
    config = KEYS + key("cy", budget(0.5)) + kept_in(team)
    before = team.start(config)
    assert [before.ask("cy").status_code for _ in range(3)] == [200, 200, 429]
    assert converse(before, "ann", "conv_1") == 200
    link = {"previous_response_id": before.ask("ann", "storing", RESPONSES).json()["id"]}
    before.process.kill()
    after = team.start(config)
    assert [converse(after, who, "conv_1") for who in ("bob", "ann")] == [400, 200]
    assert [after.ask(who, "storing", RESPONSES, **link).status_code for who in ("bob", "ann")] == [400, 200]
    assert after.ask("cy").status_code == 429
    assert stat.S_IMODE((team.folder / "data/l-state").stat().st_mode) == 0o600


def test_gateways_with_one_state_file_agree(team):
    one, other = (team.start(KEYS + kept_in(team)) for _ in range(2))
    assert [converse(one, "ann", "c"), converse(other, "bob", "c"), converse(other, "ann", "c")] == [200, 400, 200]


def test_a_gateway_without_keys_makes_no_state_file(team):
    gateway = team.start(kept_in(team))
    assert converse(gateway, "anyone", "c") == 200
    assert gateway.http.get("/ready").json()["store"] == "up"
    gateway.stop()
    assert not (team.folder / "data").exists()


@pytest.mark.parametrize("fault", ["no folder", "newer"])
def test_a_state_file_that_cannot_be_written_is_left_and_named(team, fault):
    path = team.folder / "data/l-state"
    if fault == "no folder":
        path = team.folder / "data"
        path.write_text("a file")
    else:
        path.parent.mkdir()
        with closing(sqlite3.connect(path)) as file:
            file.executescript(f"PRAGMA application_id = {int.from_bytes(b'SWYS')}; PRAGMA user_version = 2")
    content = path.read_bytes()
    gateway = team.start(KEYS + kept_in(team))
    eventually(lambda: "cannot write the state file" in gateway.log)
    assert [converse(gateway, who, "c") for who in ("ann", "bob")] == [200, 400]
    assert path.read_bytes() == content


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write any file")
def test_a_read_only_state_file_still_says_who_owns_what(team):
    before = team.start(KEYS + kept_in(team))
    assert converse(before, "ann", "c") == 200
    before.stop()
    folder = team.folder / "data"
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o500)
    after = team.start(KEYS + kept_in(team))
    statuses = [converse(after, who, "c") for who in ("bob", "ann")]
    folder.chmod(0o700)
    assert statuses == [400, 200]
    assert "cannot write the state file" in after.log


@every_store
def test_past_its_quota_a_key_begins_no_conversation_and_loses_none(team, store):
    gateway = team.start(key("ann", "max_owned_ids = 2") + key("bob") + kept_in(team, store))
    assert [converse(gateway, "ann", name) for name in "abcab"] == [200, 200, 429, 200, 200]
    assert [converse(gateway, "bob", name) for name in "abc"] == [400, 400, 200]


@every_store
def test_past_its_quota_a_key_loses_its_oldest_ids_and_nobody_gains_them(team, store):
    gateway = team.start(key("ann", "max_owned_ids = 4") + key("bob") + kept_in(team, store))
    number_replies(team)
    bobs, *anns = (gateway.ask(who, "storing", RESPONSES).json() for who in ["bob", "ann", "ann", "ann"])

    def status(who, **fields):
        return gateway.ask(who, "storing", RESPONSES, store=False, **fields).status_code

    assert [status("ann", previous_response_id=reply["id"]) for reply in anns] == [400, 200, 200]
    assert [status("bob", previous_response_id=reply["id"]) for reply in [*anns, bobs]] == [400, 400, 400, 200]
    question = {"role": "user", "content": "What was that?"}
    assert status("bob", input=[*anns[2]["output"], question]) == 400
    assert status("bob", input=[*anns[0]["output"], *bobs["output"], question]) == 200
    assert anns[0]["output"][0]["id"] not in team.last_sent()
    assert bobs["output"][0]["id"] in team.last_sent()
    bare, whole = ({"type": "image_generation_call", "id": f"ig_{it}", "result": it} for it in (None, "aGk="))
    assert status("bob", input=[bare, whole, question]) == 200
    assert team.upstream.seen[-1].body["input"][:-1] == [whole]


def test_one_keys_memories_cannot_fill_redis(team):
    redis = team.redis()
    redis.run("CONFIG", "SET", "maxmemory", "8mb")
    gateway = team.start(key("ann") + key("bob", "requests_per_minute = 1000") + redis.table("timeout_ms = 30000"))

    def turn(who, text="Hello", previous=None):
        link = {"previous_response_id": previous.json()["id"]} if previous else {}
        return gateway.ask(who, "weak", RESPONSES, text, **link)

    bobs, idle, live = turn("bob"), turn("ann"), turn("ann")
    for _ in range(60):
        assert turn("ann", "x" * 200_000).status_code == 200
        live = turn("ann", previous=live)
        assert live.status_code == 200
    assert [turn("bob", previous=bobs).status_code, turn("ann", previous=idle).status_code] == [200, 400]
    assert gateway.http.get("/ready").json()["store"] == "up"
    assert 1 <= eventually(lambda: gateway.log.count("were evicted")) < 10


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru", "volatile-ttl"])
def test_a_policy_that_can_evict_guards_is_warned_of(team, policy):
    redis = team.redis()
    redis.run("CONFIG", "SET", "maxmemory-policy", policy)
    config = team.folder / "routes.toml"
    config.write_text('schema_version = 1\nroutes.a = { id = "a", type = "noop" }\n' + KEYS + redis.table())
    checked = switchyard("check", "--online", str(config))
    assert (checked.returncode, "maxmemory-policy" in checked.stdout) == (0, policy != "noeviction")
    if policy != "noeviction":
        gateway = team.start(KEYS + redis.table())
        eventually(lambda: policy in gateway.log)


def test_calls_that_wait_for_a_locked_ledger_are_taken_in_once_by_the_next_start(team):
    path = team.folder / "ledger.sqlite"
    config = key("ann", budget(0.5)) + f'[ledger]\npath = "{path}"\n'
    before = team.start(config)
    with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        assert [before.ask("ann").status_code for _ in range(2)] == [200, 200]
        before.stop()
        assert "2 calls could not be written" in before.log
        [waiting] = team.folder.glob("*.waiting-*")
        content = waiting.read_bytes()
        for state in team.folder.glob("*-state*"):
            state.unlink()
        after = team.start(config)
        assert after.ask("ann").status_code == 429
    eventually(lambda: not waiting.exists())
    # As if the gateway had been killed before it removed the file.
    waiting.write_bytes(content)
    team.start(config)
    eventually(lambda: not waiting.exists())
    total = json.loads(switchyard("usage", "--json", *map(str, team.folder.glob("ledger*"))).stdout)["total"]
    assert (total["calls"], total["cost_usd"]) == (2, pytest.approx(0.4))


def test_a_conversation_is_a_key_and_an_id(team):
    path = str(team.folder / "ledger.sqlite")
    config = KEYS + key("root", "admin = true") + f'[ledger]\npath = "{path}"\n'
    gateway = team.start(config, args=("--routing-log-file", str(team.folder / "routing.jsonl")))
    for who in ("ann", "ann", "bob"):
        gateway.ask(who, headers={"x-switchyard-session-id": "same"})

    def usage(by, form="--json"):
        return switchyard("usage", "--by", by, form, path).stdout

    def read(address):
        return gateway.get("root", address).json()

    eventually(lambda: json.loads(usage("key"))["total"]["calls"] == 3)
    by_key = json.loads(usage("key"))["lines"]
    expected = [{"conversation": "same", "start": ANY, "project": None, **line} for line in by_key]
    assert json.loads(usage("conversation"))["lines"] == expected
    rows = csv.DictReader(usage("conversation", "--csv").splitlines())
    assert [(row["key"], row["calls"]) for row in rows] == [("ann", "2"), ("bob", "1")]
    listed = read("/ui/data/conversations?since=0&limit=9")["rows"]
    assert sorted((row["key"], row["calls"]) for row in listed) == [("ann", 2), ("bob", 1)]
    for query, keys in [("&key=ann", ["ann", "ann"]), ("&key=bob", ["bob"]), ("", ["bob"])]:
        timeline = read(f"/ui/data/conversation?id=same{query}")
        assert ([call["key"] for call in timeline["calls"]], timeline["total"]["calls"]) == (keys, len(keys))
        assert read(f"/v1/routing/session-stats?session_id=same{query}")["total_calls"] == len(keys)
