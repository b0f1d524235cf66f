"""One caller and one provider of different formats, and a request as the model reads it."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from harness import CHAT, FORMATS, MESSAGES, RESPONSES, Gateway, Turn, Upstream, answer, ask, violations

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["path"],
}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PDF = "JVBERi0xLjQKJSVFT0YK"


@dataclass
class Hop:
    """A caller in one format, served by a provider in another. Builds histories in the caller's format."""

    gateway: Gateway
    upstream: Upstream
    caller: str
    provider: str

    def tool(self, name: str, schema: dict | None = SCHEMA, **fields: object) -> dict:
        key = "input_schema" if self.caller == MESSAGES else "parameters"
        tool = {"name": name, "description": "A tool."} | ({} if schema is None else {key: schema}) | fields
        return {CHAT: {"type": "function", "function": tool}, RESPONSES: {"type": "function", **tool}, MESSAGES: tool}[
            self.caller
        ]

    def calls(self, *calls: tuple[str, str, dict | str]) -> list[dict]:
        """One assistant turn. A call is (id, name, arguments); arguments given as a string are sent as they are."""
        if self.caller == MESSAGES:
            return [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls],
                }
            ]
        functions = [(i, {"name": n, "arguments": a if isinstance(a, str) else json.dumps(a)}) for i, n, a in calls]
        if self.caller == RESPONSES:
            return [{"type": "function_call", "call_id": i, **f} for i, f in functions]
        return [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": i, "type": "function", "function": f} for i, f in functions],
            }
        ]

    def results(self, *results: tuple[str, object]) -> list[dict]:
        if self.caller == MESSAGES:
            return [user([{"type": "tool_result", "tool_use_id": i, "content": c} for i, c in results])]
        if self.caller == RESPONSES:
            return [{"type": "function_call_output", "call_id": i, "output": c} for i, c in results]
        return [{"role": "tool", "tool_call_id": i, "content": c} for i, c in results]

    def post(self, history: list[dict], *, stream: bool | None = False, **fields: object):
        body = ask(self.caller, self.provider, stream=stream) | ({"stream": None} if stream is None else {})
        return self.gateway.post(
            self.caller, body | {"input" if self.caller == RESPONSES else "messages": history} | fields
        )

    def forward(self, history: list[dict], **fields: object) -> dict:
        """Makes a request that has to succeed, and returns what the provider was sent."""
        self.upstream.play(answer(self.provider, Turn(text="ok")))
        response = self.post(history, **fields)
        assert response.status_code == 200, response.text
        return self.sent()

    def sent(self) -> dict:
        """The provider's latest request, which it must have no reason to refuse."""
        body = self.upstream.seen[-1].body
        assert violations(self.provider, body) == [], body
        return body


def hops(caller: str | None = None, provider: str | None = None):
    """Runs a test for each pair of different formats, or only for those with this caller or this provider."""
    pairs = [(c, p) for c in FORMATS for p in FORMATS if c != p and caller in (None, c) and provider in (None, p)]
    return pytest.mark.parametrize("hop", pairs, indirect=True, ids=["-".join(pair) for pair in pairs])


def user(content: object) -> dict:
    return {"role": "user", "content": content}


class Piece(NamedTuple):
    """Something the model reads. `kind` is system, user, assistant, reasoning, call, result, image or file."""

    kind: str
    value: object
    id: str | None = None  # of a call or result; for reasoning, its signature
    name: str | None = None


def prompt(body: dict) -> list[Piece]:
    """A request of any format as the model reads it, in order. Images and files come out as URLs."""
    pieces = _parts("system", body.get("system") or body.get("instructions"))
    items = body.get("messages") or body["input"]
    for item in [user(items)] if isinstance(items, str) else items:
        kind, role = item.get("type"), item.get("role")
        if kind in ("function_call", "custom_tool_call"):
            pieces.append(_call(item["call_id"], item))
        elif kind in ("function_call_output", "custom_tool_call_output") or role == "tool":
            pieces += _result(item.get("call_id") or item["tool_call_id"], item.get("output", item.get("content")))
        elif kind == "reasoning":
            text = "".join(part["text"] for part in item.get("content") or item.get("summary") or [])
            pieces.append(Piece("reasoning", text, item.get("encrypted_content")))
        elif role:
            pieces += _parts("reasoning", item.get("reasoning_content") or item.get("reasoning"))
            pieces += _parts("system" if role == "developer" else role, item.get("content"))
            pieces += [
                _call(call["id"], call.get("function") or call["custom"]) for call in item.get("tool_calls") or []
            ]
    return pieces


def _call(id: str, call: dict) -> Piece:
    return Piece("call", json.loads(call["arguments"]) if "arguments" in call else call["input"], id, call["name"])


def _result(id: str, content: object) -> list[Piece]:
    inner = _parts("result", content)
    return [
        Piece("result", "\n".join(p.value for p in inner if p.kind == "result"), id),
        *(p for p in inner if p.kind != "result"),
    ]


def _parts(role: str, content: object) -> list[Piece]:
    pieces = []
    for part in [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []:
        match part["type"]:
            case "text" | "input_text" | "output_text":
                pieces.append(Piece(role, part["text"]))
            case "image_url" | "input_image":
                pieces.append(
                    Piece("image", part["image_url"]["url"] if part["type"] == "image_url" else part["image_url"])
                )
            case "file" | "input_file":
                pieces.append(
                    Piece("file", part.get("file", part).get("file_data"), name=part.get("file", part).get("filename"))
                )
            case "image" | "document":
                source = part["source"]
                url = (
                    f"data:{source['media_type']};base64,{source['data']}"
                    if source["type"] == "base64"
                    else f"link:{source.get('url')}"
                )
                pieces.append(Piece("image" if part["type"] == "image" else "file", url))
            case "thinking" | "redacted_thinking":
                pieces.append(Piece("reasoning", part.get("thinking"), part.get("signature") or part.get("data")))
            case "tool_use":
                pieces.append(_call(part["id"], part))
            case "tool_result":
                pieces += _result(part["tool_use_id"], part.get("content"))
    return pieces


def values(body: dict, *kinds: str) -> list:
    return [piece.value for piece in prompt(body) if piece.kind in kinds]


def words(body: dict, *kinds: str) -> str:
    """The text of these kinds of piece, by default all the text that is billed as such."""
    return "\n".join(values(body, *kinds or ("system", "user", "assistant", "result")))


def exchanges(body: dict) -> list[tuple[str, object, str | None]]:
    """(name, arguments, result) for each call, paired by id as a provider pairs them."""
    pieces = prompt(body)
    return [
        (call.name, call.value, next((p.value for p in pieces[at:] if p.kind == "result" and p.id == call.id), None))
        for at, call in enumerate(pieces)
        if call.kind == "call"
    ]


def call_ids(body: dict) -> list[str]:
    return [piece.id for piece in prompt(body) if piece.kind == "call"]


def offered(body: dict) -> dict[str, dict]:
    """The tools that the caller would run, by name. The schema is under `parameters` in every format."""
    tools = [
        t.get("function") or t.get("custom") or t
        for t in body.get("tools") or []
        if t.get("type", "custom") in ("function", "custom")
    ]
    return {t["name"]: {"parameters": t.get("input_schema")} | t for t in tools}


def tool_choice(fmt: str, choice: str) -> object:
    """`none`, `required` or the name of a tool, as `fmt` spells it."""
    if choice in ("none", "required"):
        return {"type": choice.replace("required", "any")} if fmt == MESSAGES else choice
    return {
        CHAT: {"type": "function", "function": {"name": choice}},
        RESPONSES: {"type": "function", "name": choice},
        MESSAGES: {"type": "tool", "name": choice},
    }[fmt]


def effort(fmt: str, level: str = "high") -> dict:
    """The fields with which a caller asks for reasoning and keeps the history itself."""
    return {
        CHAT: {"reasoning_effort": level},
        RESPONSES: {
            "reasoning": {"effort": level, "summary": "auto"},
            "store": False,
            "include": ["reasoning.encrypted_content"],
        },
        MESSAGES: {"thinking": {"type": "enabled", "budget_tokens": 4000}, "max_tokens": 16000},
    }[fmt]


def thinks(body: dict) -> bool:
    return (body.get("thinking") or {}).get("type") in ("enabled", "adaptive")
