"""Provider replies that other gateways were reported to mistranslate. Each test names its report."""

import json
from collections import defaultdict

import anthropic
import openai
import pytest

from harness import CHAT, MESSAGES, RESPONSES, Pause, Reply, Script, Turn, buffered, events, read, sse, sse_events
from hops import Hop, hops, user

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])

A, B = ("call_a", "read", {"path": "a"}), ("call_b", "list", {"path": "b"})
TURN = Turn(text="Grüße, 世界 🚂", calls=[A])


def chunk(delta: dict, finish: str | None = None) -> dict:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1790000000, "model": f"model-{CHAT}"}
    return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chunks(*deltas: dict, finish: str = "tool_calls") -> list[dict]:
    """A Chat stream with these deltas between the usual first chunk and the usual last two."""
    return [chunk({"role": "assistant"}), *map(chunk, deltas), chunk({}, finish), events(CHAT, Turn())[-1]]


def call(index: int | None, id: str | None = None, name: str | None = None, arguments: str | None = None) -> dict:
    """A Chat delta for one tool call. What is None is left out."""
    function = {k: v for k, v in {"name": name, "arguments": arguments}.items() if v is not None}
    fields = {"index": index, "id": id, "type": "function" if name else None, "function": function}
    return {"tool_calls": [{k: v for k, v in fields.items() if v is not None}]}


def respond(hop: Hop, reply: Script | dict | list[dict], *, stream: bool | None = None):
    """The caller's HTTP response when the provider sends `reply`: a script, a whole body, or the events of a stream."""
    stream = isinstance(reply, list) if stream is None else stream
    if not isinstance(reply, Script):
        reply = Script.stream(sse(hop.provider, reply)) if isinstance(reply, list) else Script.json(reply)
    hop.upstream.play(reply)
    return hop.post([user("Go")], stream=stream, tools=[hop.tool("read"), hop.tool("list")])


def relay(hop: Hop, reply: Script | dict | list[dict], *, stream: bool | None = None) -> Reply:
    return accept(hop.caller, respond(hop, reply, stream=stream))


def accept(fmt: str, response) -> Reply:
    """Reads a successful reply with the SDK, and holds a stream to the order that stricter clients rely on."""
    assert response.status_code == 200, response.text
    stream = json.loads(response.request.content).get("stream", False)
    if stream:
        {CHAT: _check_chunks, RESPONSES: _check_items, MESSAGES: _check_blocks}[fmt](sse_events(response.content))
    return read(fmt, response.content, stream=stream)


def _check_chunks(payloads: list[dict]) -> None:
    finishes = [
        choice["finish_reason"]
        for p in payloads
        for choice in p.get("choices", [])
        if choice.get("finish_reason") is not None
    ]
    assert len(finishes) == 1, f"finish reasons: {finishes}"


def _check_items(payloads: list[dict]) -> None:
    open_ids, done, arguments = {}, {}, defaultdict(str)
    for event in payloads:
        at = event.get("output_index")
        if event["type"] == "response.output_item.added":
            open_ids[at] = event["item"]["id"]
        elif event["type"] == "response.output_item.done":
            assert open_ids.pop(at, None) == event["item"]["id"], f"closes an item that is not open: {event}"
            done[at] = event["item"]
        elif "item_id" in event:
            assert open_ids.get(at) == event["item_id"], f"outside its item: {event}"
            arguments[at] += event["delta"] if event["type"] == "response.function_call_arguments.delta" else ""
    assert all(done[at]["arguments"] == text for at, text in arguments.items() if text and at in done), (
        "deltas and item disagree"
    )
    if (
        payloads[-1]["type"] == "response.completed"
    ):  # Codex reads the items as they close, the SDK reads the last event
        assert not open_ids and [done[at] for at in sorted(done)] == payloads[-1]["response"]["output"], (
            "items and last event disagree"
        )


def _check_blocks(payloads: list[dict]) -> None:
    owners = {
        "text_delta": "text",
        "citations_delta": "text",
        "thinking_delta": "thinking",
        "signature_delta": "thinking",
        "input_json_delta": "tool_use",
    }
    started, open_types, inputs = 0, {}, defaultdict(str)
    for event in payloads:
        at = event.get("index")
        if event["type"] == "content_block_start":
            assert at == started, f"block {started} is numbered {at}"
            assert not event["content_block"].get("input"), "Claude Code reads a call's input from its deltas only"
            started, open_types[at] = started + 1, event["content_block"]["type"]
        elif event["type"] == "content_block_delta":
            assert open_types.get(at) == owners[event["delta"]["type"]], f"outside a block of its type: {event}"
            inputs[at] += event["delta"].get("partial_json", "")
        elif event["type"] == "content_block_stop":
            assert open_types.pop(at, None), f"closes a block that is not open: {event}"
        elif event["type"] == "message_delta":
            assert not open_types, "the message ends with a block open"
            if event["delta"].get("stop_reason") == "tool_use":  # the SDK would quietly complete broken JSON
                assert all(isinstance(json.loads(text), dict) for text in inputs.values() if text)


def failure(fmt: str, response) -> dict:
    """The error that the caller is given, in whichever way its format allows. Fails if a client would see success."""
    if response.status_code >= 400:
        return response.json()["error"]
    if not json.loads(response.request.content).get("stream"):
        assert fmt == RESPONSES and response.json().get("status") == "failed", response.text
        return response.json()["error"]
    with pytest.raises(
        (openai.APIError, AssertionError) if fmt == RESPONSES else (openai.APIError, anthropic.APIError)
    ):
        read(fmt, response.content, stream=True)
    payloads = sse_events(response.content)
    assert not any(p.get("type") == "response.completed" for p in payloads), response.text
    errors = [
        p.get("response", p).get("error") or p
        for p in payloads
        if p.get("error") or p.get("type") in ("error", "response.failed")
    ]
    assert errors, response.text
    return errors[-1]


def is_overflow(fmt: str, error: dict) -> bool:
    """Whether a client would compact its history: Claude Code goes by the wording, OpenAI clients by the code."""
    if fmt == MESSAGES:
        return any(
            phrase in error["message"].lower()
            for phrase in ("prompt is too long", "capability_rejected: prompt_too_long")
        )
    return error.get("code") == "context_length_exceeded"


def arguments_text(fmt: str, reply: Reply) -> list[str]:
    """The arguments of each call as an OpenAI client receives them, before any parsing."""
    if fmt == CHAT:
        return [c["function"].get("arguments") for c in reply.final["choices"][0]["message"]["tool_calls"]]
    return [item["arguments"] for item in reply.final["output"] if item["type"] == "function_call"]


# Tool calls


@hops(provider=CHAT)
def test_interleaved_calls_keep_their_own_arguments(hop):
    """https://github.com/headroomlabs-ai/headroom/pull/2890"""
    reply = relay(
        hop,
        chunks(
            call(0, "call_a", "read", '{"pa'),
            call(1, "call_b", "list", '{"path'),
            call(0, arguments='th": "a'),
            call(1, arguments='": "b"}'),
            call(0, arguments='"}'),
        ),
    )
    assert (reply.calls, reply.stop) == ([A, B], "tools")


@hops(provider=CHAT)
def test_calls_without_an_index_are_told_apart_by_id(hop):
    """https://github.com/AstrBotDevs/AstrBot/issues/6661"""
    deltas = (
        call(None, "call_a", "read", '{"path": "a"}'),
        call(None, "call_b", "list", '{"path":'),
        call(None, arguments=' "b"}'),
    )
    assert relay(hop, chunks(*deltas)).calls == [A, B]


@both_ways
@hops(provider=CHAT)
def test_calls_without_an_id_are_given_distinct_ones(hop, stream):
    """https://github.com/iOfficeAI/aionrs/pull/99"""
    whole = buffered(CHAT, Turn(calls=[A, B]))
    for each in whole["choices"][0]["message"]["tool_calls"]:
        del each["id"]
    reply = relay(
        hop, chunks(call(0, None, "read", '{"path": "a"}'), call(1, None, "list", '{"path": "b"}')) if stream else whole
    )
    assert [c[1:] for c in reply.calls] == [A[1:], B[1:]]
    assert all(c[0] for c in reply.calls) and reply.calls[0][0] != reply.calls[1][0]


@hops(provider=CHAT)
def test_a_name_repeated_in_every_chunk_is_one_name(hop):
    """https://github.com/NousResearch/hermes-agent/pull/12230"""
    assert relay(hop, chunks(*(call(0, "call_a", "read", piece) for piece in ("", '{"path"', ': "a"}')))).calls == [A]


@pytest.mark.parametrize(
    "deltas",
    [
        [call(0, "call_a", "", '{"path"'), call(0, name="read", arguments=': "a"}')],
        [call(0, "call_a", "re"), call(0, name="ad"), call(0, arguments='{"path": "a"}')],
    ],
    ids=["late", "in-pieces"],
)
@hops(provider=CHAT)
def test_a_call_waits_for_its_whole_name(hop, deltas):
    """https://github.com/router-for-me/CLIProxyAPI/issues/3748 and https://github.com/NVIDIA-NeMo/Switchyard/pull/785"""
    assert relay(hop, chunks(*deltas)).calls == [A]


@both_ways
@hops(provider=CHAT)
def test_a_turn_with_calls_asks_for_tools_even_if_it_finished_with_stop(hop, stream):
    """https://github.com/open-webui/computer/issues/224"""
    whole = buffered(CHAT, Turn(calls=[A]))
    whole["choices"][0]["finish_reason"] = "stop"
    reply = relay(
        hop, [chunk({"role": "assistant"} | call(0, "call_a", "read", '{"path": "a"}'), "stop")] if stream else whole
    )
    assert (reply.calls, reply.stop) == ([A], "tools")


@hops(provider=CHAT)
def test_empty_strings_in_a_chunk_start_and_end_nothing(hop):
    """https://github.com/agentgateway/agentgateway/pull/2148 and https://github.com/farion1231/cc-switch/pull/5093"""
    deltas = call(0, "call_a", "read", ""), call(0, arguments='{"path"'), call(0, arguments=': "a"}')
    reply = relay(
        hop,
        [
            *(chunk({"content": "", "reasoning_content": ""} | d, "") for d in deltas),
            chunk({"content": ""}, "tool_calls"),
        ],
    )
    assert (reply.calls, reply.stop) == ([A], "tools")
    assert len(reply.final["content" if hop.caller == MESSAGES else "output"]) == 1


@hops(provider=MESSAGES)
def test_a_streamed_call_without_arguments_has_arguments_that_parse(hop):
    """https://github.com/BerriAI/litellm/pull/5064"""
    payloads = events(MESSAGES, Turn(calls=[("toolu_a", "list", {})]))
    payloads[2]["delta"]["partial_json"] = ""
    assert arguments_text(hop.caller, relay(hop, payloads)) == ["{}"]


@hops(provider=CHAT)
def test_arguments_sent_as_an_object_are_understood(hop):
    """https://github.com/0xPlaygrounds/rig/issues/1408"""
    whole = buffered(CHAT, Turn(calls=[A]))
    whole["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = {"path": "a"}
    assert relay(hop, whole).calls == [A]


@hops(provider=RESPONSES)
def test_content_that_comes_only_in_closing_events_arrives(hop):
    """https://github.com/lidge-jun/opencodex/pull/4652"""
    reply = relay(hop, [e for e in events(RESPONSES, TURN) if not e["type"].endswith(".delta")])
    assert (reply.text, reply.calls) == (TURN.text, [A])


@both_ways
@hops(provider=CHAT)
def test_a_call_cut_off_by_the_token_limit_is_not_passed_off_as_finished(hop, stream):
    """https://github.com/vllm-project/vllm/issues/58228"""
    whole = buffered(CHAT, Turn(calls=[A], truncated=True))
    whole["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"path": "notes/da'
    reply = relay(hop, chunks(call(0, "call_a", "read", '{"path": "notes/da'), finish="length") if stream else whole)
    assert reply.stop == "length"
    assert all(isinstance(c[2], dict) for c in reply.calls if hop.caller == MESSAGES)
    assert all(
        item.get("status") != "completed" for item in reply.final.get("output", []) if item["type"] == "function_call"
    )


# Text and reasoning


@hops(provider=CHAT)
def test_text_and_reasoning_may_alternate(hop):
    """https://github.com/ollama/ollama/issues/17101"""
    deltas = (
        {"content": "One."},
        {"reasoning_content": "Hm."},
        {"content": "Two."},
        {"reasoning_content": "Ah."},
        {"content": "Three."},
    )
    reply = relay(hop, chunks(*deltas, finish="stop"))
    assert ("".join(reply.text.split()), "".join(reply.reasoning.split())) == ("One.Two.Three.", "Hm.Ah.")


@pytest.mark.parametrize(
    "fields", [["reasoning_content"], ["reasoning"], ["reasoning", "reasoning_content"]], ids="+".join
)
@hops(provider=CHAT)
def test_a_chunk_with_both_reasoning_and_text_loses_and_doubles_neither(hop, fields):
    """https://github.com/BerriAI/litellm/issues/27492"""
    deltas = dict.fromkeys(fields, "Add them"), dict.fromkeys(fields, " up.") | {"content": "Fo"}, {"content": "ur"}
    reply = relay(hop, chunks(*deltas, finish="stop"))
    assert (reply.reasoning, reply.text) == ("Add them up.", "Four")


@both_ways
@hops(provider=CHAT)
def test_content_sent_as_a_list_of_parts_is_understood(hop, stream):
    """https://github.com/meilisearch/meilisearch/pull/6327"""
    parts = [{"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "Four"}]
    whole = buffered(CHAT, Turn())
    whole["choices"][0]["message"]["content"] = parts
    assert relay(hop, chunks({"content": parts}, finish="stop") if stream else whole).text == "Four"


@both_ways
@hops()
def test_a_filtered_reply_is_not_passed_off_as_finished(hop, stream):
    """https://github.com/NVIDIA-NeMo/Switchyard/issues/369 and https://github.com/router-for-me/CLIProxyAPI/issues/4958"""
    cut, filtered = {
        CHAT: ("length", "content_filter"),
        RESPONSES: ("max_output_tokens", "content_filter"),
        MESSAGES: ("max_tokens", "refusal"),
    }[hop.provider]
    source = json.dumps((events if stream else buffered)(hop.provider, Turn(text="It began", truncated=True)))
    assert relay(hop, json.loads(source.replace(f'"{cut}"', f'"{filtered}"'))).stop == "filtered"


@both_ways
@hops(provider=CHAT)
def test_the_words_of_a_refusal_arrive(hop, stream):
    """https://github.com/BerriAI/litellm/pull/39723"""
    whole = buffered(CHAT, Turn())
    whole["choices"][0]["message"]["refusal"] = "I will not."
    assert (
        relay(hop, chunks({"refusal": "I will"}, {"refusal": " not."}, finish="stop") if stream else whole).text
        == "I will not."
    )


# Usage


@hops(provider=MESSAGES)
def test_usage_repeated_at_the_end_of_a_stream_is_counted_once_with_its_cache_writes(hop):
    """https://github.com/modelbus/one-api-pro/issues/13"""
    usage = {"input_tokens": 5, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 20}
    payloads = events(MESSAGES, Turn(text="ok"))
    payloads[0]["message"]["usage"], payloads[-2]["usage"] = usage | {"output_tokens": 1}, usage | {"output_tokens": 9}
    reply = relay(hop, payloads)
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (325, 300, 9)


@hops(provider=CHAT)
def test_a_chat_provider_is_asked_for_the_usage_of_a_stream(hop):
    """https://github.com/musistudio/claude-code-router/issues/1187"""
    reply = relay(hop, events(CHAT, Turn(text="ok")))
    assert hop.sent()["stream_options"]["include_usage"] is True  # or the last chunk would not have come
    assert (reply.input_tokens, reply.output_tokens) == (100, 7)


@hops(caller=RESPONSES, provider=CHAT)
def test_responses_usage_holds_integers_when_the_provider_gives_no_details(hop):
    """https://github.com/NVIDIA-NeMo/Gym/issues/3313"""
    payloads = events(CHAT, Turn(text="ok"))
    payloads[-1]["usage"] = {
        "prompt_tokens": 12,
        "completion_tokens": 3,
        "prompt_tokens_details": None,
        "completion_tokens_details": {},
    }
    usage = relay(hop, payloads).final["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (12, 3, 15)
    assert (usage["input_tokens_details"]["cached_tokens"], usage["output_tokens_details"]["reasoning_tokens"]) == (
        0,
        0,
    )


# Framing


FRAMINGS = {
    "crlf": lambda wire: wire.replace(b"\n", b"\r\n"),
    "no-space": lambda wire: wire.replace(b"data: ", b"data:").replace(b"event: ", b"event:"),
    "multi-line": lambda wire: wire.replace(b"data: {", b"data: {\ndata: "),
    "comments": lambda wire: b": waiting\n\n" + wire.replace(b"data: ", b": data: {}\nretry: 500\ndata: "),
    "bom": lambda wire: b"\xef\xbb\xbf" + wire,
}


@pytest.mark.parametrize("framing", FRAMINGS)
@hops()
def test_every_legal_event_stream_framing_is_read(hop, framing):
    """https://github.com/farion1231/cc-switch/pull/1664 and https://github.com/agentic-os-org/ANOLISA/pull/2209"""
    payloads = events(hop.provider, TURN)[hop.provider == CHAT :]  # the first event has to matter
    reply = relay(hop, Script.stream([FRAMINGS[framing](b"".join(sse(hop.provider, payloads)))]), stream=True)
    assert (reply.text, reply.calls, reply.input_tokens) == (TURN.text, [A], 100)


@hops()
def test_a_character_split_between_network_chunks_arrives_whole(hop):
    """https://github.com/farion1231/cc-switch/pull/1923"""
    train = "🚂".encode()
    head, tail = b"".join(sse(hop.provider, events(hop.provider, Turn(text="a🚂b")))).split(rb"\ud83d\ude82", 1)
    assert relay(hop, Script.stream([head + train[:2], Pause(0.05), train[2:] + tail]), stream=True).text == "a🚂b"


@hops(provider=CHAT)
def test_a_surrogate_pair_split_between_events_arrives_whole(hop):
    """https://github.com/elie222/rakazo/issues/416"""
    assert relay(hop, chunks({"content": "a\ud83d"}, {"content": "\ude82b"}, finish="stop")).text == "a🚂b"


@hops(provider=CHAT)
def test_an_opening_chunk_without_choices_is_passed_over(hop):
    """https://github.com/BerriAI/litellm/issues/30761"""
    opening = {
        "id": "",
        "object": "",
        "created": 0,
        "model": "",
        "choices": [],
        "prompt_filter_results": [{"prompt_index": 0}],
    }
    reply = relay(hop, [opening, *events(CHAT, TURN)])
    assert (reply.text, reply.calls) == (TURN.text, [A])
    assert reply.final["id"] and reply.final["model"]


@hops(caller=CHAT)
def test_a_chat_stream_names_its_role_once_at_the_start(hop):
    """https://github.com/agentgateway/agentgateway/pull/3005"""
    response = respond(hop, events(hop.provider, TURN))
    roles = [choice["delta"].get("role") for payload in sse_events(response.content) for choice in payload["choices"]]
    assert roles[0] == "assistant" and not any(roles[1:])  # the SDK would join a second one to the first


@hops(provider=CHAT)
def test_a_finished_chat_stream_needs_no_done_marker(hop):
    """https://github.com/ENTERPILOT/GoModel/pull/866"""
    reply = relay(hop, Script.stream(sse(CHAT, events(CHAT, TURN), done=False)), stream=True)
    assert (reply.text, reply.calls, reply.stop, reply.output_tokens) == (TURN.text, [A], "tools", 7)


# Errors


@pytest.mark.parametrize(
    "choices", [[], chunk({"content": ""}, "error")["choices"]], ids=["no-choices", "finish-error"]
)
@hops(provider=CHAT)
def test_an_error_inside_an_ordinary_chunk_reaches_the_caller_as_an_error(hop, choices):
    """https://github.com/diegosouzapw/OmniRoute/pull/8210"""
    last = chunk({}) | {"choices": choices, "error": {"code": 502, "message": "The engine stalled."}}
    error = failure(hop.caller, respond(hop, [chunk({"role": "assistant", "content": "It began"}), last]))
    assert "The engine stalled." in error["message"]
    assert not isinstance(error.get("code"), int)  # Codex cannot read an error with a numeric code


@hops(provider=CHAT)
def test_an_error_sent_with_status_200_reaches_the_caller_as_an_error(hop):
    """https://github.com/mmeyerlein/meclaw/issues/75"""
    response = respond(hop, {"error": {"code": 502, "message": "The engine stalled."}})
    assert "The engine stalled." in failure(hop.caller, response)["message"]


@both_ways
@hops(provider=CHAT)
def test_a_context_overflow_told_only_in_words_is_retold_so_that_the_caller_compacts(hop, stream):
    """https://github.com/musistudio/claude-code-router/issues/1292 and https://github.com/Menci/Floway/pull/166"""
    message = (
        "This model's maximum context length is 8192 tokens. "
        "However, you requested 10024 tokens (9000 in the messages, 1024 in the completion)."
    )
    body = {
        "error": {"type": "invalid_request_error", "code": "invalid_request_error", "param": None, "message": message}
    }
    response = respond(hop, Script.json(body, 400), stream=stream)
    assert response.status_code in (200, 400) and is_overflow(hop.caller, failure(hop.caller, response)), response.text
