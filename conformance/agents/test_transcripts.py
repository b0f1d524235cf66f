"""`whatif` reads what real agents wrote, and counts the tokens that the provider reported. Start with `agents/run`."""

import json
import shlex
import subprocess

import pytest

from harness import MESSAGES, RESPONSES, Script

from .programs import AGENTS, PROMPT
from .test_agents import OVERFLOWS, chore
from .workbench import Bench

CONFIG = """
schema_version = 1
llm_clients.a = { format = "openai_chat", base_url = "http://127.0.0.1:9/v1" }
targets.big = { id = "large-model", llm_client = "a", price = { input = 2, cached_input = 0.2, output = 12 } }
targets.small = { id = "small-model", llm_client = "a", price = { input = 0.5, cached_input = 0.05, output = 3 } }
routes.auto = { id = "auto", type = "auto", capable_target = "big", efficient_target = "small" }
"""


@pytest.fixture(params=["claude", "codex", "codex_freeform", "codex_code_mode"])
def here(request, command, provider, tmp_path):
    fmt = MESSAGES if request.param == "claude" else RESPONSES
    return Bench(command, provider, tmp_path, AGENTS[request.param], (fmt,))


def whatif(here):
    config = here.temporary / "whatif.toml"
    config.write_text(CONFIG)
    folder = here.home / (".claude/projects" if here.agent.program == "claude" else "sessions")
    command = [shlex.split(here.command)[0], "whatif", "--config", config, "--json", folder]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert report["skipped"] == []
    return report


def assert_same_tokens(report, requests, unreplayed=0):
    answers = [request.answer for request in requests if request.answer]
    assert (report["turns"], report["estimated_turns"]) == (len(answers) - unreplayed, 0)
    assert (report["unreplayed_tokens"]["input"] > 0) == (unreplayed > 0)
    assert report["tokens"] == {
        "input": sum(answer.input_tokens for answer in answers),
        "cached_input": sum(answer.cached_tokens for answer in answers),
        "cache_write": 0,
        "output": sum(answer.output_tokens for answer in answers),
    }


def test_a_chore_and_its_resumption(here):
    first, second = chore(here), here.run(lambda request: "Nothing is left.", resume=True)
    second.assert_answered("Nothing is left.")
    report = whatif(here)
    assert_same_tokens(report, first.requests + second.requests)
    assert report["conversations"] == 1


def test_a_route_sees_the_tool_results(here):
    crash = here.agent.shell("echo 'cc1: out of memory'; exit 1")
    run = here.run(lambda request: "It failed." if request.results else [crash])
    run.assert_answered("It failed.")
    (route,) = whatif(here)["routes"]
    assert {model["target"]: model["turns"] for model in route["low"]["models"]} == {"big": 1, "small": 1}


def test_a_sub_agent_is_a_conversation_of_its_own(here):
    if here.agent.model == "gpt-5.5":
        pytest.skip("under this name, Codex hides its sub-agent tools")

    def plan(request):
        history = json.dumps(request.history)
        if PROMPT not in history:
            return "SLOES_COUNTED"
        if "SLOES_COUNTED" in history:
            return "The report is in."
        return [here.agent.delegate("Count the sloes.", request)] if len(request.results) < 3 else "No report came."

    run = here.run(plan)
    run.assert_answered("The report is in.")
    report = whatif(here)
    assert_same_tokens(report, run.requests)
    assert report["conversations"] == 2


def test_a_compaction(here):
    def plan(request):
        history = json.dumps(request.history)
        if "SUMMARY_SO_FAR" in history:
            return "Finished after compacting."
        if "seq 1 900" in history and (not request.tools or "summary" in json.dumps(request.history[-1])):
            return "<summary>SUMMARY_SO_FAR</summary>"
        if len(request.results) < 3:
            return [here.agent.shell(f"seq 1 {900 + len(request.results)} | xargs")]
        return Script.json(OVERFLOWS[request.fmt][1], 400)

    runs = [here.run(plan)]
    if runs[0].status:  # Codex gives up the turn, and compacts before the next
        runs.append(here.run(plan, resume=True))
    runs[-1].assert_answered("Finished after compacting.")
    unreplayed = int(here.agent.program == "claude")  # it counts the summary's tokens, but writes no reply
    assert_same_tokens(whatif(here), [request for run in runs for request in run.requests], unreplayed)


def test_a_fork_does_not_count_its_past_again(here, monkeypatch):
    first, launch = chore(here), here.agent.launch

    def fork(url, home, resume):
        arguments, settings = launch(url, home, resume)
        if here.agent.program == "claude":
            return [*arguments, "--fork-session"], settings
        (transcript,) = home.glob("sessions/**/*.jsonl")
        return ["exec", "fork", transcript.stem[-36:], *arguments[3:]], settings

    monkeypatch.setattr(here.agent, "launch", fork)
    second = here.run(lambda request: "Nothing is left.", resume=True)
    second.assert_answered("Nothing is left.")
    assert_same_tokens(whatif(here), first.requests + second.requests)
