"""Measures the CPU of one `stage_router` decision in Python, on the 400 KB agent turn, beside NVIDIA's binding.

    python bench/decision.py /abs/venv-with-nemo-switchyard-0.3.0/bin/python

Run it with a release build of `switchyard-llm` installed. Both packages are called `switchyard`, so each measurement
is a process of its own. They take turns, and the median round counts. A decision runs from the request to the step
that names the model.
"""

import argparse
import asyncio
import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

Decide = Callable[[], Awaitable[str]]


def ours(form: str, body: str) -> Decide:
    from switchyard import translation
    from switchyard.libsy import Step, algorithms

    router = algorithms.stage_router("big", "small", picker="efficient_first", confidence_threshold=0.5)
    wire = body.encode()
    neutral = translation.decode_request("anthropic_messages", wire).llm_request

    async def decide() -> str:
        request = neutral if form == "dict" else translation.decode_request("anthropic_messages", wire)
        async for step in router.run_stream(request):
            if isinstance(step, Step.CallLlm):
                return step.call.model
        raise RuntimeError("the run named no model")

    return decide


def theirs(body: str) -> Decide:
    libsy = importlib.import_module("switchyard.libsy")  # out of the type checker's sight, which knows only ours
    router = libsy.algorithms.stage_router(picker="efficient_first", confidence_threshold=0.5)
    request = in_their_form(json.loads(body))
    models = {"any": ["big", "small"], "capable": ["big"], "efficient": ["small"]}

    async def decide() -> str:
        async for step in router.run_stream(request, models):
            if isinstance(step, libsy.Step.Done):
                return str(step.outcome.selected_model_ids[0])
        raise RuntimeError("the run named no model")

    return decide


def in_their_form(body: dict) -> dict:
    def blocks(content: Any) -> list[dict]:
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(map(block, content))

    def block(given: dict) -> dict:
        if given["type"] == "tool_use":
            return {"type": "tool_call", "id": given["id"], "name": given["name"], "arguments": given["input"]}
        if given["type"] == "tool_result":
            return {"type": "tool_result", "tool_call_id": given["tool_use_id"], "content": blocks(given["content"])}
        return {"type": "text", "text": given["text"]}

    return {
        "instructions": [{"role": "system", "content": blocks(body["system"])}],
        "messages": [{"role": turn["role"], "content": blocks(turn["content"])} for turn in body["messages"]],
        "tools": [
            {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
            for tool in body["tools"]
        ],
    }


async def measure(decide: Decide, count: int) -> tuple[float, str]:
    """The microseconds of CPU for a decision, over all threads, and the model that it names."""
    for _ in range(10):
        model = await decide()
    start = time.process_time()
    for _ in range(count):
        await decide()
    return (time.process_time() - start) / count * 1e6, model


def compare(peer: str, rounds: int, count: int) -> None:
    from workloads import agent_request

    body = agent_request("anthropic_messages", "stage", 100)
    pythons = {"theirs": peer, "dict": sys.executable, "bytes": sys.executable}
    results: dict[str, list[tuple[float, str]]] = {side: [] for side in pythons}
    for _ in range(rounds):
        for side, python in pythons.items():
            command = [python, __file__, python, "--side", side, "--count", str(count)]
            results[side].append(json.loads(subprocess.check_output(command, input=body)))
    medians = {side: statistics.median(cpu for cpu, _ in runs) for side, runs in results.items()}
    names = {"theirs": "NVIDIA's, from a dict", "dict": "ours, from a dict", "bytes": "ours, from bytes"}
    for side, cpu in medians.items():
        print(f"{names[side]:22} {cpu:8.0f} µs  {cpu / medians['theirs']:5.3f}  picks {results[side][0][1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", help="a Python that has nemo-switchyard 0.3.0")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--count", type=int, default=200, help="decisions in a round")
    parser.add_argument("--side", choices=["theirs", "dict", "bytes"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side is None:
        return compare(args.peer, args.rounds, args.count)
    body = sys.stdin.buffer.read().decode()
    decide = theirs(body) if args.side == "theirs" else ours(args.side, body)
    print(json.dumps(asyncio.run(measure(decide, args.count))))


if __name__ == "__main__":
    main()
