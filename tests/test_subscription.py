"""`--subscription`: Claude Code's own login pays for Anthropic's models. The login here is made up."""

import json
import time
import tomllib

import pytest

from harness import MESSAGES, Script, buffered, eventually
from laptop import ANSWER, PRICES, usual_reply

TOKEN = "sk-ant-oat01-made-up-login"
LOGIN = {"authorization": f"Bearer {TOKEN}", "anthropic-beta": "oauth-2025-04-20"}
STATUS, RESET = "anthropic-ratelimit-unified-status", "anthropic-ratelimit-unified-reset"
PAIR = ["--capable", "vllm/big", "--efficient", "anthropic/small"]


def refusal(headers):
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "You have reached your limit"}}
    return Script.json(error, 429, headers)


def spent_for(seconds):
    return {STATUS: "rejected", RESET: str(int(time.time()) + seconds)}


def calls(provider):
    return sum(bool(seen.raw) for seen in provider.seen)


@pytest.fixture
def anthropic(laptop):
    return laptop.provider()


@pytest.fixture
def other(laptop):
    return laptop.provider()


@pytest.fixture
def flags(anthropic, other):
    """The route's first choice is on the subscription."""
    addresses = ["--base-url", f"anthropic={anthropic.url}", "--base-url", f"vllm={other.url}"]
    return ["--subscription", *PAIR, *addresses, *PRICES]


def test_the_login_goes_to_anthropic_alone_and_is_kept_nowhere(laptop, flags, anthropic, other):
    keys = {"ANTHROPIC_API_KEY": "sk-ant-api03-own", "ANTHROPIC_AUTH_TOKEN": "own", "VLLM_API_KEY": "sk-other"}
    launch = laptop.launch(*flags, "--log-file", "log", "--budget", "5/day", **keys)
    assert launch.ask(LOGIN).status_code == 200
    anthropic.play(refusal(spent_for(3600)))
    assert launch.ask(LOGIN).status_code == 200
    said = launch.end()
    assert [(it.headers["authorization"], it.headers.get("x-api-key")) for it in anthropic.seen] == [
        (LOGIN["authorization"], None)
    ] * 2
    assert other.seen[-1].headers["authorization"] == "Bearer sk-other"
    assert not any("oat01" in f"{it.headers} {it.raw}" or "oauth" in str(it.headers) for it in other.seen)
    files = [path for path in laptop.home.rglob("*") if path.is_file()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == [] and TOKEN not in said
    variables = (laptop.home / "agent.env").read_text()
    assert "ANTHROPIC_API_KEY=" not in variables and "ANTHROPIC_AUTH_TOKEN=" not in variables


def test_its_calls_are_not_dollars_spent(laptop, flags, anthropic):
    body = buffered(MESSAGES, ANSWER)
    advice = {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 9000, "output_tokens": 900}
    body["usage"] |= {"server_tool_use": {"web_search_requests": 3}, "iterations": [advice]}
    anthropic.play(Script.json(body))
    launch = laptop.launch(*flags, "--budget", "0.001/day")
    assert [launch.ask(LOGIN).status_code for _ in range(3)] == [200] * 3
    assert launch.http.get("/v1/stats").json()["total_cost_usd"] == 0
    said = launch.end()
    assert "Calls to small are on your subscription" in said and "$0.0000 of the budget" in said
    total = laptop.spent()
    assert (total["calls"], total["cost_usd"], total["unpriced_calls"]) == (3, 0, 0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("says", [spent_for, lambda seconds: {"retry-after": str(seconds)}])
def test_a_spent_quota_is_passed_over_until_it_resets(laptop, flags, anthropic, other, says, stream):
    gateway = laptop.serve(*flags)
    anthropic.play(refusal(says(3600)))
    assert [gateway.ask(LOGIN, stream=stream).status_code for _ in range(3)] == [200] * 3
    assert (calls(anthropic), calls(other)) == (1, 3)

    # Another login has a quota of its own.
    second = {"authorization": "Bearer sk-ant-oat01-another"}
    anthropic.play(refusal(says(2)))
    assert gateway.ask(second, stream=stream).status_code == 200
    assert (calls(anthropic), calls(other)) == (2, 4)
    eventually(lambda: gateway.ask(second, stream=stream).is_success and calls(anthropic) == 3)
    assert "quota is spent" in gateway.end()


def test_paid_extra_usage_is_left_after_one_call(laptop, flags, anthropic, other):
    anthropic.play(Script.json(buffered(MESSAGES, ANSWER), 200, spent_for(3600)))
    gateway = laptop.serve(*flags)
    assert [gateway.ask(LOGIN).status_code for _ in range(3)] == [200] * 3
    assert (calls(anthropic), calls(other)) == (1, 2)


def test_a_refusal_with_quota_left_is_retried(laptop, flags, anthropic, other):
    anthropic.play(refusal(spent_for(3600) | {STATUS: "allowed"}))
    assert laptop.serve(*flags).ask(LOGIN).status_code == 200
    assert (calls(anthropic), calls(other)) == (2, 0)


def test_with_no_other_model_the_agent_gets_the_refusal(laptop, anthropic):
    gateway = laptop.serve("--subscription", "--model", "anthropic/big", "--base-url", anthropic.url)
    spent = spent_for(3600)
    anthropic.play(refusal(spent))
    reply = gateway.ask(LOGIN)
    assert (reply.status_code, reply.headers[RESET], calls(anthropic)) == (429, spent[RESET], 1)
    assert gateway.ask(LOGIN).status_code == 200


def test_with_the_budget_spent_too_that_is_what_the_agent_hears(laptop, flags, anthropic, other):
    gateway = laptop.serve(*flags, "--budget", "0.001/day")
    anthropic.responder = lambda _: refusal(spent_for(3600))
    assert all("Switchyard's budget" in gateway.ask(LOGIN).text for _ in range(2))
    assert calls(other) == 0
    anthropic.responder = usual_reply
    assert gateway.ask(LOGIN).status_code == 200


@pytest.mark.parametrize("headers", [{"x-api-key": "sk-ant-api03-x"}, {"authorization": "Bearer sk-ant-api03-x"}])
def test_an_api_key_is_not_billed_in_silence(laptop, flags, anthropic, headers):
    reply = laptop.serve(*flags).ask(headers)
    assert (reply.status_code, calls(anthropic)) == (400, 0) and "`/login`" in reply.text


def test_another_provider_with_anthropics_format_never_gets_the_login(laptop):
    models = ["init", "-", "--subscription", "--capable", "anthropic/claude-opus-5-5", "--efficient", "anthropic/glm"]
    clients = tomllib.loads(laptop.run(*models, "--base-url", "efficient=http://127.0.0.1:1").stdout)["llm_clients"]
    forwarding = {it["base_url"]: it.get("forward_auth", False) for it in clients.values()}
    assert forwarding == {"https://api.anthropic.com": True, "http://127.0.0.1:1": False}
    addresses = ["--base-url", "efficient=http://127.0.0.1:1", "--base-url", "capable=http://127.0.0.1:2"]
    assert "to one address" in laptop.run(*models, *addresses).stderr


def test_mistakes_say_what_to_do(laptop, flags):
    assert "`--subscription`" in laptop.run("launch", "claude", "--model", "anthropic/big").stderr
    assert "--subscription" not in laptop.run("launch", "claude", "--model", "openai/big").stderr
    assert "name one as `anthropic/MODEL`" in laptop.run("launch", "claude", "--subscription", "-m", "vllm/m").stderr
    (laptop.home / "codex").symlink_to("claude")
    assert "for Claude Code alone" in laptop.run("launch", "codex", *flags).stderr
    config = laptop.run("init", "-", *flags).stdout.replace("forward_auth = true", "")
    (laptop.home / "a.toml").write_text(config)
    assert "add `forward_auth = true`" in laptop.run("check", "a.toml").stderr


def test_the_json_summary_names_its_models(laptop, flags):
    assert json.loads(laptop.launch(*flags, "--json").end())["subscription_models"] == ["small"]


def test_a_budget_that_runs_low_moves_work_to_the_subscription(laptop, anthropic, other):
    models = ["--capable", "anthropic/big", "--efficient", "vllm/small", *PRICES]
    addresses = ["--base-url", f"anthropic={anthropic.url}", "--base-url", f"vllm={other.url}"]
    gateway = laptop.serve("--subscription", *models, *addresses, "--budget", "0.025/day")
    assert [gateway.ask(LOGIN).status_code for _ in range(5)] == [200] * 5
    assert (calls(other), calls(anthropic)) == (2, 3)


def test_a_condition_does_not_hold_the_work_on_a_spent_quota(laptop, anthropic, other):
    anthropic.responder = lambda _: refusal(spent_for(3600))
    models = ["--capable", "vllm/big", "--efficient", "vllm/small", "--long-context", "anthropic/long"]
    addresses = ["--base-url", f"anthropic={anthropic.url}", "--base-url", f"vllm={other.url}"]
    launch = laptop.launch("--subscription", *models, "--long-context-above", "10", *addresses)
    assert [launch.ask(LOGIN).status_code for _ in range(2)] == [200, 200]
    assert (calls(anthropic), [seen.body["model"] for seen in other.seen if seen.raw]) == (1, ["small"] * 2)
