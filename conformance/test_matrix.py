"""Ordinary turns survive every pair of formats, and a same-format hop changes no byte."""

import json

import pytest

from harness import (
    CHAT,
    FORMATS,
    PATHS,
    Pause,
    Script,
    Turn,
    answer,
    ask,
    buffered,
    events,
    read,
    sse,
    sse_events,
    violations,
)

TURNS = {
    "text": Turn(text='Grüße, 世界 🚂 "quoted"\n\ttabbed \\ done'),
    "calls": Turn(text="Looking.", calls=[("call_a", "read", {"path": "a\n.rs"}), ("call_b", "list", {})]),
    "reasoning": Turn(reasoning="First this, then that.", text="42"),
    "truncated": Turn(text="It began", truncated=True),
}


@pytest.mark.parametrize("name", TURNS)
@pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])
@pytest.mark.parametrize("provider_fmt", FORMATS)
@pytest.mark.parametrize("caller_fmt", FORMATS)
def test_a_turn_arrives_whole(gateway, upstream, caller_fmt, provider_fmt, stream, name):
    turn = TURNS[name]
    upstream.play(answer(provider_fmt, turn, stream=stream))
    response = gateway.post(caller_fmt, ask(caller_fmt, provider_fmt, stream=stream))

    assert response.status_code == 200, response.text
    (sent,) = upstream.seen
    assert sent.path.split("?")[0] == PATHS[provider_fmt]
    assert sent.body["model"] == f"model-{provider_fmt}"
    assert violations(provider_fmt, sent.body) == []
    reply = read(caller_fmt, response.content, stream=stream)
    assert (reply.text, reply.reasoning, reply.calls) == (turn.text, turn.reasoning, turn.calls)
    assert reply.stop == ("length" if turn.truncated else "tools" if turn.calls else "end")
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (100, 40, 7)


@pytest.mark.parametrize("fmt", FORMATS)
def test_same_format_request_changes_only_the_model(gateway, upstream, fmt):
    body = (
        json.dumps(ask(fmt, fmt, "caf\u00e9"), indent=1)[:-2] + ', "vendor": {"z": 1.50, "a": 12345678901234567890123}}'
    )
    upstream.play(answer(fmt, Turn(text="ok")))
    gateway.post(fmt, body.encode())
    assert upstream.seen[0].raw == body.replace(f"to-{fmt}", f"model-{fmt}").encode()


@pytest.mark.parametrize("fmt", FORMATS)
def test_same_format_reply_keeps_its_bytes(gateway, upstream, fmt):
    body = json.dumps(buffered(fmt, Turn(text="ok")), indent=1)[:-2] + ', "vendor": {"z": 1.50, "a": 1e2}}'
    upstream.play(Script([body.encode()]))
    assert gateway.post(fmt, ask(fmt, fmt)).content == body.encode()


@pytest.mark.parametrize("fmt", FORMATS)
def test_same_format_stream_keeps_its_fields(gateway, upstream, fmt):
    payloads = [event | {"system_fingerprint": "fp_abc"} for event in events(fmt, TURNS["calls"])]
    upstream.play(Script.stream(sse(fmt, payloads)))
    assert sse_events(gateway.post(fmt, ask(fmt, fmt, stream=True)).content) == payloads


@pytest.mark.parametrize("fmt", FORMATS)
def test_same_format_stream_keeps_its_bytes(gateway, upstream, fmt):
    frames = sse(fmt, events(fmt, TURNS["calls"]))
    frames[1] = b": keep-alive\n\nid: 7\n" + frames[1]
    if fmt != CHAT:
        frames.insert(2, b'event: vendor.note\ndata: {"type":"vendor.note",  "n":1.0}\n\n')
    upstream.play(Script.stream(frames))
    assert gateway.post(fmt, ask(fmt, fmt, stream=True)).content == b"".join(frames)


@pytest.mark.parametrize(("caller_fmt", "provider_fmt"), [(a, b) for a in FORMATS for b in FORMATS if a != b])
def test_provider_only_fields_stay_out_of_other_formats(gateway, upstream, caller_fmt, provider_fmt):
    payloads = [event | {"vendor_only": "fp_abc"} for event in events(provider_fmt, TURNS["text"])]
    upstream.play(Script.stream(sse(provider_fmt, payloads)))
    response = gateway.post(caller_fmt, ask(caller_fmt, provider_fmt, stream=True))
    assert read(caller_fmt, response.content, stream=True).text == TURNS["text"].text
    assert b"fp_abc" not in response.content


@pytest.mark.parametrize("provider_fmt", FORMATS)
@pytest.mark.parametrize("caller_fmt", FORMATS)
def test_text_is_forwarded_before_the_stream_ends(gateway, upstream, caller_fmt, provider_fmt):
    frames = sse(provider_fmt, events(provider_fmt, Turn(text="EARLYlater")))
    after = next(i for i, frame in enumerate(frames) if b"EARLY" in frame) + 1
    upstream.play(Script.stream([*frames[:after], Pause(5), *frames[after:]]))
    response = gateway.open(caller_fmt, ask(caller_fmt, provider_fmt, stream=True))
    got = b""
    for chunk in response.iter_bytes():
        got += chunk
        if b"EARLY" in got:
            break
    response.close()
    assert b"EARLY" in got and b"later" not in got
