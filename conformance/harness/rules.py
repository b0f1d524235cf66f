"""The request rules that OpenAI and Anthropic enforce with HTTP 400.

Other providers of these formats let some of them pass, but a gateway cannot count on that.
"""

import re
from collections.abc import Iterator

from .wire import CHAT, MESSAGES, RESPONSES

_OPENAI_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ANTHROPIC_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_ANTHROPIC_ID = re.compile(r"[a-zA-Z0-9_-]+")


def violations(fmt: str, body: dict) -> list[str]:
    """Why a provider of `fmt` would refuse `body`. Empty when it would not."""
    return list({CHAT: _chat, RESPONSES: _responses, MESSAGES: _messages}[fmt](body))


def _chat(body: dict) -> Iterator[str]:
    waiting: set[str] = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                yield "a tool message answers no call of the assistant message before it"
            waiting.discard(message.get("tool_call_id"))
            if isinstance(message["content"], list) and any(p["type"] != "text" for p in message["content"]):
                yield "a tool message holds more than text"
            continue
        if waiting:
            yield "a tool call is not followed by its tool message"
        calls = message.get("tool_calls")
        if calls == []:
            yield "tool_calls is empty"
        if message.get("content") is None and not calls:
            yield "a message has no content"
        waiting = {call["id"] for call in calls or []}
        if any(not isinstance(c["function"]["arguments"], str) for c in calls or [] if "function" in c):
            yield "tool-call arguments are not a string"
    if body.get("tools") == []:
        yield "tools is empty"
    for tool in body.get("tools") or []:
        if tool.get("type") not in ("function", "custom") or not _OPENAI_NAME.fullmatch(tool[tool["type"]]["name"]):
            yield "a tool has a bad type or name"
    if not body.get("tools") and ("tool_choice" in body or "parallel_tool_calls" in body):
        yield "tool_choice or parallel_tool_calls without tools"
    if body.get("stream_options") and not body.get("stream"):
        yield "stream_options without stream"
    for name in {
        "system",
        "input",
        "instructions",
        "thinking",
        "stop_sequences",
        "max_output_tokens",
        "context_management",
        "output_config",
        "include",
        "text",
    } & body.keys():
        yield f"unknown parameter {name}"


def _responses(body: dict) -> Iterator[str]:
    items = body["input"] if isinstance(body["input"], list) else []
    calls = {i["call_id"] for i in items if i.get("type") in ("function_call", "custom_tool_call")}
    outputs = {i["call_id"] for i in items if i.get("type") in ("function_call_output", "custom_tool_call_output")}
    searches = {i.get("call_id") for i in items if i.get("type") == "tool_search_call"}
    if calls != outputs - searches and not (body.get("previous_response_id") or body.get("conversation")):
        yield "tool calls and their outputs do not pair up"
    if any(len(id) > 64 for id in calls):
        yield "a call_id is longer than 64 characters"
    for item in items:
        if "role" in item and isinstance(item.get("content"), list):
            allowed = (
                ("output_text", "refusal")
                if item["role"] == "assistant"
                else ("input_text", "input_image", "input_file", "input_audio")
            )
            if any(part["type"] not in allowed for part in item["content"]):
                yield f"a {item['role']} message has a content type of another role"
        if item.get("type") == "reasoning" and "summary" not in item:
            yield "a reasoning item has no summary"
    if any(
        not _OPENAI_NAME.fullmatch(t.get("name", "")) for t in body.get("tools") or [] if t.get("type") == "function"
    ):
        yield "a tool has a bad name"
    if (body.get("max_output_tokens") or 16) < 16:
        yield "max_output_tokens is below 16"
    for name in {
        "messages",
        "system",
        "max_tokens",
        "max_completion_tokens",
        "stop",
        "stop_sequences",
        "thinking",
        "top_k",
        "response_format",
        "reasoning_effort",
        "output_config",
    } & body.keys():
        yield f"unknown parameter {name}"


def _messages(body: dict) -> Iterator[str]:
    if not isinstance(body.get("max_tokens"), int):
        yield "max_tokens is missing"
    turns: list[tuple[str, list[dict]]] = []  # the API joins neighbours of one role
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        if not blocks:
            yield "a message is empty"
        if message["role"] not in ("user", "assistant", "system"):
            yield f"unknown role {message['role']}"
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks)
        else:
            turns.append((message["role"], blocks))
    waiting: set[str] = set()
    for _, blocks in turns:
        if {b.get("tool_use_id") for b in blocks[: len(waiting)]} != waiting or sum(
            b["type"] == "tool_result" for b in blocks
        ) != len(waiting):
            yield "tool results do not open the turn after their calls, one each"
        waiting = {b["id"] for b in blocks if b["type"] == "tool_use"}
        for block in blocks:
            if block["type"] == "text" and not (
                block["text"] if waiting else block["text"].strip()
            ):  # spaces pass beside a tool_use
                yield "a text block is blank"
            if block["type"] == "thinking" and not block.get("signature"):
                yield "a thinking block has no signature"
            if block["type"] == "tool_use" and not (
                _ANTHROPIC_ID.fullmatch(block["id"]) and isinstance(block["input"], dict)
            ):
                yield "a tool_use has a bad id or an input that is no object"
    for tool in body.get("tools") or []:
        schema = tool.get("input_schema")
        if tool.get("type", "custom") == "custom" and not (
            _ANTHROPIC_NAME.fullmatch(tool["name"]) and isinstance(schema, dict) and schema.get("type") == "object"
        ):
            yield "a tool has a bad name or no object schema"
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled" and not 1024 <= thinking.get("budget_tokens", 0) < body.get("max_tokens", 0):
        yield "budget_tokens is not between 1024 and max_tokens"
    if not 0 <= (body.get("temperature") or 0) <= 1:
        yield "temperature is outside 0 to 1"
    for name in {
        "input",
        "instructions",
        "stop",
        "stream_options",
        "response_format",
        "reasoning_effort",
        "reasoning",
        "max_completion_tokens",
        "max_output_tokens",
        "parallel_tool_calls",
        "store",
        "include",
        "user",
        "seed",
        "n",
        "prompt_cache_key",
    } & body.keys():
        yield f"unknown parameter {name}"
