"""Rates and budgets. Each test runs with its counters in memory, and on Redis."""

import itertools

import httpx2
import pytest

from harness import CHAT, MESSAGES, RESPONSES, Cut, Pause, Script, Turn, ask, buffered, events, eventually, sse
from team import SELECTED, USAGE, budget, every_format, key, left


@every_format
def test_a_rate_refuses_with_a_wait_and_is_one_keys_own(team, start, fmt):
    gateway = start(key("ann", "requests_per_minute = 2") + key("bob", "requests_per_minute = 2"))
    replies = [gateway.ask(who, fmt=fmt, stream=True) for who in ("ann", "ann", "bob", "ann")]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 1 <= int(replies[-1].headers["retry-after"]) <= 60
    assert replies[-1].json()["error"]["type"] == "rate_limit_error"
    assert "x-should-retry" not in replies[-1].headers
    assert len(team.upstream.seen) == 3


def test_tokens_are_counted_as_they_were_used_and_not_as_estimated(start):
    gateway = start(key("ann", "tokens_per_minute = 500"))
    too_long = gateway.ask("ann", text="word " * 1000)
    assert (too_long.status_code, too_long.headers["x-should-retry"]) == (429, "false")
    assert [gateway.ask("ann", max_tokens=5000).status_code for _ in range(4)] == [200, 200, 200, 429]


@every_format
def test_a_spent_budget_refuses_until_its_period_ends(team, start, fmt):
    gateway = start(key("ann", budget(0.45)))
    replies = [gateway.ask("ann", fmt=fmt, stream=stream) for stream in (False, True, True)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[-1].headers["x-should-retry"] == "false"
    assert 0 < int(replies[-1].headers["retry-after"]) <= 31 * 24 * 3600
    assert "has $0.0500 left" in replies[-1].text
    assert len(team.upstream.seen) == 2


def test_judges_drafts_decisions_and_compaction_are_paid_for(start):
    gateway = start(key("ann", budget(10)))
    gateway.ask("ann", "escalating")
    assert left(gateway) == 9.76
    question = {"input_format": CHAT, "request": ask(CHAT, CHAT, model="escalating", max_tokens=100)}
    gateway.http.post("/v1/decision", json=question, headers=gateway.shown("ann"))
    assert left(gateway) == 9.72
    gateway.http.post("/v1/responses/compact", json={"model": "storing", "input": "Hi"}, headers=gateway.shown("ann"))
    assert left(gateway) == 9.70


def test_a_failed_call_costs_nothing_and_frees_what_was_set_aside(team, start):
    gateway = start(key("ann", budget(0.15)))
    team.upstream.play(*[Script.json({"error": {"message": "no"}}, 400)] * 3)
    assert [gateway.ask("ann").status_code for _ in range(4)] == [400, 400, 400, 200]


def test_a_response_in_the_background_costs_its_estimate(team, start):
    gateway = start(key("ann", budget(10)))
    team.upstream.play(Script.json(buffered(RESPONSES, Turn()) | {"status": "queued", "usage": None}))
    assert gateway.ask("ann", "storing", RESPONSES, background=True, max_output_tokens=5000).status_code == 200
    assert 9.49 < left(gateway) < 9.5


@pytest.mark.parametrize("ending", [Cut(), Pause(60)], ids=["provider-breaks", "caller-leaves"])
def test_a_broken_stream_costs_what_was_reported_and_sent(team, start, ending):
    gateway = start(key("ann", budget(10)))
    frames = sse(MESSAGES, events(MESSAGES, Turn(text="four" * 100, **USAGE)))
    team.upstream.play(Script.stream([*frames[:-3], Pause(0.2), ending]))
    reply = gateway.open(
        MESSAGES, ask(MESSAGES, MESSAGES, model="signing", stream=True), gateway.shown("ann", MESSAGES)
    )
    lines = reply.iter_lines()
    deltas = (line for line in lines if "text_delta" in line)
    assert len(list(itertools.islice(deltas, 80 if isinstance(ending, Pause) else None))) == 80
    reply.close()
    # The prompt was reported as 100 tokens, and 400 bytes of text are taken for 100 more.
    eventually(lambda: left(gateway) == 9.98)


def test_each_choice_is_set_aside(start):
    gateway = start(key("ann", budget(0.5)))
    assert [gateway.ask("ann", n=n).status_code for n in (100, 2)] == [429, 200]


def test_a_call_that_is_left_before_content_still_costs_its_prompt_after_a_restart(team):
    config = key("ann", budget(10)) + f'[ledger]\npath = "{team.folder}/ledger.sqlite"\n'
    before = team.start(config)
    team.upstream.play(Script([Pause(60)]))
    body = ask(CHAT, CHAT, "four" * 1000, model="strong", max_tokens=100)
    with pytest.raises(httpx2.ReadTimeout):
        before.http.post("/v1/chat/completions", json=body, headers=before.shown("ann"), timeout=2)
    eventually(lambda: left(before) < 9)
    spent = left(before)
    before.stop()
    assert left(team.start(config)) == spent


def test_open_calls_hold_their_estimates(team, start):
    gateway = start(key("ann", budget(0.55)))
    replies = team.all_open(20, lambda _: gateway.ask("ann"))
    refused = [reply for reply in replies if reply.status_code != 200]
    assert [reply.status_code for reply in refused] == [429] * 15
    assert all("still open" in reply.text and "x-should-retry" not in reply.headers for reply in refused)


@pytest.mark.parametrize("limit", [budget(0.55), "tokens_per_minute = 500"], ids=["budget", "tokens"])
def test_two_replicas_admit_exactly_what_fits(team, limit):
    names, store = [f"user{n}" for n in range(4)], team.redis().table("timeout_ms = 30000")
    pair = [team.start("".join(key(name, limit) for name in names) + store) for _ in range(2)]
    for name in names:
        replies = team.all_open(12, lambda n, name=name: pair[n % 2].ask(name))
        assert sorted(reply.status_code for reply in replies) == [200] * 5 + [429] * 7


def test_a_route_moves_to_its_efficient_target_as_the_budget_runs_low(start):
    route = '[routes.thrifty]\nid = "thrifty"\ntype = "stage_router"\npicker = "capable_first"\n'
    route += 'confidence_threshold = 0.5\ncapable_target = "strong"\nefficient_target = "weak"\n'
    gateway = start(route + "low_budget = { below = 0.5 }\n" + key("ann", budget(0.5)))
    replies = [gateway.ask("ann", "thrifty") for _ in range(8)]
    assert [reply.headers.get(SELECTED) for reply in replies] == ["strong"] * 2 + ["weak"] * 5 + [None]
    assert "budget" in replies[2].headers["x-switchyard-reason"]
    assert replies[-1].status_code == 429


@pytest.mark.parametrize("store", ["ledger", "redis"])
def test_a_budget_survives_a_restart(team, store):
    kept = team.redis().table() if store == "redis" else f'[ledger]\npath = "{team.folder}/ledger.sqlite"\n'
    config = key("ann", budget(1)) + key("bob", budget(1)) + kept
    before = team.start(config)
    before.ask("ann", stream=True)
    question = {"input_format": CHAT, "request": ask(CHAT, CHAT, model="escalating", max_tokens=100)}
    before.http.post("/v1/decision", json=question, headers=before.shown("ann"))
    before.stop()
    after = team.start(config)
    assert [left(after, who) for who in ("ann", "bob")] == [0.76, 1]


def test_a_reload_changes_a_budget_and_keeps_what_was_spent(team):
    gateway = team.start(key("ann"))
    gateway.ask("ann")
    for dollars, rest in [(0.25, 0.05), (1, 0.8)]:
        gateway.reload(team.config(key("ann", budget(dollars))))
        assert left(gateway) == rest


@pytest.mark.parametrize("between", ["", 'budget_usd = 10\nbudget_period = "day"\n'], ids=["lifted", "other-period"])
@pytest.mark.parametrize("store", ["memory", "redis"])
def test_what_is_spent_between_two_reloads_is_not_forgotten(team, store, between):
    rest = "[ledger]\nenabled = false\n" + (team.redis().table() if store == "redis" else "")
    gateway = team.start(key("ann", budget(10)) + rest)
    gateway.ask("ann")
    gateway.reload(team.config(key("ann", between) + rest))
    gateway.ask("ann")
    assert not between or left(gateway) == 9.6
    gateway.reload(team.config(key("ann", budget(10)) + rest))
    assert left(gateway) == 9.6


def test_a_counter_that_is_behind_the_ledger_catches_up(team):
    rest = f'[ledger]\npath = "{team.folder}/ledger.sqlite"\n' + team.redis().table()
    for limits in (budget(10), ""):
        gateway = team.start(key("ann", limits) + rest)
        gateway.ask("ann")
        gateway.stop()
    assert left(team.start(key("ann", budget(10)) + rest)) == 9.6
