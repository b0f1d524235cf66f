"""Callers that leave, lag, or send what is bad or large."""

import base64
import gzip
import http.client
import json
import os
import socket
import time
import zlib
from contextlib import closing, suppress

import pytest

from harness import (
    CHAT,
    FORMATS,
    MESSAGES,
    PATHS,
    RESPONSES,
    Pause,
    Script,
    ask,
    eventually,
    passthrough_config,
)

from .callers import (
    MB,
    assert_answered,
    assert_refused,
    assert_stream_failed,
    dial,
    error_of,
    memory_grows_less_than,
    read_until,
    within,
)
from .cases import NEXT, both_modes, every_format, some_pairs
from .configs import ask_main, chain
from .providers import SILENCE, asked, good, halves, refusal

# Callers that leave or lag

CANCEL_SECONDS = 2  # the aim is one second; the rest is for a busy machine


@both_modes
@every_format
def test_hanging_up_before_the_reply_cancels_the_provider_call(gateway, upstream, fmt, stream):
    upstream.play(Script([SILENCE]))
    with closing(dial(gateway, fmt, ask(fmt, CHAT, stream=stream))):
        eventually(lambda: upstream.seen)
    assert upstream.seen[0].hung_up.wait(CANCEL_SECONDS)


@some_pairs
def test_hanging_up_during_a_silent_stream_cancels_the_provider_call(gateway, upstream, caller, origin):
    upstream.play(Script.stream([*halves(origin)[0], SILENCE]))
    with closing(dial(gateway, caller, ask(caller, origin, stream=True))) as connection:
        read_until(connection.getresponse())
    assert upstream.seen[0].hung_up.wait(CANCEL_SECONDS)


def test_hanging_up_between_attempts_stops_retries_and_fallback(start, upstream):
    gateway = start(chain(upstream.url, keys="max_retries = 1"))
    upstream.play(Script([Pause(0.1), *refusal(CHAT, 429).parts], 429, {"retry-after": "2"}))
    with closing(dial(gateway, CHAT, ask_main())):
        eventually(lambda: upstream.seen)
        time.sleep(0.4)
        before = asked(upstream)
    time.sleep(2.6)
    assert asked(upstream) == before


@pytest.mark.parametrize(("caller", "origin"), [(CHAT, CHAT), (RESPONSES, MESSAGES)])
def test_a_slow_reader_slows_the_provider_instead_of_filling_memory(start, upstream, caller, origin):
    gateway, (head, tail) = start(passthrough_config(upstream.url)), halves(origin)
    upstream.play(Script.stream([*head, *[tail[0].replace(b"later", b"x" * 65536)] * 3200, *tail]))
    with (
        memory_grows_less_than(48 * MB, gateway),
        closing(dial(gateway, caller, ask(caller, origin, stream=True))) as connection,
    ):
        response = connection.getresponse()
        for _ in range(20):
            assert response.read(4096)
            time.sleep(0.1)
    assert upstream.seen[0].hung_up.wait(5), "the gateway took all 200 MB"


# Bad requests


def bad_bodies(fmt: str) -> dict[str, bytes]:
    """Requests for a route that translates, so that the gateway has to understand them."""
    body, turns = ask(fmt, NEXT[fmt]), "input" if fmt == RESPONSES else "messages"
    text = json.dumps(body).encode()
    return {
        "empty": b"",
        "not-json": b"model=main&prompt=Hello",
        "cut-off": text[:-5],
        "not-an-object": b"[" + text + b"]",
        "no-model": json.dumps({k: v for k, v in body.items() if k != "model"}).encode(),
        "model-is-a-number": json.dumps(body | {"model": 7}).encode(),
        "turns-is-a-number": json.dumps(body | {turns: 7}).encode(),
        "stream-is-a-string": json.dumps(body | {"stream": "yes"}).encode(),
        "invalid-utf8": text.replace(b"Hello", b"He\xff\xfello"),
        "nested-100000-deep": text.replace(b'"Hello"', b"[" * 100_000 + b"]" * 100_000),
    }


@pytest.mark.parametrize("name", bad_bodies(CHAT))
@every_format
def test_a_bad_request_is_a_quick_400_and_the_next_one_is_served(gateway, upstream, fmt, name):
    with within(3):
        response = gateway.post(fmt, bad_bodies(fmt)[name])
    assert assert_refused(fmt, response, 400)["type"] == "invalid_request_error"
    assert not upstream.seen
    upstream.play(good(fmt))
    assert gateway.post(fmt, ask(fmt, fmt)).status_code == 200


@every_format
def test_an_unknown_model_is_a_404_that_names_the_known_ones(gateway, upstream, fmt):
    message = assert_refused(fmt, gateway.post(fmt, ask(fmt, fmt, model="gpt-nonesuch")), 404)["message"]
    assert all(name in message for name in ["gpt-nonesuch", *(f"to-{known}" for known in FORMATS)]), message


@pytest.mark.parametrize("fmt", [CHAT, MESSAGES])
def test_a_body_over_64_mib_is_a_413(gateway, upstream, fmt):
    body = json.dumps(ask(fmt, fmt)).encode().replace(b"Hello", b"x" * 65 * MB)
    head = (
        f"POST {PATHS[fmt]} HTTP/1.1\r\nhost: 127.0.0.1\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", gateway.port), 15) as caller:
        with suppress(ConnectionError):  # the gateway may answer and stop reading early
            caller.sendall(head.encode() + body)
        response = http.client.HTTPResponse(caller)
        response.begin()
        assert response.status == 413
        error = error_of(fmt, response.read())
    assert fmt != MESSAGES or error["type"] == "request_too_large"
    assert not upstream.seen


def test_max_body_bytes_sets_the_limit_with_or_without_a_content_length(start, upstream):
    gateway = start(passthrough_config(upstream.url) + "[server]\nmax_body_bytes = 4096")
    upstream.responder = lambda _: good(CHAT)
    assert_answered(CHAT, gateway.post(CHAT, ask(CHAT, CHAT, "x" * 3900)))
    body = json.dumps(ask(CHAT, CHAT, "x" * 4200)).encode()
    for content in (body, iter([body[:2000], body[2000:]])):
        headers = {"content-type": "application/json", "connection": "close"}
        assert_refused(CHAT, gateway.http.post(PATHS[CHAT], content=content, headers=headers), 413)


SQUEEZED = ask(RESPONSES, RESPONSES, "squeeze me " * 200)
ENCODED = {
    "gzip": gzip.compress(json.dumps(SQUEEZED).encode()),
    # The same bytes after `zstd -3`.
    "zstd": base64.b64decode(
        "KLUv/QBYhQIAcoURFqCnOeAsIrJ/S5kLZ/v3AYh0ZkxCFddH4HBf9Ic/GdAtpz3tCC4xOia3fHPIBqDlTMeKS4xHu4NHgjKwnyMu3bJ54QobAQEAkyLslyg="
    ),
}


@pytest.mark.parametrize("encoding", ENCODED)
def test_a_compressed_request_is_unpacked(gateway, upstream, encoding):
    upstream.play(good(RESPONSES))
    assert_answered(RESPONSES, gateway.post(RESPONSES, ENCODED[encoding], {"content-encoding": encoding}))
    assert "content-encoding" not in upstream.seen[0].headers
    assert b"squeeze me " * 200 in upstream.seen[0].raw


@pytest.mark.parametrize(("encoding", "status"), [("gzip", 400), ("zstd", 400), ("compress", 415)])
def test_a_request_that_cannot_be_unpacked_is_refused(gateway, upstream, encoding, status):
    body = ENCODED.get(encoding, ENCODED["gzip"])[:40]
    assert_refused(RESPONSES, gateway.post(RESPONSES, body, {"content-encoding": encoding}), status)


def test_the_body_limit_applies_to_the_unpacked_size(start, upstream):
    gateway, packer = start(passthrough_config(upstream.url)), zlib.compressobj(1, wbits=31)
    before, after = json.dumps(ask(CHAT, CHAT)).encode().split(b"Hello")
    body = b"".join(packer.compress(piece) for piece in [before, *[b"x" * MB] * 300, after]) + packer.flush()
    with memory_grows_less_than(220 * MB, gateway):
        assert_refused(CHAT, gateway.post(CHAT, body, {"content-encoding": "gzip"}), 413)


# Large traffic


@pytest.mark.parametrize(("caller", "origin", "size"), [*((a, b, 20) for a, b in NEXT.items()), (CHAT, CHAT, 48)])
def test_an_image_of_many_megabytes_arrives_whole(gateway, upstream, caller, origin, size):
    data = base64.b64encode(os.urandom(size * MB * 3 // 4)).decode()
    image = {
        CHAT: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        RESPONSES: {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
        MESSAGES: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    }[caller]
    upstream.play(good(origin))
    assert_answered(caller, gateway.post(caller, ask(caller, origin, [image])))
    arrived = data.encode() in upstream.seen[0].raw  # outside the assert, which would print it
    assert arrived


@pytest.mark.parametrize("caller", [CHAT, MESSAGES])
def test_an_endless_line_is_cut_off(start, upstream, caller):
    gateway = start(passthrough_config(upstream.url))
    upstream.play(Script.stream([*halves(CHAT)[0], b'data: {"id": "', *[b"x" * MB] * 200]))
    with memory_grows_less_than(160 * MB, gateway), within(15):
        body = gateway.post(caller, ask(caller, CHAT, stream=True)).content
    assert len(body) < MB
    assert_stream_failed(caller, body)
    assert upstream.seen[0].hung_up.wait(3)


def test_an_endless_buffered_reply_is_cut_off(start, upstream):
    gateway = start(passthrough_config(upstream.url))
    upstream.play(Script([b'{"id": "', *[b"x" * MB] * 300]))
    with memory_grows_less_than(220 * MB, gateway):
        assert_refused(CHAT, gateway.post(CHAT, ask(CHAT, CHAT)), 502)
    assert upstream.seen[0].hung_up.wait(3)


def test_max_event_bytes_limits_one_event_and_not_the_stream(start, upstream):
    gateway, (head, tail) = start(passthrough_config(upstream.url) + "[server]\nmax_event_bytes = 65536"), halves(CHAT)
    fits, too_big = (tail[0].replace(b"later", b"x" * size) for size in (60_000, 70_000))
    upstream.play(Script.stream([*head, fits * 5, *tail[1:]]), Script.stream([*head, too_big, *tail[1:]]))
    assert_answered(CHAT, gateway.post(CHAT, ask(CHAT, CHAT, stream=True)), True, "EARLY" + "x" * 300_000)
    assert_stream_failed(CHAT, gateway.post(CHAT, ask(CHAT, CHAT, stream=True)).content)
