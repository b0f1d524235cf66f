"""The real agents at a budget's cap, and Claude Code on a made-up subscription login. Start with `agents/run`."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MESSAGES, Script, Turn, answer, wait_if_midnight_is_near

from .launcher import ALL_PROVIDERS, ARGUMENTS, PROVIDERS, Launcher
from .model import Model

TOKEN = "sk-ant-oat01-made-up-login"
STOPPED = r"Switchyard's\s+budget,\s+\$200\s+a\s+day,\s+has\s+\$0\.0000\s+left"


@pytest.fixture(autouse=True)
def within_one_day():
    wait_if_midnight_is_near()


def spend_it_all(request):
    if not request.tools:
        return "A title"
    turn = Turn(text="That took it all.", input_tokens=100, cached_tokens=0, output_tokens=50_000)
    return answer(request.fmt, turn, stream=True)


@pytest.mark.parametrize("name", PROVIDERS)
def test_at_the_cap_the_agent_shows_why_it_stopped(command, provider, tmp_path, name):
    here = Launcher(command, provider, tmp_path, name, "--budget", "200/day")
    with here.in_terminal(spend_it_all) as terminal:
        terminal.enter("Do the first thing")
        terminal.wait_for("That took it all")
        terminal.enter("Do the second thing")
        terminal.wait_for(STOPPED)
        terminal.wait_until(lambda: not re.search(r"esc (to )?interrupt", terminal.screen), "the end of the turn")
        assert re.search(STOPPED, terminal.screen)
        assert not re.search("retrying|reconnecting", terminal.screen, re.IGNORECASE)
    assert len([request for request in here.requests if request.tools]) == 1


@pytest.mark.parametrize("name", ALL_PROVIDERS)
def test_without_a_terminal_it_says_why_and_ends(command, provider, tmp_path, name):
    run = Launcher(command, provider, tmp_path, name, "--budget", "0.01/day").run(lambda _: "Too dear")
    assert run.status >= 0 and run.requests == []
    assert re.search(r"Switchyard.{1,2}s\s+budget", run.out + run.err)
    assert not re.search("retrying|reconnecting", run.out + run.err, re.IGNORECASE)


def test_three_agents_at_once_stop_within_one_budget(command, provider, tmp_path):
    """Each would work for ever, at $0.03 a step."""
    here = Launcher(command, provider, tmp_path, "claude", "--budget", "0.40/day")
    here.flags += ["--price", "big=5/25", "--price", "small=2/10"]

    def work(request):
        call = (f"call_{len(model.requests)}", "Bash", {"command": f"echo {len(model.requests)}"})
        turn = Turn(calls=[call], input_tokens=14_000, cached_tokens=0, output_tokens=200)
        return answer(request.fmt, turn, stream=True)

    provider.reset()
    provider.responder = model = Model(work)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: here.execute(here.line(*ARGUMENTS["claude"]), here.settings, model), range(3)))
    spent = sum({"small": 0.03, "big": 0.075}[request.body["model"]] for request in model.requests)
    print(f"${spent:.2f} in {len(model.requests)} calls")
    assert 0.33 < spent <= 0.40
    assert [(run.status, "Switchyard's budget" in run.out) for run in runs] == [(1, True)] * 3


def on_subscription(command, provider, tmp_path, *flags):
    here = Launcher(command, provider, tmp_path, "claude")
    here.flags = ["--subscription", "--capable", "vllm/big", "--efficient", "anthropic/small", *flags]
    here.flags += ["--base-url", f"vllm={provider.url}", "--base-url", f"anthropic={provider.url}"]
    return here


def quota_is_spent():
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "You have reached your limit"}}
    reset = str(int(time.time()) + 3600)
    headers = {"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": reset}
    return Script.json(error, 429, headers)


def test_claude_code_keeps_its_login_and_goes_on_when_the_quota_is_spent(command, provider, tmp_path):
    here = on_subscription(command, provider, tmp_path)

    def plan(request):
        if request.fmt == MESSAGES and "second thing" in str(request.history):
            return quota_is_spent()
        return f"Answered by {request.body['model']}."

    with here.in_terminal(plan, CLAUDE_CODE_OAUTH_TOKEN=TOKEN, ANTHROPIC_API_KEY="sk-ant-api03-own") as terminal:
        terminal.enter("Do the first thing")
        terminal.wait_for("Answered by small")
        terminal.enter("Do the second thing")
        terminal.wait_for("Answered by big")
    logins = {(request.fmt == MESSAGES, TOKEN in f"{request.headers} {request.body}") for request in here.requests}
    assert logins == {(True, True), (False, False)}
    assert not any("x-api-key" in request.headers for request in here.requests)


def test_on_its_login_claude_code_shows_the_cap_too(command, provider, tmp_path):
    here = on_subscription(command, provider, tmp_path, "--budget", "0.01/day", "--price", "big=5/25")
    with here.in_terminal(lambda _: quota_is_spent(), CLAUDE_CODE_OAUTH_TOKEN=TOKEN) as terminal:
        terminal.enter("Do the first thing")
        terminal.wait_for(r"Switchyard's\s+budget")
        assert "temporarily" not in terminal.screen
