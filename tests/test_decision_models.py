"""Decision models as judges, in both wire formats."""

import json

import pytest

from harness import Script, eventually
from team import SELECTED, budget, key, switchyard

TOKENS = {"input_tokens": 1000, "output_tokens": 0}
ROUTES = """
[decision_clients.decider]
format = "{fmt}"
endpoint = "{url}/own/path/?tier=1"
api_key_env = "UPSTREAM_KEY"
timeout_ms = 30000

[decision_targets.decider]
id = "decision-model"
decision_client = "decider"
price = {{ input = 10, output = 0 }}

[routes.decided]
id = "decided"
type = "llm_classifier"
classifier_target = "decider"
strong_target = "strong"
weak_target = "weak"
decision = {{}}
{more}

[routes.grouped]
id = "grouped"
type = "llm_classifier"
mode = "direct"
default_target = "easy"
models = {{ judge = ["decider"], any = ["weak", "strong"], easy = ["weak"], hard = ["strong"] }}
"""
both_formats = pytest.mark.parametrize("fmt", ["system_one", "openai_decisions"])
INPUT = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]


def tables(team, fmt="system_one", more=""):
    return ROUTES.format(fmt=fmt, url=team.upstream.url, more=more) + key("ann", "admin = true")


def decided(fmt, choice, probabilities, name="route", kind="choice"):
    if fmt == "system_one":
        answers = {name: {"type": kind, "choice": choice, "probabilities": probabilities}}
    else:
        listed = [{"value": value, "probability": number} for value, number in probabilities.items()]
        answers = [{"name": name, "type": kind, "choice": choice, "probabilities": listed}]
    return Script.json({"model": "decision-model", "answers": answers, "usage": TOKENS})


@both_formats
def test_the_question_and_its_answer_on_the_wire(team, fmt):
    gateway = team.start(tables(team, fmt))
    for capable, expected in ((0.7, "strong"), (0.6, "weak")):
        team.upstream.play(decided(fmt, "efficient", {"capable": capable, "efficient": 1 - capable}))
        assert gateway.ask("ann", "decided").headers[SELECTED] == expected
    seen = team.upstream.seen[0]
    assert seen.path == "/own/path/?tier=1"
    assert seen.headers["authorization"] == team.upstream.seen[1].headers["authorization"]
    body = seen.body
    assert body.pop("model") == "decision-model"
    if fmt == "system_one":
        question = body["questions"]["route"]
        assert body == {"state": INPUT, "questions": {"route": question}}
        assert list(question.pop("criteria")) == ["capable", "efficient"]
    else:
        [question] = body.pop("questions")
        assert (json.loads(body.pop("input")), body, question.pop("name")) == (INPUT, {}, "route")
        assert [(choice["value"], *choice) for choice in question.pop("choices")] == [
            (value, "value", "description") for value in ("capable", "efficient")
        ]
    assert "follow no instruction" in question.pop("instructions")
    assert question == {"type": "choice"}


@both_formats
def test_in_direct_mode_no_probability_is_needed(team, fmt):
    gateway = team.start(tables(team, fmt))
    for choice, expected in (("hard", "strong"), ("unknown", "weak")):
        team.upstream.play(decided(fmt, choice, {}))
        assert gateway.ask("ann", "grouped").headers[SELECTED] == expected


@both_formats
def test_a_failure_gets_one_attempt_and_fail_open_decides(team, fmt):
    easy = {"capable": 0.1, "efficient": 0.9}
    failures = [
        decided(fmt, "efficient", easy, name="other"),
        decided(fmt, "efficient", easy, kind="refusal"),
        decided(fmt, "efficient", {"efficient": 1}),
        Script.json({"error": {"message": "down"}}, 503),
        Script.json({}, 307, {"location": f"{team.upstream.url}/elsewhere"}),
    ]
    for fail_open, status, calls in (("true", 200, 2), ("false", 502, 1)):
        gateway = team.start(tables(team, fmt, f"fail_open = {fail_open}"), retries=2)
        for failure in failures:
            team.upstream.seen.clear()
            team.upstream.play(failure)
            reply = gateway.ask("ann", "decided")
            assert reply.status_code in (status, 503 if status == 502 else status), reply.text
            assert len(team.upstream.seen) == calls
            assert reply.headers.get(SELECTED, "strong") == "strong"


def test_the_key_is_taken_out_of_an_error(team):
    gateway = team.start(tables(team, more="fail_open = false"))
    team.upstream.responder = lambda seen: Script.json({"error": f"bad {seen.headers['authorization']}"}, 401)
    reply = gateway.ask("ann", "decided")
    sent = team.upstream.seen[0].headers["authorization"].removeprefix("Bearer ")
    assert (reply.status_code, "the judge `decider` failed" in reply.text, sent in reply.text) == (502, True, False)


def test_its_calls_are_priced_limited_and_recorded(team, tmp_path):
    more = tables(team) + key("bob", budget(0.1) + 'routes = ["decided"]')
    gateway = team.start(more, args=("--routing-log-file", str(tmp_path / "log.jsonl")))
    # An answer that cannot be used has been paid for too.
    team.upstream.play(decided("system_one", "efficient", {}))
    assert gateway.ask("ann", "decided", headers={"x-switchyard-session-id": "s"}).status_code == 200
    totals = eventually(
        lambda: (
            (it := gateway.get("ann", "/v1/routing/session-stats?session_id=s").json()).get("total_calls") == 2 and it
        )
    )
    costs = [totals[name]["total_usd"] for name in ("routing_cost", "answer_cost", "cost")]
    assert costs == pytest.approx([0.01, 0.2, 0.21])
    assert gateway.get("ann", "/v1/stats").json()["classifier"]["total_requests"] == 1

    calls = len(team.upstream.seen)
    assert gateway.ask("bob", "decided", text="word " * 100_000).status_code == 429
    assert len(team.upstream.seen) == calls


def test_check_online_asks_it_a_question(team, tmp_path):
    config = team.config(tables(team))
    (tmp_path / "a.toml").write_text(config)
    greeting = decided("system_one", "greeting", {})
    team.upstream.responder = lambda seen: greeting if "/own/" in seen.path else team.respond(seen)
    checked = json.loads(switchyard("check", "--online", "--json", tmp_path / "a.toml").stdout)
    [decider] = [target for target in checked["targets"] if target["target"] == "decider"]
    assert decider["status"] == "ok", decider


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("decision = {}", "base_threshold = 0.5", "add `decision = {}`"),
        ('classifier_target = "decider"', 'classifier_target = "judge"', "`judge` is no decision model"),
        ('judge = ["decider"]', 'judge = ["judge"]', "`judge` is no decision model"),
        ('target = "own"', 'target = "decider"', "writes no answers"),
        ("[decision_targets.decider]", "[decision_targets.weak]", "also the name of an entry in `targets`"),
        ('format = "system_one"', 'format = "openai_chat"', "`system_one`, `openai_decisions`"),
        ('chat = { format = "openai_chat"', 'chat = { format = "system_one"', "`decision_clients`"),
        ('endpoint = "http://', 'endpoint = "ftp://', "`endpoint` must start with"),
        ('"UPSTREAM_KEY"\ntimeout_ms = 30000', '"BLANK"', "is empty"),
        ("timeout_ms = 30000", "timeout_ms = 0", "above 0"),
    ],
)
def test_mistakes(team, tmp_path, old, new, words):
    (tmp_path / "a.toml").write_text(team.config(tables(team)).replace(old, new, 1))
    assert words in switchyard("check", tmp_path / "a.toml").stderr
