"""What an earlier gateway stored still opens. A fixture is never edited: a new version gets a new one.

In the state file and on Redis, `ann` was given `resp_1` and `rs_1`, then `resp_2` and `rs_2`, and began `conv_1`.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import pytest

from command import program_path
from harness import RESPONSES, Script, eventually
from postgres import run_sql
from redis_groups import Cluster
from team import budget, key, left, switchyard

FIXTURES = Path(__file__).parent / "fixtures"
KEYS = key("ann", budget(100) + "max_owned_ids = 4") + key("bob")


def check_guards(team, gateway):
    def status(who, **fields):
        return gateway.ask(who, "storing", RESPONSES, store=False, **fields).status_code

    assert left(gateway) == 99.96
    reasoning = [{"type": "reasoning", "id": "rs_2", "summary": []}]
    for fields in [{"conversation": "conv_1"}, {"previous_response_id": "resp_1"}, {"input": reasoning}]:
        assert [status(who, **fields) for who in ("bob", "ann")] == [400, 200], fields
    # The quota goes on where it was, so a new id displaces the oldest.
    team.upstream.play(Script.json({"id": "resp_3", "object": "response", "status": "completed", "output": []}))
    assert gateway.ask("ann", "storing", RESPONSES).status_code == 200
    assert [status("ann", previous_response_id=f"resp_{n}") for n in (1, 2, 3)] == [400, 200, 200]


def this_month(name):
    return re.sub(r"month/\d+-\d+-01", time.strftime("month/%Y-%m-01", time.gmtime()), name)


def test_a_state_file_of_version_1(team):
    path = shutil.copy(FIXTURES / "state-v1.sqlite", team.folder / "ledger-state")
    with closing(sqlite3.connect(path)) as file, file:
        file.create_function("this_month", 1, this_month)
        file.execute("UPDATE entries SET name = this_month(name), expires_ms = ?", [int(time.time() + 3600) * 1000])
    check_guards(team, team.start(KEYS + f'[ledger]\nenabled = false\npath = "{team.folder}/ledger"\n'))


def test_quotas_shares_and_linked_turns_on_redis(team):
    redis, fixture = team.redis(), json.loads((FIXTURES / "store-shares-v1.json").read_text())
    for command, name, *values in fixture["commands"]:
        redis.run(command, this_month(name), *values)
    gateway = team.start(KEYS + redis.table())
    check_guards(team, gateway)
    assert gateway.ask("bob", "weak", RESPONSES, previous_response_id=fixture["response_id"]).status_code == 200
    assert "The first words" in team.last_sent() and "The second words" in team.last_sent()
    sizes = [redis.run("HVALS", f"switchyard:1:shares/sizes/{who}").split() for who in ("ann", "bob")]
    assert all(sizes)
    eventually(lambda: int(redis.run("GET", "switchyard:1:shares/total")) > fixture["total_bytes"])


def test_the_flag_for_items_that_a_quota_displaced(team):
    """`ann` was given `rs_1`, whose entry then went to keep her quota."""
    redis, fixture = team.redis(), json.loads((FIXTURES / "store-unlisted-v1.json").read_text())
    gateway = team.start(KEYS + redis.table())

    def is_passed_on():
        items = [{"type": "reasoning", "id": "rs_1", "summary": []}, {"role": "user", "content": "What was that?"}]
        assert gateway.ask("bob", "storing", RESPONSES, store=False, input=items).status_code == 200
        return "rs_1" in team.last_sent()

    assert is_passed_on()
    for command in fixture["commands"]:
        redis.run(*command)
    assert not is_passed_on()


def test_teams_scores_and_sections_on_a_cluster(team):
    """`cy`'s team was warned and refused, `bob`'s `resp_1` has a million tokens, and `ann`'s scores stopped `main`."""
    fixture = json.loads((FIXTURES / "store-cluster-v1.json").read_text())
    ledger, holdout = team.folder / "ledger", 'holdout = { share = 0.5, max_loss = 0.02, target = "strong" }'
    config = (
        f'[routes.main]\nid = "main"\ntype = "passthrough"\ntarget = "weak"\n{holdout}\n[ledger]\npath = "{ledger}"\n'
    )
    config += "retention_days = 100000\n[teams.search]\n" + budget(0.5) + key("cy", 'team = "search"')
    config += key("ann") + key("bob", budget(150)) + key("root", "admin = true")
    with ExitStack() as stack:
        cluster = Cluster(team.folder, stack)
        for command, name, *values in fixture["commands"]:
            cluster.nodes[0].run("-c", command, this_month(name), *values)
        gateway = team.start(config + cluster.table())

        [search] = gateway.get("root", "/v1/keys").json()["teams"]
        assert (search["spent_usd"], search["locked_out"]) == (0.4, "budget")
        assert gateway.ask("cy", "weak").status_code == 200
        [warned] = [this_month(name) for _, name, *_ in fixture["commands"] if name.endswith("/warned")]
        eventually(lambda: cluster.nodes[0].run("-c", "GET", warned) == "2")
        assert 'name="search"' not in gateway.get("root", "/metrics").text

        assert gateway.ask("ann", "weak", RESPONSES, previous_response_id=fixture["response_id"]).status_code == 200
        assert "The first words" in team.last_sent()
        assert "may cost $100.01" in gateway.ask("bob", "storing", RESPONSES, previous_response_id="resp_1").text

        def scored():
            routes = json.loads(switchyard("quality", "--json", str(ledger)).stdout)["routes"]
            return sum(route[arm]["scored"] for route in routes for arm in ("routed", "holdout"))

        eventually(lambda: scored() == 25)
        for subject in [{"request": fixture["request_id"]}, {"conversation": "kept"}]:
            reply = gateway.http.post("/v1/feedback", json={"score": 1, **subject}, headers=gateway.shown("ann"))
            assert reply.status_code == 200, reply.text
        assert "stopped" in gateway.ask("ann", "main").headers["x-switchyard-reason"]


def test_a_file_of_waiting_calls_of_version_1(team):
    ledger = team.folder / "ledger"
    waiting = Path(shutil.copy(FIXTURES / "waiting-v1.sqlite", f"{ledger}.waiting-00000000000000a1"))
    team.start(f'[ledger]\npath = "{ledger}"\nretention_days = 100000\n')
    eventually(lambda: not waiting.exists())
    [line] = json.loads(switchyard("usage", "--by", "key", "--json", str(ledger)).stdout)["lines"]
    assert (line["key"], line["calls"], line["cost_usd"]) == ("ann", 2, pytest.approx(0.4))


@pytest.mark.parametrize("kind", ["path", "url"])
def test_a_ledger_of_version_4(team, request, kind):
    """`cy` was made by API, and `ann` had asked for an unknown model and given a score."""
    if kind == "path":
        place = shutil.copy(FIXTURES / "ledger-v4.sqlite", team.folder / "ledger")
    else:
        run_sql(place := request.getfixturevalue("database"), (FIXTURES / "ledger-v4-postgres.sql").read_text())
    ledger = f'[ledger]\n{kind} = "{place}"\nretention_days = 100000\n'
    gateway = team.start(key("root", "admin = true") + "[teams.search]\n" + ledger)
    as_cy = {"authorization": "Bearer sk-sy-w4dSiwmqVkKkZ4fT0RxLWhdbVuLBuUC72HXIDlwMb8Q"}
    eventually(lambda: gateway.http.get("/v1/models", headers=as_cy).status_code == 200)
    lines = json.loads(switchyard("usage", "--by", "team,end-user,deployment", "--json", place).stdout)["lines"]
    found = {(line["team"], line["end_user"], line["deployment"]): line["calls"] for line in lines}
    assert found == {("search", "u1", None): 2, (None, None, "east"): 1, (None, None, None): 3}
    [refusal] = gateway.get("root", "/ui/data/refusals?since=0").json()
    assert (refusal["key"], refusal["cause"], refusal["count"]) == ("ann", "unknown_model", 1)
    assert [it["by"] for it in gateway.get("root", "/v1/keys/cy").json()["changes"]] == ["root"]
    assert '"scored": 1' in json.dumps(json.loads(switchyard("quality", "--json", place).stdout))
    gateway.ask("root")
    eventually(lambda: gateway.get("root", "/v1/usage?since=2020-01-01").json()["total"]["calls"] == 7)


def test_ui_shows_the_captures_in_the_folder_that_its_config_names(team):
    shutil.copy(FIXTURES / "ledger-v4.sqlite", team.folder / "ledger")
    [capture] = shutil.copytree(FIXTURES / "captures-v1", team.folder / "kept").iterdir()
    config = team.folder / "ui.toml"
    config.write_text(team.config('[ledger]\npath = "ledger"\n[capture]\npath = "kept"\n'))
    command, home = [program_path(), "ui", "--config", config], {"HOME": str(team.folder)}
    with subprocess.Popen(command, env=home, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = ui.stdout.readline().strip() + "/data/exchanges"
            [exchange] = httpx2.get(url, trust_env=False, timeout=60).json()
        finally:
            ui.terminate()
    assert capture.stem.endswith(f"-{exchange['id']}")
