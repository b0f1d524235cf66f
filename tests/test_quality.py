"""Feedback, signs, the holdout with its stop, and `switchyard quality`."""

import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from command import program_path
from harness import RESPONSES, Script, eventually
from pages import blocks
from team import SELECTED, Replica, budget, every_format, key

ROOT = Path(__file__).parents[1]
REQUEST_ID, REASON = "x-switchyard-request-id", "x-switchyard-reason"
KEYS = key("ann") + key("bob")


def route(holdout="share = 0.3, max_loss = 0.02", more=""):
    """Routing always picks `weak`."""
    table = 'id = "main"\ntype = "passthrough"\ntarget = "weak"'
    return f'[routes.main]\n{table}\nholdout = {{ {holdout}, target = "strong" }}\n{more}\n'


def start(team, config=None, ledger="ledger", more="", keys=KEYS):
    gateway = team.start(f"{config or route()}{keys}[ledger]\npath = '{team.folder / ledger}'\n{more}\n")
    gateway.ledger = team.folder / ledger
    return gateway


def run(*words, cwd=None):
    program = program_path()
    return subprocess.run([program, *map(str, words)], capture_output=True, text=True, env={}, cwd=cwd)


def report(*gateways, route="main"):
    done = run("quality", "--json", *(gateway.ledger for gateway in gateways))
    assert done.returncode == 0, done.stderr
    return next((it for it in json.loads(done.stdout)["routes"] if it["route"] == route), None)


def counts(found, name="conversations"):
    return found["routed"][name], found["holdout"][name]


def ask(gateway, conversation, who="ann", model="main", headers=None, **fields):
    headers = ({"x-switchyard-session-id": conversation} if conversation else {}) | (headers or {})
    reply = gateway.ask(who, model, headers=headers, **fields)
    assert reply.status_code == 200, reply.text
    return reply


def score(gateway, value, who="ann", **subject):
    return gateway.http.post("/v1/feedback", json={"score": value, **subject}, headers=gateway.shown(who))


def rows(gateway, sql):
    with closing(sqlite3.connect(gateway.ledger, timeout=20)) as connection, connection:
        return connection.execute(sql).fetchall()


def until_stopped(asked, scored=None, name="c"):
    """Only `strong` gets the work done. Returns the model of each conversation before the stop."""
    models = {}
    for number in range(1000):
        reply = ask(asked, f"{name}{number}")
        if "stopped" in reply.headers[REASON]:
            return models
        models[f"{name}{number}"] = model = reply.headers[SELECTED]
        assert score(scored or asked, int(model == "strong"), conversation=f"{name}{number}").status_code == 200
    raise AssertionError("the stop never came")


@every_format
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_can_be_scored_by_its_id_as_soon_as_it_ends(team, fmt, stream):
    gateway = start(team)
    for number in range(3):
        request = ask(gateway, None, model="weak", fmt=fmt, stream=stream).headers[REQUEST_ID]
        assert score(gateway, number / 4, request=request).json() == {"request": request, "score": number / 4}
    routed = {"conversations": 3, "scored": 3, "mean_score": 0.25, "mean_cost_usd": approx(0.02)}
    assert report(gateway, route="weak")["routed"] == routed


def test_an_error_has_an_id_that_can_be_scored(team):
    gateway = start(team)
    team.upstream.responder = lambda _: Script.json({"error": {"message": "no"}}, status=400)
    assert score(gateway, 0, request=gateway.ask("ann", "weak").headers[REQUEST_ID]).status_code == 200


def test_a_later_score_replaces_an_earlier_one(team):
    gateway = start(team, route("share = 0"))
    first, second = (ask(gateway, "one").headers[REQUEST_ID] for _ in range(2))
    subjects = [{"conversation": "one"}, {"request": second}, {"request": int(first)}, {"conversation": " one "}]
    for value, subject in zip([1, 0, 0.5, 0.25], subjects, strict=True):
        assert score(gateway, value, **subject).status_code == 200
        routed = {"conversations": 1, "scored": 1, "mean_score": value, "mean_cost_usd": approx(0.04)}
        assert report(gateway)["routed"] == routed
        assert rows(gateway, "SELECT scored, score FROM score_totals") == [(1, value)]


def test_a_key_scores_only_its_own(team):
    gateway = start(team, route("share = 0"), keys=KEYS + key("root", "admin = true"))
    request = ask(gateway, "one").headers[REQUEST_ID]
    unknown = score(gateway, 0, "bob", conversation="never")
    assert (unknown.status_code, unknown.json()["error"]["code"]) == (404, "conversation_not_found")
    assert score(gateway, 0, "bob", conversation="one").json() == unknown.json()
    assert score(gateway, 0, "root", request=request).status_code == 404
    assert score(gateway, 0, "stranger", conversation="one").status_code == 401
    ask(gateway, "one", "bob")
    assert score(gateway, 1, "ann", conversation="one").status_code == 200
    assert score(gateway, 0, "bob", conversation="one").status_code == 200
    routed = report(gateway)["routed"]
    assert (routed["conversations"], routed["scored"], routed["mean_score"]) == (2, 2, 0.5)


def test_bad_feedback_is_refused_and_changes_nothing(team):
    gateway = start(team)
    ask(gateway, "one")
    for body, status, words in [
        ('{"conversation": "one", "score": 1.5}', 400, "from 0 to 1"),
        ('{"conversation": "one", "score": -0.1}', 400, "from 0 to 1"),
        ('{"conversation": "one", "score": "1"}', 400, "from 0 to 1"),
        ('{"conversation": "one", "score": NaN}', 400, "from 0 to 1"),
        ('{"conversation": "one"}', 400, "missing field `score`"),
        ('{"session": "one", "score": 1}', 400, "unknown field `session`"),
        ('["one", null, 1]', 400, "one object"),
        ('{"score": 1}', 400, "either"),
        ('{"conversation": "one", "request": "1", "score": 1}', 400, "either"),
        ('{"request": "chatcmpl-1", "score": 1}', 404, REQUEST_ID),
        (json.dumps({"conversation": "o" * 70_000, "score": 1}), 413, "at most"),
        ("", 400, "must hold"),
    ]:
        headers = gateway.shown("ann") | {"content-type": "application/json"}
        reply = gateway.http.post("/v1/feedback", content=body, headers=headers)
        assert reply.status_code == status and words in reply.json()["error"]["message"], body[:80]
    assert gateway.get("ann", "/v1/feedback").status_code == 405
    assert rows(gateway, "SELECT * FROM scores") == []


def test_without_a_ledger_the_log_and_the_reply_say_so(team):
    gateway = start(team, more="enabled = false")
    assert REQUEST_ID not in ask(gateway, "one").headers
    assert "keeps no ledger" in score(gateway, 1, conversation="one").text
    eventually(lambda: "measures nothing" in gateway.log)


def test_a_score_waits_for_a_locked_ledger_and_outlasts_a_stop(team):
    gateway = start(team, route("share = 0"))
    ask(gateway, "first")
    eventually(lambda: rows(gateway, "SELECT * FROM calls"))
    with closing(sqlite3.connect(gateway.ledger, timeout=20)) as other:
        other.execute("BEGIN IMMEDIATE")
        ask(gateway, "one")
        assert score(gateway, 1, conversation="one").status_code == 200
        gateway.stop()
    gateway = start(team, route("share = 0"))
    eventually(lambda: counts(report(gateway), "scored") == (1, 0))


@pytest.mark.parametrize("shared", ["redis", "file"])
@pytest.mark.parametrize("keys", [KEYS, ""])
def test_another_gateway_takes_the_score_at_once(team, shared, keys):
    store = team.redis().table() if shared == "redis" else ""
    a, b = (start(team, route("share = 0") + store, name if store else "a", keys=keys) for name in "ab")
    ask(a, "one")
    assert score(b, 1, conversation="one").status_code == 200
    request = ask(a, "two").headers[REQUEST_ID]
    assert score(b, 1, request=request).status_code == 200
    assert score(a, 0, conversation="two").status_code == 200
    if keys:
        assert score(b, 0, "bob", request=request).status_code == 404
    ask(b, "one")
    expected = {"conversations": 2, "scored": 2, "mean_score": 0.5, "mean_cost_usd": approx(0.03)}
    eventually(lambda: report(a, b)["routed"] == expected)
    for gateway in (a, b):
        eventually(lambda gateway=gateway: rows(gateway, "SELECT scored, score FROM score_totals") == [(2, 1)])


def test_the_command_scores_the_latest_conversation_in_its_folder(team):
    gateway = start(team, route("share = 0"))
    here, there = team.folder / "here", team.folder / "there"
    for folder in (here / "below", there):
        folder.mkdir(parents=True)
    for conversation, folder in [("old", here), ("new", here), (None, there)]:
        ask(gateway, conversation, headers={"x-switchyard-project": str(folder)})
    assert run("feedback", "good", gateway.ledger, cwd=here).stdout == "Scored conversation new as good.\n"
    assert run("feedback", "BAD", gateway.ledger, cwd=here / "below").returncode == 0
    assert run("feedback", "good", gateway.ledger, cwd=there).stdout.startswith("Scored request ")
    assert rows(gateway, "SELECT key, conversation, score FROM scores") == [("ann", "new", 0), ("ann", None, 1)]
    assert "--conversation" in run("feedback", "good", gateway.ledger, cwd=team.folder).stderr
    assert "no conversation `nil`" in run("feedback", "good", gateway.ledger, "--conversation", "nil").stderr
    gateway.stop()
    assert run("feedback", "good", gateway.ledger, "--conversation", "old").returncode == 0
    assert counts(report(gateway), "scored") == (3, 0)


def test_a_released_ledger_is_read_as_it_is_and_can_be_scored(tmp_path):
    released = ROOT / "tests/fixtures/ledger-v1.sqlite"
    path = Path(shutil.copy(released, tmp_path))
    usage = run("usage", path, "--by", "conversation", "--json").stdout
    assert json.loads(run("quality", path, "--json").stdout) == {"routes": []}
    assert path.read_bytes() == released.read_bytes()
    assert run("feedback", "good", path, "--conversation", "a").returncode == 0
    assert {it["routed"]["mean_score"] for it in json.loads(run("quality", path, "--json").stdout)["routes"]} == {1}
    assert run("usage", path, "--by", "conversation", "--json").stdout == usage


def test_old_scores_leave_the_sums_with_their_calls(team):
    gateway = start(team, route("share = 0"))
    for conversation, value in [("old", 1), ("new", 0.25)]:
        request = ask(gateway, conversation).headers[REQUEST_ID]
        score(gateway, 0, request=request)
        score(gateway, value, conversation=conversation)
    gateway.stop()
    rows(gateway, "UPDATE scores SET time_us = 1 WHERE conversation = 'old'")
    gateway = start(team, route("share = 0"))
    eventually(lambda: rows(gateway, "SELECT scored, score FROM score_totals") == [(1, 0.25)])


def test_a_conversation_stays_in_its_arm_on_every_gateway(team):
    a, b = start(team), start(team, ledger="other")
    models = [ask(a, f"c{number}").headers[SELECTED] for number in range(200)]
    assert [ask(b, f"c{number}", "bob").headers[SELECTED] for number in range(40)] == models[:40]
    held = models.count("strong")
    assert 40 <= held <= 80
    assert "holdout" in ask(a, f"c{models.index('strong')}").headers[REASON]
    for number, model in enumerate(models[:100]):
        score(a, 1 if model == "strong" else 0.75, conversation=f"c{number}")
    found, scored = report(a), models[:100].count("strong")
    assert found == {
        "route": "main",
        "routed": {
            "conversations": 200 - held,
            "scored": 100 - scored,
            "mean_score": 0.75,
            "mean_cost_usd": approx(0.02),
        },
        "holdout": {
            "conversations": held,
            "scored": scored,
            "mean_score": 1,
            "mean_cost_usd": approx(0.2 + 0.2 / held),
        },
        "loss": {"estimate": 0.25, "low": found["loss"]["low"], "high": found["loss"]["high"]},
        "stopped": False,
    }
    assert found["loss"]["low"] < 0.02 < 0.25 < found["loss"]["high"]
    text = run("quality", a.ledger).stdout
    assert re.search(r"about \d+ more conversations", text) and "Warning" not in text
    assert counts(json.loads(run("quality", a.ledger, "--until", "2001-01-01", "--json").stdout)["routes"][0]) == (0, 0)


def test_the_report_warns_if_one_arm_is_scored_less(team):
    gateway = start(team)
    for number in range(80):
        if ask(gateway, f"c{number}").headers[SELECTED] == "strong" or number % 4 == 0:
            score(gateway, 1, conversation=f"c{number}")
    assert "different rates" in run("quality", gateway.ledger).stdout
    assert "different rates" in run("quality", gateway.ledger, "--json").stderr


@pytest.mark.parametrize(
    "table",
    [
        'type = "auto"\ncapable_target = "strong"\nefficient_target = "weak"',
        'type = "advisor"\nexecutor_target = "weak"\nadvisor_target = "strong"',
        'type = "llm_classifier"\nmode = "escalation"\nclassifier_target = "judge"\n'
        'strong_target = "strong"\nweak_target = "weak"\nescalation = { confirmations = 1 }',
        'type = "passthrough"\ntarget = "strong"\nsubagents = { type = "passthrough", target = "weak" }\n'
        'when = [{ user_says = "Hello", target = "weak" }]',
    ],
)
def test_the_holdout_gets_the_capable_target_alone(team, table):
    gateway = start(team, f'[routes.main]\nid = "main"\n{table}\nholdout = {{ share = 1 }}\n')
    ask(gateway, "one")
    ask(gateway, "one", headers={"x-switchyard-is-subagent": "true"})
    assert [seen.body["model"] for seen in team.upstream.seen] == ["strong"] * 2


def test_a_condition_on_a_header_holds_in_the_holdout_too(team):
    gateway = start(team, route("share = 1", 'when = [{ header = "x-private", target = "judge" }]'))
    assert ask(gateway, "one", headers={"x-private": "1"}).headers[SELECTED] == "judge"
    assert ask(gateway, "one").headers[SELECTED] == "strong"


def test_a_conversation_that_a_low_budget_moves_is_in_neither_arm(team):
    gateway = start(
        team, route("share = 1", 'low_budget = { below = 0.5, target = "weak" }'), keys=key("ann", budget(1))
    )
    models = [ask(gateway, f"c{number}").headers[SELECTED] for number in range(6)]
    score(gateway, 1, conversation="c5")
    assert models[0] == "strong" and models[-1] == "weak"
    assert counts(report(gateway)) == (0, models.count("strong")) and counts(report(gateway), "scored") == (0, 0)


@pytest.mark.parametrize(
    ("holdout", "words"),
    [
        ("share = 20", "`share` must be from 0 to 1"),
        ("share = nan", "`share` must be from 0 to 1"),
        ("share = 0.2, max_loss = 2", "`max_loss` must be from 0 to 1"),
        ("share = 0.2, target = 'strnog'", "`strong`"),
        ("share = 0.2, maxloss = 0.1", "max_loss"),
        ("share = 0.2", "no capable target"),
    ],
)
def test_a_mistake_in_a_holdout_is_named(team, holdout, words):
    table = f'[routes.main]\nid = "main"\ntype = "random"\ntargets = ["weak", "strong"]\nholdout = {{ {holdout} }}'
    (team.folder / "a.toml").write_text(team.config(table))
    done = run("check", team.folder / "a.toml")
    assert done.returncode == 1 and words in done.stderr


def test_the_stop_lasts_until_a_reset(team):
    gateway = start(team)
    models = until_stopped(gateway)
    before = report(gateway)
    assert before["stopped"] and before["loss"]["low"] > 0.02 and sum(counts(before)) == len(models) < 100
    eventually(lambda: "routing is stopped" in gateway.log)
    named = "URL" if "://" in str(gateway.ledger) else gateway.ledger  # a database's address may hold a password
    assert f"switchyard quality {named} --reset main" in run("quality", gateway.ledger).stdout

    gateway.stop()
    for state in team.folder.glob("ledger-state*"):
        state.unlink()
    gateway = start(team)
    for number in range(10):
        reply = ask(gateway, f"later{number}")
        assert reply.headers[SELECTED] == "strong" and "stopped" in reply.headers[REASON]
        assert score(gateway, 0, conversation=f"later{number}").status_code == 200
    assert report(gateway) == before
    moved, kept = (next(it for it in models if models[it] == model) for model in ("weak", "strong"))
    for conversation in (moved, kept):
        assert ask(gateway, conversation).headers[SELECTED] == "strong"
    eventually(lambda: counts(report(gateway)) == (counts(before)[0] - 1, counts(before)[1]))

    assert "are: main" in run("quality", gateway.ledger, "--reset", "mian").stderr
    assert run("quality", gateway.ledger, "--reset", "main").returncode == 0
    eventually(lambda: ask(gateway, moved).headers[SELECTED] == "weak")
    score(gateway, 0, conversation=moved)
    assert counts(report(gateway)) == (0, 0) and not report(gateway)["stopped"]
    assert len(until_stopped(gateway, name="again")) == sum(counts(report(gateway))) > 10


def test_a_stopped_route_falls_back_and_one_without_a_limit_never_stops(team):
    gateway, unlimited = start(team), start(team, route("share = 0.3"), "other")
    models = until_stopped(gateway)
    for conversation, model in models.items():
        ask(unlimited, conversation)
        score(unlimited, int(model == "strong"), conversation=conversation)
    assert report(unlimited) == report(gateway) | {"stopped": False}
    down = Script.json({"error": {"message": "down"}}, status=503)
    team.upstream.responder = lambda seen: down if seen.body["model"] == "strong" else team.respond(seen)
    assert ask(gateway, "new").headers[SELECTED] == "weak"
    held = next(it for it in models if models[it] == "strong")
    assert unlimited.ask("ann", "main", headers={"x-switchyard-session-id": held}).status_code == 503
    eventually(lambda: rows(unlimited, "SELECT * FROM calls WHERE status = 503"))
    assert report(unlimited)["holdout"]["mean_cost_usd"] == approx(0.2)


def test_a_stop_skips_conditions_that_route_and_keeps_those_that_restrict(team):
    when = 'when = [{ header = "x-private", target = "judge" }, { user_says = "quickly", target = "weak" }]'
    gateway = start(team, route(more=when))
    until_stopped(gateway)
    assert ask(gateway, "new", headers={"x-private": "1"}).headers[SELECTED] == "judge"
    assert ask(gateway, "new", text="Do it quickly").headers[SELECTED] == "strong"


def test_replicas_stop_on_their_scores_together_and_are_reset_together(team):
    config = route() + team.redis().table()
    a, b = (start(team, config, name) for name in "ab")
    # Neither has a score in both arms by itself.
    for number in range(80):
        is_held = ask(a, f"c{number}").headers[SELECTED] == "strong"
        score(a if is_held else b, int(is_held), conversation=f"c{number}")
    eventually(lambda: report(a)["stopped"] and report(b)["stopped"])
    late = start(team, config, "late")
    assert all("stopped" in ask(gateway, "next").headers[REASON] for gateway in (a, b, late))
    assert run("quality", b.ledger, "--reset", "main").returncode == 0
    eventually(lambda: not any("stopped" in ask(gateway, "next").headers[REASON] for gateway in (a, b, late)))
    eventually(lambda: not report(a)["stopped"])


def tool_turn(command, output):
    call = {"id": "t", "type": "function", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "t", "content": output}]


def test_signs_are_counted_once_and_are_no_scores(team):
    gateway, messages = start(team, route("share = 0")), []
    for step in [
        [{"role": "user", "content": "Fix it."}],
        tool_turn("pytest -q", "1 failed, 3 passed in 0.1s"),
        tool_turn("make", "bash: make: command not found"),
        [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "It is not."}],
        tool_turn("cd app && python -m pytest", "4 passed in 0.1s"),
        tool_turn("cat old.log", "1 failed, 3 passed in 0.1s"),
    ]:
        messages += step
        ask(gateway, "one", messages=messages)
    ask(gateway, "one", text="Write a short title for this conversation")
    ask(gateway, "two", messages=messages[:3])
    eventually(lambda: len(rows(gateway, "SELECT * FROM calls")) == 8)
    table = dict(re.split(r"  +", line)[:2] for line in run("quality", gateway.ledger).stdout.splitlines()[:9])
    assert {name: cell for name, cell in table.items() if name.startswith(("sign", "scored"))} == {
        "scored": "0",
        "sign: last test run passed": "50.0% of 2",
        "sign: failed tool calls": "1.50",
        "sign: turns": "3.50",
        "sign: user spoke again": "0.50",
    }


def test_a_continued_response_shows_that_the_user_spoke_again(team):
    gateway = start(team)
    first = ask(gateway, "one", model="storing", fmt=RESPONSES).json()["id"]
    ask(gateway, "one", model="storing", fmt=RESPONSES, previous_response_id=first)
    eventually(lambda: rows(gateway, "SELECT user_spoke_again FROM calls") == [(0,), (1,)])


@pytest.mark.skipif("ROUTING_DATA" not in os.environ, reason="needs ROUTING_DATA")
def test_the_gateway_stops_on_the_recorded_answers_to_mmlu(team):
    with gzip.open(Path(os.environ["ROUTING_DATA"]) / "mmlu.jsonl.gz", "rt") as lines:
        questions = random.Random(1).sample([json.loads(line)["models"] for line in lines], 3000)
    names = {"strong": "gpt-4-1106-preview", "weak": "mistralai/Mixtral-8x7B-Instruct-v0.1"}
    gateway = start(team)
    for number, answers in enumerate(questions):
        reply = ask(gateway, f"q{number}")
        if "stopped" in reply.headers[REASON]:
            break
        score(gateway, answers[names[reply.headers[SELECTED]]]["score"], conversation=f"q{number}")
    found = report(gateway)
    print(f"stopped after {number}: {found}")
    assert found["stopped"] and found["loss"]["low"] < 0.125 < found["loss"]["high"]


def test_the_results_of_common_test_runners_are_read(team):
    runs = [
        ("cargo test 2>&1 | tail", "test result: ok. 3 passed; 0 failed", 1),
        ("cargo test 2>&1 | tail", "test result: FAILED. 2 passed; 1 failed", 0),
        ("cargo test", "error[E0425]: cannot find value\nerror: could not compile `a`", 0),
        ("go test ./...", "ok  \texample.com/a\t0.1s", 1),
        ("go test ./... | tail", "ok  \texample.com/a\t0.1s\nFAIL\texample.com/b\t0.1s", 0),
        ("python3 -m unittest", "Ran 3 tests in 0.1s\n\nOK", 1),
        ("uv run pytest", "Exit code 2\nInterrupted", 0),
        ("npm run test:unit", "  3 passing (5ms)\n  1 failing", 0),
        ("yarn test", "Tests: 3 passed, 3 total", 1),
        ("pytest", "Output: 2 passed in 0.1s\nError: (none)\nExit Code: 0", 1),
        ("scripts/test", "3 passed in 0.1s", 1),
        ("pytest", "Command running in background with ID: 1", None),
        ("pytest", "bash: pytest: command not found", None),
        ("test -f a && grep pytest a.log", "3 passed in 0.1s", None),
    ]
    gateway = start(team)
    for command, output, _ in runs:
        ask(gateway, "one", messages=[{"role": "user", "content": "Go."}, *tool_turn(command, output)])
    found = eventually(lambda: len(found := rows(gateway, "SELECT tests_passed FROM calls")) == len(runs) and found)
    assert [(*run[:2], passed) for run, (passed,) in zip(runs, found, strict=True)] == runs


def test_the_manual_shows_what_its_commands_do(team):
    config, shown = (blocks("quality.md", language)[0] for language in ("toml", "text"))
    config = config.replace("https://api.anthropic.com", team.upstream.url)
    # The catalogue's prices hold only at the provider's own address.
    for model, price in [("opus-5-5", 25), ("haiku-5-5", 5)]:
        config = config.replace(f'{model}"', f'{model}", price = {{ input = {price / 5}, output = {price} }}')
    with closing(Replica(os.environ["GATEWAY"], config, (), {"ANTHROPIC_API_KEY": "k"})) as gateway:
        home, chance = gateway.folder, random.Random(0)
        for number in range(300):
            model = ask(gateway, f"c{number}").headers[SELECTED]
            score(gateway, int(chance.random() < (0.81 if "opus" in model else 0.69)), conversation=f"c{number}")
        ask(gateway, "ticket-4711", headers={"x-switchyard-project": str(home.resolve())})
        program = Path(program_path())
        environment = {"HOME": str(home), "PATH": f"{program.parent}:{os.environ['PATH']}"}
        script = "".join(blocks("quality.md", "sh")).replace("http://127.0.0.1:4000", gateway.url)
        printed = subprocess.check_output(["sh", "-ec", script], cwd=home, env=environment, text=True)
    assert shown in printed, printed


def test_requests_without_a_session_id_are_drawn_one_by_one_and_can_stop_a_route(team):
    gateway, held = start(team), 0
    for _ in range(300):
        reply = ask(gateway, None)
        if "stopped" in reply.headers[REASON]:
            break
        held += (is_held := reply.headers[SELECTED] == "strong")
        score(gateway, int(is_held), request=reply.headers[REQUEST_ID])
    found = report(gateway)
    assert found["stopped"] and found["loss"]["estimate"] == 1 and counts(found, "scored")[1] == held
