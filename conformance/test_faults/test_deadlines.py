"""Deadlines and keep-alives."""

import socket
from contextlib import ExitStack, closing, suppress

import pytest

from harness import CHAT, MESSAGES, RESPONSES, Pause, Script, ask, passthrough_config, read

from .callers import assert_answered, assert_refused, assert_stream_failed, dial, read_until, within
from .cases import NEXT, both_modes, every_format, some_pairs
from .configs import ask_main, chain
from .providers import SILENCE, Hold, good, halves, refusal, serve


@both_modes
def test_timeout_ms_turns_a_hang_before_headers_into_a_504(start, upstream, stream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 0\ntimeout_ms = 1000"))
    upstream.play(Script([SILENCE]))
    with within(5):
        assert_refused(MESSAGES, gateway.post(MESSAGES, ask(MESSAGES, CHAT, stream=stream)), 504)
    assert upstream.seen[0].hung_up.wait(3)


def test_timeout_ms_also_ends_a_stream_that_never_pauses_for_long(start, upstream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 0\ntimeout_ms = 1500"))
    head, tail = halves(CHAT)
    upstream.play(Script.stream([*head, *[Pause(0.1), tail[0]] * 100, *tail]))
    with within(6):
        assert_stream_failed(CHAT, gateway.post(CHAT, ask(CHAT, CHAT, stream=True)).content)


@pytest.mark.parametrize("parts", [[SILENCE], [b" ", SILENCE]], ids=["before-headers", "within-the-body"])
def test_idle_timeout_ms_turns_silence_into_a_504(start, upstream, parts):
    gateway = start(passthrough_config(upstream.url, "max_retries = 0\nidle_timeout_ms = 1000"))
    upstream.play(Script(parts))
    with within(5):
        assert_refused(CHAT, gateway.post(CHAT, ask(CHAT, CHAT)), 504)
    assert upstream.seen[0].hung_up.wait(3)


@both_modes
def test_a_silent_target_falls_back_after_idle_timeout_ms(start, upstream, stream):
    gateway = start(chain(upstream.url, keys="max_retries = 0\nidle_timeout_ms = 1000"))
    serve(upstream, first=Script([SILENCE]), second=good(CHAT, stream))
    with within(5):
        response = gateway.post(CHAT, ask_main(CHAT, stream))
    assert_answered(CHAT, response, stream)


@every_format
def test_a_stalled_stream_ends_in_an_error_event_although_pings_flow(start, upstream, fmt):
    gateway = start(
        passthrough_config(upstream.url, "max_retries = 0\nidle_timeout_ms = 1000") + "[server]\nkeepalive_ms = 200"
    )
    upstream.play(Script.stream([*halves(NEXT[fmt])[0], SILENCE]))
    with within(6):
        assert_stream_failed(fmt, gateway.post(fmt, ask(fmt, NEXT[fmt], stream=True)).content)
    assert upstream.seen[0].hung_up.wait(3)


def test_any_bytes_from_the_provider_restart_idle_timeout_ms(start, upstream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 0\nidle_timeout_ms = 1500"))
    head, tail = halves(CHAT)
    upstream.play(Script.stream([*head, *[Pause(0.1), b": working\n\n"] * 25, *tail]))
    assert_answered(MESSAGES, gateway.post(MESSAGES, ask(MESSAGES, CHAT, stream=True)), True, "EARLYlater")


def test_a_target_that_never_accepts_falls_back_after_connect_timeout_ms(start, upstream):
    with ExitStack() as sockets:
        # A listener whose queue is full ignores new connections, as an unreachable host does.
        address = sockets.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
        with suppress(TimeoutError):
            for _ in range(16):
                sockets.enter_context(socket.create_connection(address, 0.3))
            pytest.skip("this system does not leave connections to a full listener waiting")
        keys = "max_retries = 0\nconnect_timeout_ms = 500"
        gateway = start(chain(upstream.url, keys=keys, first_url=f"http://127.0.0.1:{address[1]}"))
        serve(upstream, second=good(CHAT))
        with within(5):
            response = gateway.post(CHAT, ask_main())
    assert_answered(CHAT, response)


def pings(fmt: str, body: bytes) -> int:
    """Messages has a ping event and Chat gets comments. Responses gets comments or, once open, `keepalive` events."""
    marks = {CHAT: b":", RESPONSES: (b":", b"event: keepalive"), MESSAGES: b"event: ping"}[fmt]
    return sum(line.startswith(marks) for line in body.splitlines())


@some_pairs
def test_pings_fill_a_silence_within_the_stream(start, upstream, caller, origin):
    gateway = start(passthrough_config(upstream.url) + "[server]\nkeepalive_ms = 100")
    head, tail = halves(origin)
    upstream.play(Script.stream([*head, Pause(1), *tail]))
    response = gateway.post(caller, ask(caller, origin, stream=True))
    assert pings(caller, response.content.partition(b"EARLY")[2].partition(b"later")[0]) >= 2
    assert_answered(caller, response, True, "EARLYlater")


@every_format
def test_pings_start_before_the_provider_answers_and_do_not_prevent_fallback(start, upstream, fmt):
    """After `keepalive_ms` a streaming caller gets its 200 and pings. Those are not content."""
    gateway, hold = start(chain(upstream.url) + "[server]\nkeepalive_ms = 100"), Hold()
    serve(upstream, first=Script([hold, b"{}"], 503), second=good(CHAT, True))
    with closing(dial(gateway, fmt, ask_main(fmt, True), timeout=5)) as connection:
        response = connection.getresponse()
        body = read_until(response, b"\n\n")
        hold.release()
        assert response.status == 200 and pings(fmt, body)
        assert read(fmt, body + response.read(), stream=True).text == "fine"


@every_format
def test_a_failure_after_early_pings_becomes_an_error_event(start, upstream, fmt):
    gateway, hold = start(passthrough_config(upstream.url) + "[server]\nkeepalive_ms = 100"), Hold()
    upstream.play(Script([hold, *refusal(CHAT, 500).parts], 500))
    with closing(dial(gateway, fmt, ask(fmt, CHAT, stream=True), timeout=5)) as connection:
        response = connection.getresponse()
        hold.release()
        assert "provider says no" in assert_stream_failed(fmt, response.read())["message"]


def test_a_buffered_reply_gets_no_pings_and_keeps_its_status(start, upstream):
    gateway = start(passthrough_config(upstream.url) + "[server]\nkeepalive_ms = 100")
    upstream.play(Script([Pause(0.7), *refusal(CHAT, 400).parts], 400))
    assert_refused(CHAT, gateway.post(CHAT, ask(CHAT, CHAT)), 400)


def test_pings_are_on_by_default(gateway, upstream):
    upstream.play(Script.stream([*halves(CHAT)[0], SILENCE]))
    with closing(dial(gateway, MESSAGES, ask(MESSAGES, CHAT, stream=True), timeout=13)) as connection:
        read_until(connection.getresponse(), b"event: ping")
