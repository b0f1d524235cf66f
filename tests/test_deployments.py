"""A target with deployments: who gets a conversation, and what follows when one fails or is full."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import CHAT, FORMATS, MESSAGES, RESPONSES, Cut, Pause, Script, Turn, answer, events, eventually, read, sse
from regions import DEPLOYMENT, EQUAL, FOR_GOOD, IN_ORDER, NAMES, Regions, error
from team import Replica as TeamReplica
from team import at_once, budget, key, secret

BACKUP = 'fallbacks = ["backup"]\n[targets.backup]\nid = "backup"\nllm_client = "north"\n'
TWO = '{ llm_client = "east" }, { llm_client = "west", priority = 1 }'


@pytest.fixture
def regions():
    with ExitStack() as stack:
        yield Regions(stack)


def homes(replica, count=60):
    return [replica.served_by(conversation) for conversation in range(count)]


def test_two_replicas_under_load_lose_each_deployment_in_turn(regions, team):
    store = team.redis().table()
    limited = EQUAL.replace(" }", ", requests_per_minute = 100000, tokens_per_minute = 100000000 }")
    replicas = [regions.start(limited, store, client="breaker.cooldown_ms = 200") for _ in range(2)]
    home = homes(replicas[0], 24)
    assert set(home) == set(NAMES)

    def kill(region):
        region.fault = Script([Cut()])
        region.close()

    def talk(conversation, region, fail):
        """Six turns on alternate replicas. One conversation of `region` makes it fail amid the others' turns."""
        served = []
        for turn in range(6):
            if (conversation, turn) == (home.index(region.name), 2):
                fail(region)
            marked = {"x-request-id": f"{region.name}/{conversation}/{turn}"}
            replica = replicas[(conversation + turn) % 2]
            served.append(replica.served_by(conversation, headers=marked, stream=turn % 3 == 0))
        return served

    for region, fail in [
        (regions.east, lambda region: setattr(region, "fault", error(401))),
        (regions.west, lambda region: setattr(region, "fault", error(429, wait=1))),
        (regions.north, kill),
    ]:
        turns = at_once(len(home), lambda conversation, region=region, fail=fail: talk(conversation, region, fail))
        for own, served in zip(home, turns, strict=True):
            # Both replicas also agree on where a conversation goes while its own deployment is out.
            assert len(set(served) - {own}) <= (own == region.name)
        witness = home.index(region.name)
        assert region.name not in turns[witness][2:]
        if region is not regions.north:
            region.fault = None
            for replica in replicas:
                eventually(lambda replica=replica, witness=witness: replica.served_by(witness) == home[witness])

    # A call can only wait in order to try again, and every such wait is counted.
    assert [replica.metric("deployment_waits_total") for replica in replicas] == [0, 0]
    for region in regions.all:
        marks = Counter(seen.headers["x-request-id"] for seen in region.seen if "x-request-id" in seen.headers)
        assert set(marks.values()) == {1}
        assert sum(it.metric("deployment_calls_total", deployment=region.name, outcome="error") for it in replicas)


def test_conversations_follow_the_weights_and_move_only_when_they_must(regions):
    weighted = '{ llm_client = "east", weight = 3 }, { llm_client = "west" }'
    replica = regions.start(weighted)
    before = homes(replica, 200)
    assert 135 <= before.count("east") <= 165

    TeamReplica.reload(replica, regions.config('{ llm_client = "north", weight = 4 }, ' + weighted))
    added = homes(replica, 200)
    assert 80 <= added.count("north") <= 120
    assert all(now in (was, "north") for was, now in zip(before, added, strict=True))

    TeamReplica.reload(replica, regions.config('{ llm_client = "north", weight = 4 }, { llm_client = "west" }'))
    assert all(was in (now, "east") for was, now in zip(added, homes(replica, 200), strict=True))


def test_every_release_gives_a_conversation_the_same_deployment(regions):
    replica = regions.start(EQUAL)
    assert "".join(name[0] for name in homes(replica, 16)) == "enewennwwewwnwwe"
    assert "".join(replica.served_by(text=f"Task {n}")[0] for n in range(16)) == "nwwnnnnennenenne"


@pytest.mark.parametrize("fmt", FORMATS)
def test_a_conversation_without_an_id_is_known_by_its_opening(regions, fmt):
    replica = regions.start(EQUAL)
    for task in range(8):
        turns = [("user", f"Task {task}"), ("assistant", "Done."), ("user", "More.")]
        later = {"input" if fmt == RESPONSES else "messages": [{"role": r, "content": c} for r, c in turns]}
        assert replica.served_by(fmt=fmt, text=f"Task {task}") == replica.served_by(fmt=fmt, **later)


@pytest.mark.parametrize(
    ("fault", "calls"),
    [(error(401), 1), (error(403), 1), (error(404), 1), (error(429, wait=3000), 1)]
    + [(error(429, code="insufficient_quota"), 1), (error(500), 5), (error(503), 5), (Script([Cut()]), 5)],
    ids=["401", "403", "404", "429", "no credit", "500", "503", "reset"],
)
def test_a_failing_deployment_is_passed_over_and_taken_out(regions, fault, calls):
    replica = regions.start(IN_ORDER)
    regions.east.fault = fault
    assert homes(replica, 8) == ["west"] * 8
    assert regions.calls() == [calls, 8, 0]
    assert (replica.metric("deployment_out", deployment="east"), replica.metric("deployment_out")) == (1, 1)
    assert replica.metric("deployment_waits_total") == replica.metric("breaker_open") == 0
    if "retry-after" not in fault.headers:
        eventually(lambda: "a deployment is taken out" in replica.log)

    TeamReplica.reload(replica, regions.config(IN_ORDER) + "\n")
    assert replica.served_by() == "west"
    assert len(regions.east.seen) == calls


@pytest.mark.parametrize("status", [401, 404, 503])
def test_a_breaker_that_is_off_takes_no_deployment_out(regions, status):
    replica = regions.start(IN_ORDER, client="failure_cooldown_ms = 0")
    regions.east.fault = error(status)
    assert homes(replica, 8) == ["west"] * 8
    assert regions.calls() == [8, 8, 0]


def test_a_stream_that_fails_before_content_and_a_silent_deployment_are_passed_over(regions):
    replica = regions.serve(regions.config(IN_ORDER).replace(FOR_GOOD, "timeout_ms = 200", 1))
    regions.east.fault = Script([Pause(60)])
    regions.west.fault = Script.stream([sse(CHAT, events(CHAT, Turn(text="cut")))[0], Cut()])
    reply = replica.ask(stream=True)
    assert (reply.headers[DEPLOYMENT], read(CHAT, reply.content, stream=True).text) == ("north", "from north")


@pytest.mark.parametrize("status", [400, 403, 404, 500])
def test_one_callers_bad_request_takes_nothing_out(regions, status):
    replica = regions.start(TWO, client=f"{FOR_GOOD}\nmax_retries = 0")
    for region in regions.all:
        region.fault = lambda seen: b"poison" in seen.raw and error(status)
    assert [replica.ask(text="poison").status_code for _ in range(6)] == [status] * 6
    assert regions.calls() == [6, 0 if status == 400 else 6, 0]
    assert replica.served_by() == "east"


@pytest.mark.parametrize("status", [401, 403, 404, 429])
def test_a_forwarded_key_takes_nothing_out(regions, status):
    replica = regions.start(IN_ORDER, client=f"{FOR_GOOD}\nforward_auth = true")
    regions.east.play(error(status, wait=3000))
    assert homes(replica, 2) == ["west", "east"]


@pytest.mark.parametrize(
    "reference",
    [
        {"previous_response_id": "resp_elsewhere"},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]}]},
        {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]},
    ],
    ids=["response", "file", "vector store"],
)
def test_a_reference_to_stored_state_takes_nothing_out(regions, reference):
    replica = regions.start(IN_ORDER, formats=[RESPONSES] * 3)
    regions.east.play(error(404))
    assert replica.served_by(fmt=RESPONSES, **reference) == "west"
    assert replica.served_by(fmt=RESPONSES) == "east"


def test_waiting_starts_when_no_sibling_is_left(regions):
    replica = regions.start(TWO)
    regions.east.play(error(429, wait=50))
    regions.west.play(error(429, wait=1))
    assert replica.served_by() == "west"
    assert regions.calls() == [1, 2, 0]
    assert replica.metric("deployment_waits_total", target="gpt") == 1


def test_the_caller_hears_of_the_first_deployment_to_return(regions):
    replica = regions.start(IN_ORDER)
    regions.east.fault, regions.west.fault, regions.north.fault = (
        error(401),
        error(429, wait=9000),
        error(429, wait=900),
    )
    for _ in range(2):
        reply = replica.ask()
        assert (reply.status_code, 600 < int(reply.headers["retry-after"]) <= 900) == (429, True)
    assert regions.calls()[1:] == [1, 1]


@pytest.mark.parametrize("fault", [error(429, wait=50), error(401)], ids=["429", "401"])
def test_a_fallback_answers_in_place_of_a_wait(regions, fault):
    replica = regions.start(TWO, BACKUP)
    regions.east.fault = regions.west.fault = fault
    assert homes(replica, 2) == [None, None]
    assert (regions.calls(), replica.metric("deployment_waits_total")) == ([1, 1, 2], 0)


def test_a_deployment_that_is_out_is_better_than_no_answer(regions):
    replica = regions.start(TWO, BACKUP, client=f"{FOR_GOOD}\nmax_retries = 0")
    regions.east.play(error(401))
    regions.west.fault, regions.north.fault = error(401), error(503)
    assert replica.ask().status_code != 200
    assert replica.served_by() == "east"


@pytest.mark.parametrize(("limit", "fitting"), [("requests_per_minute = 4", 4), ("tokens_per_minute = 500", 3)])
@pytest.mark.parametrize("is_shared", [False, True], ids=["memory", "redis"])
def test_a_deployment_at_its_limit_overflows_to_the_next_priority(regions, team, limit, fitting, is_shared):
    redis = team.redis() if is_shared else None
    deployments = TWO.replace('"east"', f'"east", {limit}')
    replicas = [regions.start(deployments, redis.table() if redis else "") for _ in range(1 + is_shared)]
    served = []
    for turn in range(6):
        served.append(replicas[turn % len(replicas)].served_by())
        if redis and "tokens" in limit:
            # A reply's tokens reach the store after the reply, and so after the other replica may have looked.
            counter = redis.run("KEYS", "*deployment*tokens")
            eventually(lambda counter=counter: redis.run("GET", counter) == str(200 * served.count("east")))
    assert served == ["east"] * fitting + ["west"] * (6 - fitting)
    assert regions.calls() == [fitting, 6 - fitting, 0]


def test_limits_outlast_a_reload_and_a_store_that_is_down(regions, team):
    redis = team.redis()
    config = regions.config(
        '{ llm_client = "east", requests_per_minute = 2 }', redis.table(""), client="max_retries = 0"
    )
    replica = regions.serve(config)
    redis.kill()
    assert homes(replica, 2) == ["east", "east"]
    TeamReplica.reload(replica, config + "\n")
    refusal = replica.ask()
    assert (refusal.status_code, "retry-after" in refusal.headers) == (429, True)
    assert "`east` has used its 2 requests a minute" in refusal.text


def test_a_prompt_that_is_too_large_for_one_deployment_costs_it_nothing(regions):
    small = '{ llm_client = "east", tokens_per_minute = 1000 }, { llm_client = "west", context_window = 1000 }'
    replica = regions.start(small + ', { llm_client = "north", weight = 0 }')
    assert [replica.served_by(n, text="word " * 5000) for n in range(3)] == ["north"] * 3
    assert set(homes(replica, 8)) == {"east", "west"}


def test_a_stored_response_goes_back_to_its_holder(regions):
    replica = regions.start(EQUAL, formats=[RESPONSES] * 3, client="max_retries = 0")
    first = replica.ask(0, fmt=RESPONSES)
    holder, continued = first.headers[DEPLOYMENT], {"previous_response_id": first.json()["id"]}
    assert {replica.served_by(n, fmt=RESPONSES, **continued) for n in range(8)} == {holder}

    regions.all[NAMES.index(holder)].fault = error(503)
    assert replica.ask(fmt=RESPONSES, **continued).status_code == 503
    assert sorted(regions.calls()) == [0, 0, 10]


def test_signed_reasoning_reaches_only_the_deployment_that_signed_it(regions):
    replica = regions.start(IN_ORDER, formats=[MESSAGES] * 3)
    signed = Turn(text="Hi", reasoning="Let me think.")
    regions.east.play(answer(MESSAGES, signed), error(503))
    said = {"role": "assistant", "content": replica.ask(fmt=MESSAGES).json()["content"]}
    messages = [{"role": "user", "content": "Hello"}, said, {"role": "user", "content": "More"}]
    assert replica.served_by(fmt=MESSAGES, messages=messages) == "west"
    assert signed.signature in json.dumps(regions.east.seen[-1].body)
    assert "signature" not in json.dumps(regions.west.seen[-1].body)


def test_deployments_differ_in_format_and_serve_judges_counts_and_compactions(regions):
    judged = """[routes.judged]
id = "judged"
type = "llm_classifier"
mode = "escalation"
classifier_target = "gpt"
strong_target = "gpt"
weak_target = "weak"
[targets.weak]
deployments = [{ llm_client = "west", id = "small", name = "little" }]
"""
    replica = regions.start(EQUAL, judged, formats=[CHAT, RESPONSES, MESSAGES])
    regions.west.fault = lambda seen: seen.path.endswith(("/compact", "/input_tokens")) and error(404)
    home = homes(replica, 12)
    for name, region in zip(NAMES, regions.all, strict=True):
        session = {"x-switchyard-session-id": str(home.index(name))}
        before = sum(regions.calls()) - len(region.seen)
        question = {"model": "gpt", "messages": [{"role": "user", "content": "Hello"}]}
        summary = replica.http.post("/v1/responses/compact", json={"model": "gpt", "input": "Hello"}, headers=session)
        assert summary.json()["object"] == "response.compaction"
        assert sum(regions.calls()) - len(region.seen) == before
        count = replica.http.post("/v1/messages/count_tokens", json=question, headers=session)
        # Chat has no endpoint for counting, so that conversation gets an estimate.
        assert (count.json()["input_tokens"] == 42) == (name != "east")
        body = {"input_format": CHAT, "request": question}
        selected = replica.http.post("/v1/decision", json=body, headers=session).json()["selected"]
        assert (selected["deployment"], selected["llm_client"]["base_url"]) == (name, f"{region.url}/v1")
    assert replica.metric("deployment_out") == 0
    assert replica.served_by(model="judged") == "little"


def test_each_call_is_billed_to_its_deployment_at_that_ones_price(regions):
    own = '{ llm_client = "east", price = { input = 1000, output = 1000 } }'
    renamed = '{ llm_client = "west", id = "gpt54-west", name = "reserve", priority = 1 }'
    replica = regions.start(f"{own}, {renamed}", key("ann", budget(5)), client='profile = "openai"')
    regions.east.play(error(503))
    ann = {"authorization": f"Bearer {secret('ann')}"}
    served = [replica.served_by(headers=ann, max_tokens=100, reasoning_effort="max") for _ in range(2)]
    assert served == ["reserve", "east"]
    # The rules of the target's model hold under the deployment's own name too.
    assert regions.west.seen[0].body == regions.east.seen[0].body | {"model": "gpt54-west"}
    eventually(lambda: sum(line["calls"] for line in replica.usage("deployment")) == 3)
    costs = {line["deployment"]: line["cost_usd"] for line in replica.usage("deployment")}
    # The second has the catalogue's price for the target's id.
    assert (costs["east"], 0 < costs["reserve"] < 0.01) == (pytest.approx(0.2), True)
