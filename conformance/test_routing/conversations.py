"""What callers say, and what judges make of it."""

import json

from harness import CHAT, MESSAGES, RESPONSES, Script, ask


def conversation(fmt: str, steps, stream: bool = False) -> dict:
    """A step is a user's text, or (tool, arguments, result). The assistant says "Done." before a later user text."""
    turns: list[dict] = []
    for n, step in enumerate(steps):
        if isinstance(step, str):
            turns += [{"role": "assistant", "content": "Done."}] * (n > 0) + [{"role": "user", "content": step}]
            continue
        id, (name, arguments, result) = f"call_{n}", step
        call = {"name": name, "arguments": json.dumps(arguments)}
        turns += {
            CHAT: [
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"id": id, "type": "function", "function": call}],
                },
                {"role": "tool", "tool_call_id": id, "content": result},
            ],
            RESPONSES: [
                {"type": "function_call", "call_id": id, **call},
                {"type": "function_call_output", "call_id": id, "output": result},
            ],
            MESSAGES: [
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
            ],
        }[fmt]
    return ask(fmt, fmt, stream=stream, model="main", **{"input" if fmt == RESPONSES else "messages": turns})


TASK = "Fix the parser."
READ = ("Read", {"file_path": "parser.py"}, "def parse(): ...")
EDIT = ("Edit", {"file_path": "parser.py", "old_string": "a", "new_string": "b"}, "Edited parser.py")
FAIL = (
    "Bash",
    {"command": "pytest"},
    'Traceback (most recent call last):\n  File "t.py", line 3\nAssertionError: 1 != 2',
)
PASS = ("Bash", {"command": "pytest"}, "12 passed in 0.31s")
CRASH = ("Bash", {"command": "make"}, "cc1: out of memory allocating 65536 bytes")
DOWN = Script.json({"error": {"message": "down"}}, 503)


def rated(p_solve: float, boundary: str = "supported") -> dict:
    """A capability verdict: how likely the weak model is to solve the task."""
    rule = {"supported": "SUP-1", "uncertain": "UNC-1", "unsupported": "LIM-1", "unmatched": "none"}[boundary]
    return {"crux": "parsing", "primary_rule": rule, "capability_boundary": boundary, "p_solve": p_solve}


EASY, HARD = rated(0.9), rated(0.1)


STUCK, FINE = {"escalate": True, "reason": "going in circles"}, {"escalate": False, "reason": "making progress"}


def group(name: str) -> dict:
    return {"pick": {"group": name}, "why": "it fits"}
