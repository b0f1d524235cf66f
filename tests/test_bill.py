"""What a provider bills beside plain tokens, and that every report agrees on it."""

import json

import httpx2
import pytest
from pytest import approx

from harness import CHAT, MESSAGES, RESPONSES, Gateway, Pause, Script, ask, buffered, events, eventually, sse
from metered import chat, used

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])
MILLION = 1_000_000
PROMPT = {CHAT: "prompt_tokens", RESPONSES: "input_tokens", MESSAGES: "input_tokens"}
REPLY = {CHAT: "completion_tokens", RESPONSES: "output_tokens", MESSAGES: "output_tokens"}


def reply(fmt, stream, usage, **beside):
    """A reply with a million prompt tokens, which cost $3, and 1,000 of its own, which cost $0.015."""
    payloads = events(fmt, used(1)) if stream else [buffered(fmt, used(1))]
    for payload in payloads:
        holder = payload.get("response") or payload.get("message") or payload
        if holder.get("usage"):
            counts = {PROMPT[fmt]: MILLION, REPLY[fmt]: 1000} | usage
            # Anthropic gives these only at the start of a stream, and its iterations only at the end.
            late = payload.get("type") == "message_delta"
            left_out = ["speed", "inference_geo", "service_tier", "cache_creation"] if late else ["iterations"] * stream
            holder.update(beside, usage={name: count for name, count in counts.items() if name not in left_out})
    return Script.stream(sse(fmt, payloads)) if stream else Script.json(payloads[0])


def run(kind, prompt, written, model=None):
    return {"type": kind, "input_tokens": prompt, "output_tokens": written, "model": model}


def runs(*each):
    return {"iterations": [run(*one) for one in each]}


def search(action):
    return {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": action}}


def listed_price(metered, name):
    return json.loads(metered.run("models", name, "--json").stdout)["models"][0]["facts"]["price"]


def assert_totals(metered, dollars):
    http = metered.gateway.http
    series = [line for line in http.get("/metrics").text.splitlines() if line.startswith("switchyard_cost_usd_total")]
    assert sum(float(line.split()[-1]) for line in series) == approx(dollars)
    assert http.get("/v1/stats").json()["total_cost_usd"] == approx(dollars)
    assert metered.usage("--json")["total"]["cost_usd"] == approx(dollars)


FOR_AN_HOUR = {"cache_creation_input_tokens": MILLION, "cache_creation": {"ephemeral_1h_input_tokens": 600_000}}
FOR_12_HOURS = {"cache_write_tokens": MILLION, "cache_write_tokens_details": {"ttl_12h_tokens": MILLION}}
ZEROS = {"input_tokens": 0, "output_tokens": 0}
UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.9}}
CASES = {
    "fast mode": (MESSAGES, {"speed": "fast"}, {}, 6.03),
    "a region": (MESSAGES, {"inference_geo": "us"}, {}, 3.3165),
    "both": (MESSAGES, {"speed": "fast", "inference_geo": "us"}, {}, 6.633),
    "neither": (MESSAGES, {"speed": "standard", "inference_geo": "not_available"}, {}, 3.015),
    "capacity bought ahead": (MESSAGES, {"service_tier": "priority"}, {}, 3.015),
    "an hour's cache": (MESSAGES, {"input_tokens": 0} | FOR_AN_HOUR, {}, 0.6 * 6 + 0.4 * 3.75 + 0.015),
    "searches have no factor": (MESSAGES, {"speed": "fast", "server_tool_use": {"web_search_requests": 3}}, {}, 6.06),
    "a compaction": (MESSAGES, runs(("compaction", MILLION, 2000), ("message", MILLION, 1000)), {}, 6.045),
    "only a compaction": (MESSAGES, ZEROS | runs(("compaction", MILLION, 2000)), {}, 3.03),
    "a loop of tools": (MESSAGES, runs(("message", 400_000, 300), ("message", 600_000, 700)), {}, 3.015),
    "totals of one run": (MESSAGES, runs(("message", MILLION, 1000), ("message", MILLION, 1000)), {}, 6.03),
    "an unlisted advisor": (
        MESSAGES,
        runs(("advisor_message", MILLION, 0, "new"), ("message", MILLION, 1000)),
        {},
        6.015,
    ),
    "priority": (CHAT, {}, {"service_tier": "priority"}, 6.03),
    "flex": (RESPONSES, {}, {"service_tier": "flex"}, 1.5075),
    "ultrafast": (RESPONSES, {}, {"service_tier": "ultrafast"}, 18.09),
    "the default tier": (RESPONSES, {}, {"service_tier": "default"}, 3.015),
    "12 hours' cache": (RESPONSES, {"input_tokens_details": FOR_12_HOURS}, {}, 6.015),
    "counted searches": (RESPONSES, {}, {"tool_usage": {"web_search": {"num_requests": 2}}}, 3.035),
    "searches in the output": (RESPONSES, {}, {"output": [search("search"), search("open_page")]}, 3.025),
    "Anthropic's names": (CHAT, {"cache_read_input_tokens": 900_000}, {}, 0.585),
    "its way of counting too": (CHAT, {"prompt_tokens": 100_000, "cache_read_input_tokens": 900_000}, {}, 0.585),
    "a reported cost": (CHAT, {"cost": 0.95, "is_byok": False} | UPSTREAM, {}, 0.95),
    "in Messages": (MESSAGES, {"cost": 0.95}, {}, 0.95),
    "a free model": (CHAT, {"cost": 0}, {}, 0),
    "the user's own key": (CHAT, {"cost": 0.045, "is_byok": True} | UPSTREAM, {}, 0.945),
    "a fee alone": (CHAT, {"cost": 0.045, "is_byok": True}, {}, 3.015),
    "ticks": (RESPONSES, {"cost_in_usd_ticks": 12_500_000_000}, {}, 1.25),
    "a negative cost": (CHAT, {"cost": -1}, {}, 3.015),
    "an absurd cost": (CHAT, {"cost": 1e300}, {}, 3.015),
}


@both_ways
@pytest.mark.parametrize("caller", [CHAT, RESPONSES, MESSAGES])
def test_each_part_of_a_bill_is_counted_alike_everywhere(metered, caller, stream):
    for fmt, usage, beside, _ in CASES.values():
        metered.upstream.play(reply(fmt, stream, usage, **beside))
        assert metered.gateway.post(caller, ask(caller, fmt, stream=stream)).status_code == 200
    expected = {name: case[-1] for name, case in CASES.items()}
    assert dict(zip(CASES, (row["cost_usd"] for row in metered.rows()), strict=True)) == approx(expected)
    assert_totals(metered, sum(expected.values()))


@both_ways
def test_an_advisor_has_its_own_price_and_is_not_in_the_callers_counts(metered, stream):
    each = [run("message", 400_000, 300), run("advisor_message", MILLION, MILLION, "claude-haiku-4-5")]
    metered.upstream.play(reply(MESSAGES, stream, {"iterations": [*each, run("message", 600_000, 700)]}))
    asked = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    text = metered.gateway.post(CHAT, ask(CHAT, MESSAGES, **asked)).text
    assert '"prompt_tokens":1000000,"completion_tokens":1000' in text
    advisor = listed_price(metered, "anthropic/claude-haiku-4-5")
    (row,) = metered.rows()
    assert (row["input_tokens"], row["cost_usd"]) == (2 * MILLION, approx(3.015 + advisor["input"] + advisor["output"]))


def test_a_turn_that_another_model_took_over_has_that_models_price(metered):
    each = [run("message", MILLION, 0, "declining"), run("fallback_message", MILLION, 1000, "claude-haiku-4-5")]
    metered.upstream.play(reply(MESSAGES, False, {"iterations": each}))
    metered.gateway.post(MESSAGES, ask(MESSAGES, MESSAGES))
    price = listed_price(metered, "anthropic/claude-haiku-4-5")
    assert metered.rows()[0]["cost_usd"] == approx(price["input"] + price["output"] / 1000)


def with_blocks(stream, blocks, ending, usage):
    """A Messages reply of `blocks`, with a million prompt tokens and none of its own."""
    counts = {"input_tokens": MILLION, "output_tokens": 0}
    message = buffered(MESSAGES, used(1)) | {"content": [], "stop_reason": None, "usage": counts}
    if not stream:
        return Script.json(message | ending | {"content": blocks, "usage": counts | usage})
    payloads = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        payloads.append({"type": "content_block_start", "index": index, "content_block": block})
        payloads.append({"type": "content_block_stop", "index": index})
    payloads += [{"type": "message_delta", "delta": ending, "usage": counts | usage}, {"type": "message_stop"}]
    return Script.stream(sse(MESSAGES, payloads))


@both_ways
@pytest.mark.parametrize("caller", [MESSAGES, CHAT])
def test_a_refusal_before_any_output_is_paid_only_in_some_categories(metered, caller, stream):
    text = [{"type": "text", "text": "Well"}]
    cases = [("cyber", [], 0, 0), (None, [], 0, 0), ("bio", [], 0, 3), ("cyber", text, 1000, 3.015)]
    for category, blocks, written, _ in cases:
        ending = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": category}}
        metered.upstream.play(with_blocks(stream, blocks, ending, {"output_tokens": written}))
        assert metered.gateway.post(caller, ask(caller, MESSAGES, stream=stream)).status_code == 200
    rows = metered.rows()
    assert [row["cost_usd"] for row in rows] == approx([case[-1] for case in cases])
    assert [(row["input_tokens"], row["estimated_savings_usd"]) for row in rows] == [(MILLION, 0)] * len(cases)
    assert_totals(metered, 6.015)


@both_ways
def test_a_model_that_hands_a_turn_over_is_paid_only_in_those_categories(metered, stream):
    usage = runs(("message", MILLION, 0, "declining"), ("fallback_message", MILLION, 1000, "answering"))
    for category in ("cyber", "frontier_llm"):
        models = {"from": {"model": "declining"}, "to": {"model": "answering"}}
        handover = {"type": "fallback", "trigger": {"type": "refusal", "category": category}} | models
        blocks = [handover, {"type": "text", "text": "Hi"}]
        metered.upstream.play(with_blocks(stream, blocks, {"stop_reason": "end_turn"}, usage | {"output_tokens": 1000}))
        metered.gateway.post(MESSAGES, ask(MESSAGES, MESSAGES, stream=stream))
    assert [row["cost_usd"] for row in metered.rows()] == approx([3.015, 6.015])


def priced(keys):
    target = f'id = "own"\nllm_client = "{CHAT}"\nprice = {{ input = 3, output = 15, {keys} }}'
    return f'own = {{ id = "own", type = "passthrough", target = "own" }}\n[targets.own]\n{target}\n'


def test_a_price_can_state_its_own_factors_and_hours(start_metered):
    always = 'off_peak = { factor = 0.5, weekdays = "00:00-24:00", weekends = "00:00-24:00" }'
    metered = start_metered(priced(f"fast_factor = 3, {always}"))
    metered.ask("own", reply(CHAT, False, {}, service_tier="priority"))
    assert metered.rows()[0]["cost_usd"] == approx(3.015 * 3 * 0.5)


@pytest.mark.parametrize(("keys", "dollars"), [("", 1.0075), (", flex_factor = 0.5", 0.5075)])
def test_geminis_flex_tier_leaves_cached_tokens_as_dear_unless_a_factor_is_stated(start_metered, keys, dollars):
    config = priced(f"cached_input = 1{keys}").replace('id = "own"\n', 'id = "gemini-2.5-pro"\nprofile = "gemini"\n')
    metered = start_metered(config)
    metered.ask("own", reply(CHAT, False, {"prompt_tokens_details": {"cached_tokens": MILLION}}, service_tier="flex"))
    assert metered.rows()[0]["cost_usd"] == approx(dollars)


def test_short_prompts_that_add_up_are_not_a_long_one(start_metered):
    step = "long_prompt = { above = 600_000, input_factor = 2, output_factor = 2 }"
    metered = start_metered(priced(step).replace(CHAT, MESSAGES))
    for each in ([run("message", MILLION // 2, 500)] * 2, [run("message", MILLION, 1000)]):
        metered.ask("own", reply(MESSAGES, False, {"iterations": each}))
    assert [row["cost_usd"] for row in metered.rows()] == approx([3.015, 6.03])


def test_a_reported_cost_needs_no_price(metered):
    metered.ask("unpriced", reply(CHAT, False, {"cost": 0.25}))
    metered.rows()
    assert_totals(metered, 0.25)


def test_a_reported_cost_is_what_a_budget_pays(start_metered):
    keys = '[keys.ann]\nkey_env = "ANN"\nroutes = ["big"]\nbudget_usd = 1\nbudget_period = "month"\n'
    metered = start_metered(keys, env={"ANN": Gateway.CLIENT_KEY})
    cheap, dear = reply(CHAT, False, {"cost": 0.01}), reply(CHAT, False, {"prompt_tokens": 1, "cost": 2})
    assert [metered.ask("big", script).status_code for script in (cheap, dear, cheap)] == [200, 200, 429]


@both_ways
@pytest.mark.parametrize("fmt", [CHAT, RESPONSES, MESSAGES])
def test_counts_of_zero_are_estimated(metered, fmt, stream):
    metered.upstream.play(reply(fmt, stream, {PROMPT[fmt]: 0, REPLY[fmt]: 0}))
    metered.gateway.post(CHAT, ask(CHAT, fmt, messages=chat("word " * 4000), stream=stream))
    (row,) = metered.rows()
    assert (row["estimated"], row["input_tokens"]) == (1, approx(5000, rel=0.2)) and row["output_tokens"] > 0


@both_ways
def test_zeros_are_true_when_the_providers_code_made_the_call(metered, stream):
    by_code = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "query", "input": {"table": "a"}, "caller": by_code}
    message = buffered(MESSAGES, used(1)) | {"content": [call], "stop_reason": "tool_use", "usage": ZEROS}
    whole = [{"type": "message_start", "message": message}, {"type": "message_stop"}]
    metered.upstream.play(Script.stream(sse(MESSAGES, whole)) if stream else Script.json(message))
    metered.gateway.post(MESSAGES, ask(MESSAGES, MESSAGES, stream=stream))
    assert [(row["status"], row["estimated"], row["cost_usd"]) for row in metered.rows()] == [(200, 0, 0)]


def test_the_prompt_of_a_call_that_was_left_is_in_every_total(metered):
    metered.upstream.play(Script.stream([Pause(5), *sse(CHAT, events(CHAT, used(1)))]))
    body = ask(CHAT, CHAT, messages=chat("word " * 4000), stream=True)
    with pytest.raises(httpx2.ReadTimeout):
        metered.gateway.http.post("/v1/chat/completions", json=body, timeout=httpx2.Timeout(10, read=1))
    (row,) = metered.rows()
    assert row["status"] == 499 and row["cost_usd"] > 0
    eventually(lambda: "switchyard_cost_usd_total{" in metered.gateway.http.get("/metrics").text)
    assert_totals(metered, row["cost_usd"])


@pytest.mark.parametrize(
    ("lifetime", "for_an_hour", "cause"), [(0, 0, "expired"), (600, 0, "unexplained"), (0, 9000, "unexplained")]
)
def test_a_cache_expires_after_its_own_lifetime(start_metered, lifetime, for_an_hour, cause):
    metered = start_metered(priced(f"cache_lifetime_seconds = {lifetime}"))
    usage = {"prompt_tokens": 10_000, "cache_creation_input_tokens": 9000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": for_an_hour}
    for texts in (["One"], ["One", "Two", "Three"]):
        metered.ask("own", reply(CHAT, False, usage), messages=chat(*texts), session="a")
        rows = metered.rows()
    assert rows[1]["miss_cause"] == cause
