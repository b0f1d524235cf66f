"""Well-formed requests, replies and event streams in each wire format."""

import json
from dataclasses import dataclass, field

from .upstream import Script

CHAT, RESPONSES, MESSAGES = "openai_chat", "openai_responses", "anthropic_messages"
FORMATS = (CHAT, RESPONSES, MESSAGES)
PATHS = {CHAT: "/v1/chat/completions", RESPONSES: "/v1/responses", MESSAGES: "/v1/messages"}


@dataclass
class Turn:
    """What a model says. `input_tokens` includes `cached_tokens`; a call is (id, name, arguments)."""

    text: str = ""
    reasoning: str = ""
    signature: str = "c2lnbmVkLWJ5LXByb3ZpZGVy"
    calls: list[tuple[str, str, dict]] = field(default_factory=list)
    truncated: bool = False
    input_tokens: int = 100
    cached_tokens: int = 40
    output_tokens: int = 7


def ask(fmt: str, upstream_fmt: str, text: str = "Hello", *, stream: bool = False, **fields: object) -> dict:
    """The smallest request in `fmt` for the route that reaches `upstream_fmt`."""
    body: dict = {"model": f"to-{upstream_fmt}"}
    body["input" if fmt == RESPONSES else "messages"] = [{"role": "user", "content": text}]
    if fmt == MESSAGES:
        body["max_tokens"] = 1024
    if stream:
        body["stream"] = True
        if fmt == CHAT:
            body["stream_options"] = {"include_usage": True}
    return body | fields


def answer(fmt: str, turn: Turn, *, stream: bool = False) -> Script:
    return Script.stream(sse(fmt, events(fmt, turn))) if stream else Script.json(buffered(fmt, turn))


def sse(fmt: str, payloads: list[dict], *, done: bool = True) -> list[bytes]:
    """One SSE frame per payload, framed as `fmt` frames them."""
    if fmt == CHAT:
        return [f"data: {json.dumps(p)}\n\n".encode() for p in payloads] + [b"data: [DONE]\n\n"] * done
    return [f"event: {p['type']}\ndata: {json.dumps(p)}\n\n".encode() for p in payloads]


def buffered(fmt: str, turn: Turn) -> dict:
    return {CHAT: _chat, RESPONSES: _response, MESSAGES: _message}[fmt](turn)


def events(fmt: str, turn: Turn) -> list[dict]:
    return {CHAT: _chat_events, RESPONSES: _response_events, MESSAGES: _message_events}[fmt](turn)


def _pieces(text: str) -> list[str]:
    return [text[i : i + 5] for i in range(0, len(text), 5)]


def _chat(turn: Turn) -> dict:
    message: dict = {"role": "assistant", "content": turn.text or None}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for id, name, args in turn.calls
        ]
    finish = "length" if turn.truncated else "tool_calls" if turn.calls else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1790000000,
        "model": f"model-{CHAT}",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": turn.input_tokens,
            "completion_tokens": turn.output_tokens,
            "total_tokens": turn.input_tokens + turn.output_tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
        },
    }


def _chat_events(turn: Turn) -> list[dict]:
    whole = _chat(turn)
    head = {k: whole[k] for k in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    deltas: list[dict] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": p} for p in _pieces(turn.reasoning)]
    deltas += [{"content": p} for p in _pieces(turn.text)]
    for i, (id, name, args) in enumerate(turn.calls):
        deltas.append(
            {"tool_calls": [{"index": i, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}]}
        )
        deltas += [{"tool_calls": [{"index": i, "function": {"arguments": p}}]} for p in _pieces(json.dumps(args))]
    return [
        *(head | {"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas),
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"]}]},
        head | {"choices": [], "usage": whole["usage"]},
    ]


def _message(turn: Turn) -> dict:
    content: list[dict] = []
    if turn.reasoning:
        content.append({"type": "thinking", "thinking": turn.reasoning, "signature": turn.signature})
    if turn.text:
        content.append({"type": "text", "text": turn.text})
    content += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in turn.calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": f"model-{MESSAGES}",
        "content": content,
        "stop_reason": "max_tokens" if turn.truncated else "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": turn.input_tokens - turn.cached_tokens,
            "cache_read_input_tokens": turn.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": turn.output_tokens,
        },
    }


def _message_events(turn: Turn) -> list[dict]:
    whole = _message(turn)
    opening: dict = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    empty: dict
    out: list[dict] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in _pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(block["input"]))]
        out.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        out += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        out.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    return [
        *out,
        {"type": "message_delta", "delta": delta, "usage": {"output_tokens": turn.output_tokens}},
        {"type": "message_stop"},
    ]


def _response(turn: Turn) -> dict:
    output: list[dict] = []
    if turn.reasoning:
        summary = [{"type": "summary_text", "text": turn.reasoning}]
        output.append({"id": "rs_1", "type": "reasoning", "summary": summary, "encrypted_content": turn.signature})
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}]
        output.append(
            {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": content}
        )
    output += [
        {
            "id": f"fc_{i}",
            "type": "function_call",
            "status": "completed",
            "call_id": id,
            "name": name,
            "arguments": json.dumps(args),
        }
        for i, (id, name, args) in enumerate(turn.calls)
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1790000000,
        "model": f"model-{RESPONSES}",
        "status": "incomplete" if turn.truncated else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if turn.truncated else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": turn.input_tokens,
            "input_tokens_details": {"cached_tokens": turn.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": turn.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": turn.input_tokens + turn.output_tokens,
        },
    }


def _response_events(turn: Turn) -> list[dict]:
    whole = _response(turn)
    opening: dict = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    empty: dict
    extra: dict
    out: list[tuple[str, dict]] = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    for index, item in enumerate(whole["output"]):
        at = {"item_id": item["id"], "output_index": index}
        if item["type"] == "function_call":
            empty = {"arguments": "", "status": "in_progress"}
            inner = [("function_call_arguments.delta", at | {"delta": p}) for p in _pieces(item["arguments"])]
            inner.append(("function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}))
        else:
            if item["type"] == "reasoning":
                empty, part, at = (
                    {"summary": [], "encrypted_content": None},
                    item["summary"][0],
                    at | {"summary_index": 0},
                )
                part_event, text_event, extra = "reasoning_summary_part", "reasoning_summary_text", {}
            else:
                empty, part, at = (
                    {"content": [], "status": "in_progress"},
                    item["content"][0],
                    at | {"content_index": 0},
                )
                part_event, text_event, extra = "content_part", "output_text", {"logprobs": []}
            inner = [
                (f"{part_event}.added", at | {"part": part | {"text": ""}}),
                *((f"{text_event}.delta", at | extra | {"delta": p}) for p in _pieces(part["text"])),
                (f"{text_event}.done", at | extra | {"text": part["text"]}),
                (f"{part_event}.done", at | {"part": part}),
            ]
        out += [("output_item.added", {"output_index": index, "item": item | empty}), *inner]
        out.append(("output_item.done", {"output_index": index, "item": item}))
    out.append((whole["status"], {"response": whole}))
    return [{"type": f"response.{kind}", "sequence_number": n} | fields for n, (kind, fields) in enumerate(out)]
