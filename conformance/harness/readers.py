"""Reads reply bytes with the official OpenAI and Anthropic SDKs, as a user's program would."""

import json
import re
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from .wire import CHAT, MESSAGES, RESPONSES

_HELLO: list = [{"role": "user", "content": "Hello"}]


@dataclass
class Reply:
    """A reply in no format's terms. `stop` is end, tools, length or filtered; `input_tokens` includes cached ones."""

    text: str
    reasoning: str
    calls: list[tuple[str, str, object]]
    stop: str
    input_tokens: int | None
    cached_tokens: int
    output_tokens: int | None
    final: dict = field(default_factory=dict, repr=False, compare=False)


def read(fmt: str, body: bytes, *, stream: bool = False) -> Reply:
    """Raises whatever the SDK raises, and AssertionError for a stream that never finishes."""
    kind = "text/event-stream" if stream else "application/json"
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers={"content-type": kind}, content=body))
    http = httpx2.Client(transport=transport, trust_env=False)
    options: dict = {"api_key": "unused", "base_url": "http://127.0.0.1", "max_retries": 0, "http_client": http}
    if fmt == MESSAGES:
        return _message(anthropic.Anthropic(**options), stream)
    return {CHAT: _chat, RESPONSES: _response}[fmt](openai.OpenAI(**options), stream)


def sse_events(body: bytes) -> list[dict]:
    """The JSON payloads of an event stream, without Chat's `[DONE]`."""
    frames = re.sub(r"\r\n?", "\n", body.decode()).split("\n\n")
    datas = (
        "\n".join(line[5:].removeprefix(" ") for line in f.split("\n") if line.startswith("data:")) for f in frames
    )
    return [json.loads(data) for data in datas if data and data != "[DONE]"]


def _fields(model: openai.BaseModel | anthropic.BaseModel) -> dict:
    return model.to_dict(warnings=False)


def _arguments(text: str | None) -> object:
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text


def _chat(client: openai.OpenAI, stream: bool) -> Reply:
    if stream:
        state, counted = ChatCompletionStreamState(), None
        for chunk in client.chat.completions.create(model="m", messages=_HELLO, stream=True):
            state.handle_chunk(chunk)
            counted = chunk.usage or counted  # a later chunk may say `"usage": null`
        final = _fields(state.current_completion_snapshot)
        if counted:
            final["usage"] = _fields(counted)
    else:
        final = _fields(client.chat.completions.create(model="m", messages=_HELLO))
    choice, usage = final["choices"][0], final.get("usage") or {}
    message, finish = choice["message"], choice.get("finish_reason")
    assert finish, "no finish_reason"
    assert isinstance(message.get("content") or "", str), "content is not a string"
    calls = [
        (c.get("id"), c["function"].get("name"), _arguments(c["function"].get("arguments")))
        if c.get("function")
        else (c.get("id"), c["custom"]["name"], c["custom"]["input"])
        for c in message.get("tool_calls") or []
    ]
    return Reply(
        message.get("content") or message.get("refusal") or "",
        message.get("reasoning_content") or message.get("reasoning") or "",
        calls,
        {"tool_calls": "tools", "length": "length", "content_filter": "filtered"}.get(finish, "end"),
        usage.get("prompt_tokens"),
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        usage.get("completion_tokens"),
        final,
    )


def _response(client: openai.OpenAI, stream: bool) -> Reply:
    if stream:
        with client.responses.stream(model="m", input="Hello") as opened:
            seen = list(opened)
        assert seen and seen[-1].type in ("response.completed", "response.incomplete"), "no closing event"
        final = _fields(seen[-1].response)
    else:
        final = _fields(client.responses.create(model="m", input="Hello"))
    items, usage = final["output"], final.get("usage") or {}
    assert final.get("status") not in ("queued", "in_progress"), "the response is not finished"
    parts = [p for i in items if i["type"] == "message" for p in i["content"]]
    if stream:
        assert items or not any(e.type == "response.output_item.done" for e in seen), (
            "the closing event lacks the output"
        )
        streamed = "".join(e.delta for e in seen if e.type == "response.output_text.delta")
        assert streamed == "".join(p.get("text", "") for p in parts), "the deltas and the closing event disagree"
    calls = [
        (i["call_id"], i["name"], _arguments(i["arguments"]) if i["type"] == "function_call" else i["input"])
        for i in items
        if i["type"] in ("function_call", "custom_tool_call")
    ]
    cut_short = (final.get("incomplete_details") or {}).get("reason", "")
    return Reply(
        "".join(p.get("text") or p.get("refusal") or "" for p in parts),
        "".join(
            p["text"] for i in items if i["type"] == "reasoning" for p in i.get("content") or i.get("summary") or []
        ),
        calls,
        {"max_output_tokens": "length", "content_filter": "filtered"}.get(cut_short, "tools" if calls else "end"),
        usage.get("input_tokens"),
        (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        usage.get("output_tokens"),
        final,
    )


def _message(client: anthropic.Anthropic, stream: bool) -> Reply:
    if stream:
        with client.messages.stream(model="m", max_tokens=1, messages=_HELLO) as opened:
            kinds = [event.type for event in opened]
            assert kinds.count("message_stop") == 1 and kinds[-1] == "message_stop", "not one closing message_stop"
            final = _fields(opened.get_final_message())
    else:
        final = _fields(client.messages.create(model="m", max_tokens=1, messages=_HELLO))
    blocks, usage, stop = final["content"], final["usage"], final.get("stop_reason")
    assert stop, "no stop_reason"
    cached = usage.get("cache_read_input_tokens") or 0
    return Reply(
        "".join(b["text"] for b in blocks if b["type"] == "text"),
        "".join(b["thinking"] for b in blocks if b["type"] == "thinking"),
        [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"],
        {
            "tool_use": "tools",
            "max_tokens": "length",
            "model_context_window_exceeded": "length",
            "refusal": "filtered",
        }.get(stop, "end"),
        (usage.get("input_tokens") or 0) + cached + (usage.get("cache_creation_input_tokens") or 0),
        cached,
        usage.get("output_tokens"),
        final,
    )
