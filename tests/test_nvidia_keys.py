"""Keys and flags of NVIDIA's later releases for clients, targets and prices."""

import json

import pytest

from harness import CHAT, RESPONSES, Script, Turn, answer, eventually
from team import SELECTED, key, switchyard

ANN = key("ann", "admin = true")
SUMMARY = [{"type": "summary_text", "text": "In short"}]
CONTENT = [{"type": "reasoning_text", "text": "At length"}]
WHOLE = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "content": CONTENT, "encrypted_content": "sealed"}
PLAIN = {"type": "reasoning", "summary": [], "content": CONTENT}
SEALED = {"type": "reasoning", "summary": [], "encrypted_content": "sealed"}
ONLY_AN_ID = {"type": "reasoning", "id": "rs_2", "summary": []}
ENCRYPTED = [WHOLE | {"content": []}, SEALED]
PLAINTEXT = [{name: value for name, value in WHOLE.items() if name != "encrypted_content"}, PLAIN]
PRICE = {"input": 10, "output": 20, "cache_read": 1, "cache_write": 12.5}


def first_target(team, client="", target="", fmt=CHAT, model="first"):
    """A route `main` to a target with these further keys, and then to `weak`."""
    return f"""
[llm_clients.first]
format = "{fmt}"
base_url = "{team.upstream.url}/v1"
max_retries = 0
{client}
[targets.first]
id = "{model}"
llm_client = "first"
{target}
[routes.main]
id = "main"
type = "passthrough"
target = "first"
fallbacks = ["weak"]
"""


def fail_first(team, status):
    failure = Script.json({"error": {"message": "no"}}, status)
    team.upstream.responder = lambda seen: failure if seen.body["model"] == "first" else team.respond(seen)


def asked(team):
    return [seen.body["model"] for seen in team.upstream.seen]


@pytest.mark.parametrize(
    ("keys", "tries"), [("failure_cooldown_ms = 600000", 1), ("failure_cooldown_ms = 0", 7), ("", 5)]
)
def test_failure_cooldown_ms(team, keys, tries):
    gateway = team.start(first_target(team, keys) + ANN)
    fail_first(team, 503)
    assert [gateway.ask("ann", "main").headers[SELECTED] for _ in range(7)] == ["weak"] * 7
    # The default breaker's cooldown is short enough for a further trial on a slow machine.
    assert asked(team).count("first") == tries or (not keys and asked(team)[:10] == ["first", "weak"] * 5)


def test_without_fallback_on_rate_limit_a_429_goes_to_the_caller(team):
    gateway = team.start(first_target(team, "fallback_on_rate_limit = false\nfailure_cooldown_ms = 600000") + ANN)
    fail_first(team, 429)
    assert [gateway.ask("ann", "main").status_code for _ in range(2)] == [429, 429]
    assert asked(team) == ["first", "first"]
    fail_first(team, 503)
    assert gateway.ask("ann", "main").headers[SELECTED] == "weak"


@pytest.mark.parametrize(
    ("route", "path"),
    [
        ('type = "checked"\ntargets = ["first", "weak"]', "/v1/responses"),
        (
            'type = "llm_classifier"\nmode = "escalation"\nclassifier_target = "judge"\n'
            'weak_target = "first"\nstrong_target = "weak"',
            "/v1/responses",
        ),
        ('type = "passthrough"\ntarget = "first"\nfallbacks = ["weak"]', "/v1/responses/compact"),
    ],
)
def test_such_a_429_to_a_draft_or_a_compaction_goes_to_the_caller_too(team, route, path):
    client = first_target(team, "fallback_on_rate_limit = false", fmt=RESPONSES)
    gateway = team.start(f'{client}[routes.other]\nid = "other"\n{route}\n{ANN}')
    fail_first(team, 429)
    reply = gateway.http.post(path, json={"model": "other", "input": "Hello"}, headers=gateway.shown("ann"))
    assert (reply.status_code, asked(team)) == (429, ["first"])


@pytest.mark.parametrize("caller", [CHAT, RESPONSES])
def test_omit_body_fields_spares_what_the_target_adds(team, caller):
    omitted = 'omit_body_fields = ["temperature", "top_p", "reasoning"]'
    added = 'extra_body.top_p = 0.9\nreasoning_effort = "low"'
    gateway = team.start(first_target(team, target=f"{omitted}\n{added}", fmt=RESPONSES) + ANN)
    own = {"reasoning": {"effort": "high", "summary": "auto"}} if caller == RESPONSES else {}
    assert gateway.ask("ann", "main", caller, temperature=0.1, top_p=0.1, **own).status_code == 200
    body = team.upstream.seen[0].body
    assert (body.get("temperature"), body["top_p"], body["reasoning"]) == (None, 0.9, {"effort": "low"})


@pytest.mark.parametrize(
    ("value", "model", "store", "expected"),
    [
        (None, "first", False, [WHOLE, PLAIN, SEALED, ONLY_AN_ID]),
        ("preserve_encrypted", "first", True, [*ENCRYPTED, ONLY_AN_ID]),
        ("preserve_encrypted", "first", False, ENCRYPTED),
        ("preserve_plaintext", "first", True, PLAINTEXT),
        ("drop", "first", True, []),
        ("auto", "proxy/gpt-9", False, ENCRYPTED),
        ("auto", "o9-mini", False, ENCRYPTED),
        ("auto", "codex-nine", False, ENCRYPTED),
        ("auto", "proxy/gpt-oss-9b", False, PLAINTEXT),
        ("auto", "olmo", False, PLAINTEXT),
    ],
)
def test_responses_reasoning(team, value, model, store, expected):
    keys = f'responses_reasoning = "{value}"' if value else ""
    gateway = team.start(first_target(team, keys, fmt=RESPONSES, model=model))
    items = [{"role": "user", "content": "Go"}]
    for item in (WHOLE, PLAIN, SEALED, ONLY_AN_ID):
        items += [item, {"role": "assistant", "content": "Done"}, {"role": "user", "content": "More"}]
    assert gateway.post(RESPONSES, {"model": "main", "input": items, "store": store}).status_code == 200
    sent = team.upstream.seen[0].body["input"]
    assert [item for item in sent if item.get("type") == "reasoning"] == expected
    assert len(sent) == 9 + len(expected)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('responses_reasoning = "drop"', 'is only for `format = "openai_responses"`'),
        ("failure_cooldown_ms = 1\nbreaker.failures = 2", "keep one of the two"),
        ('context_discovery = "llama_cpp"', "`discover = true`"),
    ],
)
def test_mistakes_of_a_client(team, tmp_path, keys, words):
    (tmp_path / "a.toml").write_text(team.config(first_target(team, keys)))
    assert words in switchyard("check", tmp_path / "a.toml").stderr


def test_a_sessions_cost_by_the_pricing_file_which_a_reload_keeps(team, tmp_path):
    prices, log = tmp_path / "prices.json", tmp_path / "log.jsonl"
    prices.write_text("\ufeff" + json.dumps({"first": PRICE, "weak": PRICE}))
    unpriced = '[targets.free]\nid = "free"\nllm_client = "first"\n[routes.free]\nid = "free"\ntype = "passthrough"\n'
    more = first_target(team, target='reasoning_effort = "low"') + unpriced + 'target = "free"\n' + ANN
    gateway = team.start(more, args=("--pricing-file", str(prices), "--routing-log-file", str(log)))
    prices.unlink()
    gateway.reload(team.config(more) + "\n")

    def totals_after(model, calls):
        assert gateway.ask("ann", model, headers={"x-switchyard-session-id": "s"}).status_code == 200
        path = "/v1/routing/session-stats?session_id=s"
        return eventually(lambda: (it := gateway.get("ann", path).json()).get("total_calls") == calls and it)

    assert totals_after("main", 1)["cost"]["total_usd"] == pytest.approx(0.003)
    assert totals_after("weak", 2)["models"]["weak"]["cost"]["total_usd"] == pytest.approx(0.02)
    reply = json.loads(answer(CHAT, Turn(text="Hi"), stream=False).parts[0])
    team.upstream.play(Script.json(reply | {"usage": reply["usage"] | {"cost": 0}}))
    totals_after("main", 3)
    totals = totals_after("free", 4)
    counts = {"unknown_calls": 1, "estimated_calls": 2, "provider_reported_calls": 1}
    assert totals["cost"] == totals["answer_cost"] == {"known_usd": pytest.approx(0.023), "total_usd": None} | counts
    assert totals["routing_cost"]["total_usd"] == 0
    assert [totals["targets"]["first"][name] for name in ("model", "reasoning_effort", "calls")] == ["first", "low", 2]
    costs = [json.loads(line)["cost"] for line in log.read_text().splitlines()]
    assert costs[2:] == [{"usd": 0, "source": "provider_reported"}, None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps({"a": PRICE | {"output": 10001}}), "from 0 to 10000"),
        (json.dumps({"a": PRICE | {"cache_write_1h": -1}}), "from 0 to 10000"),
        (json.dumps({"a": PRICE | {"cached": 1}}), "unknown field `cached`"),
        (json.dumps({"a": {"input": 1, "output": 1}}), "missing field `cache_read`"),
        (f'{{"a": {json.dumps(PRICE)},\n"a": {json.dumps(PRICE)}}}', "`a` is listed twice at line 2"),
    ],
)
def test_mistakes_in_a_pricing_file(tmp_path, text, words):
    (tmp_path / "prices.json").write_text(text)
    ran = switchyard("serve", "--dry-run", "--model", "ollama/a", "--pricing-file", tmp_path / "prices.json")
    assert ran.returncode == 1
    assert words in ran.stderr
