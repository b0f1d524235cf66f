"""A `checked` route whose check is a Python function."""

import asyncio
import json
import subprocess
import sys

import pytest

from switchyard import ConfigError
from switchyard.libsy import Step, algorithms


def run(check, **options):
    """The calls of a run in which each model says its name, and its decision."""
    route, calls = algorithms.checked(["small", "big"], check=check, **options), []
    for step in route.run_stream({"messages": [{"role": "user", "content": "Hi"}]}):
        match step:
            case Step.CallLlm(call):
                calls.append(call)
                call.respond({"content": call.candidates[0]})
            case Step.Decision(made):
                decision = made
    return calls, decision


async def wants_big(given):
    return {"pass": given["text"] == "big", "feedback": f"{given['model']} IS TOO SMALL"}


async def hangs(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("check", [None, lambda given: given["request"]["messages"][0]["role"] == "user"])
def test_a_reply_that_passes_is_served(check):
    calls, decision = run(check)
    assert (len(calls), decision.model) == (1, "small")


def test_the_next_target_is_given_the_feedback():
    calls, decision = run(wants_big)
    assert (decision.model, decision.evidence["check"]) == ("big", "passed")
    assert "small IS TOO SMALL" in json.dumps(calls[1].request.llm_request["messages"][-1])


@pytest.mark.parametrize("check", [lambda _: 1 / 0, lambda _: None, lambda _: {"pass": "no"}, hangs])
def test_a_check_that_raises_hangs_or_says_nothing_is_broken(check):
    _, decision = run(check, check_timeout=0.05)
    assert (decision.model, decision.evidence["escalated_on"]) == ("big", "broken")


HANGS = """
import asyncio, threading
from switchyard.libsy import algorithms

async def call_model(target, request):
    return {"content": target}

route = algorithms.checked(["small", "big"], check=lambda _: threading.Event().wait(), check_timeout=0.05)
print(asyncio.run(route.run({"messages": [{"role": "user", "content": "Hi"}]}, call_model)).served_model)
"""


def test_a_plain_check_that_hangs_does_not_keep_the_program_from_ending():
    ended = subprocess.run([sys.executable, "-c", HANGS], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (0, "big\n")


def test_the_check_must_be_a_function():
    with pytest.raises(ConfigError, match="must be a function"):
        algorithms.checked(["small", "big"], check={"url": "http://127.0.0.1:1"})
