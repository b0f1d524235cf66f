"""Retries, and the circuit breaker that ends them."""

import json
import socket
import time
from contextlib import closing

import pytest

from harness import CHAT, MESSAGES, Cut, Gateway, Script, Turn, ask, buffered, eventually, passthrough_config, read

from .callers import SELECTED, assert_answered, assert_refused, dial, within
from .cases import NEXT, every_format
from .configs import FIRST_THEN_SECOND, ask_main, chain, client, routed
from .providers import SILENCE, asked, good, overflow, refusal, serve

# Retries


def test_retry_after_is_honoured(start, upstream):
    gateway, times = start(passthrough_config(upstream.url, "max_retries = 1")), []

    def respond(_) -> Script:
        times.append(time.monotonic())
        return refusal(CHAT, 429, headers={"retry-after": "2"}) if len(times) == 1 else good(CHAT)

    upstream.responder = respond
    assert_answered(CHAT, gateway.post(CHAT, ask(CHAT, CHAT)))
    assert 1.9 < times[1] - times[0] < 7


@every_format
def test_retry_after_reaches_the_caller_when_retries_run_out(start, upstream, fmt):
    gateway, origin = start(passthrough_config(upstream.url, "max_retries = 1")), NEXT[fmt]
    upstream.play(*(refusal(origin, 429, headers={"retry-after": wait}) for wait in ("0", "17")))
    with within(5):
        response = gateway.post(fmt, ask(fmt, origin, stream=True))
    error = assert_refused(fmt, response, 429)
    assert fmt != MESSAGES or error["type"] == "rate_limit_error"
    assert (len(upstream.seen), response.headers.get("retry-after")) == (2, "17")


def test_a_retry_after_of_over_a_minute_is_passed_on_at_once(start, upstream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 2"))
    upstream.responder = lambda _: refusal(CHAT, 429, headers={"retry-after": "3600"})
    with closing(dial(gateway, CHAT, ask(CHAT, CHAT), timeout=4)) as connection:
        response = connection.getresponse()
        assert (response.status, response.getheader("retry-after"), len(upstream.seen)) == (429, "3600", 1)


def test_408_429_and_5xx_are_retried_with_the_same_request(start, upstream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 1"))
    for status in (408, 429, 500, 503, 529):
        upstream.play(refusal(MESSAGES, status, f"status {status}"), good(MESSAGES, True))
        assert_answered(CHAT, gateway.post(CHAT, ask(CHAT, MESSAGES, stream=True)), True)
        assert upstream.seen[-2].raw == upstream.seen[-1].raw


def test_two_retries_are_the_default_and_a_529_stays_a_529(start, upstream):
    upstream.responder = lambda _: refusal(MESSAGES, 529)
    response = start(passthrough_config(upstream.url, "")).post(MESSAGES, ask(MESSAGES, MESSAGES))
    assert assert_refused(MESSAGES, response, 529)["type"] == "overloaded_error"
    assert len(upstream.seen) == 3


@every_format
def test_a_400_or_401_is_neither_retried_nor_sent_elsewhere(start, upstream, fmt):
    """A 401 for the gateway's own key is not the caller's fault, so it may become a 502."""
    gateway = start(chain(upstream.url, NEXT[fmt], "max_retries = 2"))
    for status, passed_on in {400: (400,), 401: (401, 502)}.items():
        serve(upstream, first=refusal(NEXT[fmt], status), second=good(CHAT))
        assert "provider says no" in assert_refused(fmt, gateway.post(fmt, ask_main(fmt)), *passed_on)["message"]
    assert asked(upstream) == ["first", "first"]


@every_format
def test_a_context_overflow_falls_back_without_a_retry(start, upstream, fmt):
    serve(upstream, first=overflow(fmt), second=good(CHAT))
    assert_answered(CHAT, start(chain(upstream.url, fmt, "max_retries = 2")).post(CHAT, ask_main()))
    assert asked(upstream) == ["first", "second"]


def test_a_connection_the_provider_closed_while_idle_costs_no_request(start):
    reply = json.dumps(buffered(CHAT, Turn(text="fine"))).encode()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        gateway = start(passthrough_config(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        for _ in range(3):
            with closing(dial(gateway, CHAT, ask(CHAT, CHAT))) as caller, listener.accept()[0] as pooled:
                pooled.settimeout(10)
                eventually(lambda: b"}" in pooled.recv(65536))
                pooled.sendall(
                    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                    % (len(reply), reply)
                )
                assert read(CHAT, caller.getresponse().read()).text == "fine"
            time.sleep(0.5)


def test_a_pooled_connection_that_dies_under_the_next_request_is_retried(start, upstream):
    gateway = start(passthrough_config(upstream.url, "max_retries = 1"))
    upstream.play(good(CHAT), Script([Cut()]), good(CHAT))
    for _ in range(2):
        assert_answered(CHAT, gateway.post(CHAT, ask(CHAT, CHAT)))


# The circuit breaker

BREAKER = "max_retries = 0\n[llm_clients.first.breaker]\nfailures = 2\ncooldown_ms = {}"


def served_by(gateway: Gateway, count: int) -> list[str | None]:
    return [gateway.post(CHAT, ask_main()).headers.get(SELECTED) for _ in range(count)]


def test_by_default_five_failures_take_a_target_out_and_spare_others_on_its_client(start, upstream):
    second = '[targets.second]\nid = "second"\nllm_client = "first"\n'
    gateway = start(routed(FIRST_THEN_SECOND, client("first", CHAT, upstream.url), second))
    serve(upstream, first=refusal(CHAT, 503), second=good(CHAT))
    assert served_by(gateway, 12) == ["second"] * 12
    assert asked(upstream).count("first") == 5


def test_a_dead_target_stops_costing_its_delay_and_comes_back(start, upstream):
    gateway = start(chain(upstream.url, keys="idle_timeout_ms = 1000\n" + BREAKER.format(2500)))
    serve(upstream, first=Script([SILENCE]), second=good(CHAT))
    assert served_by(gateway, 5) == ["second"] * 5
    assert asked(upstream).count("first") == 2
    serve(upstream, first=good(CHAT), second=good(CHAT))
    time.sleep(2.8)
    assert served_by(gateway, 3) == ["first"] * 3


def test_one_failed_trial_after_the_cooldown_takes_the_target_out_again(start, upstream):
    gateway = start(chain(upstream.url, keys=BREAKER.format(2000)))
    serve(upstream, first=refusal(CHAT, 500), second=good(CHAT))
    served_by(gateway, 2)
    time.sleep(2.3)
    assert served_by(gateway, 3) == ["second"] * 3
    assert asked(upstream).count("first") == 3


def test_only_consecutive_failures_count(start, upstream):
    gateway = start(chain(upstream.url, keys=BREAKER.format(60000)))
    upstream.play(*[refusal(CHAT, 500), good(CHAT), good(CHAT)] * 3)
    assert served_by(gateway, 6) == ["second", "first"] * 3


@pytest.mark.parametrize("fault", [refusal(CHAT, 400), overflow(CHAT)], ids=["400", "overflow"])
def test_a_fault_of_the_request_does_not_count_against_the_target(start, upstream, fault):
    gateway = start(chain(upstream.url))
    serve(upstream, first=fault, second=good(CHAT))
    served_by(gateway, 8)
    assert asked(upstream).count("first") == 8


@pytest.mark.parametrize(
    "route", ['type = "passthrough"\ntarget = "first"', FIRST_THEN_SECOND], ids=["alone", "all-failing"]
)
def test_the_breaker_never_leaves_a_route_with_nothing_to_try(start, upstream, route):
    gateway = start(routed(route, client("first", CHAT, upstream.url), client("second", CHAT, upstream.url)))
    upstream.responder = lambda _: refusal(CHAT, 500)
    served_by(gateway, 8)
    upstream.responder = lambda _: good(CHAT)
    assert_answered(CHAT, gateway.post(CHAT, ask_main()))
