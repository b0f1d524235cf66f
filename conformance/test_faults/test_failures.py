"""A provider fails, before any content or after it."""

from contextlib import closing

import pytest

from harness import (
    CHAT,
    FORMATS,
    MESSAGES,
    PATHS,
    RESPONSES,
    Cut,
    Gateway,
    Pause,
    Script,
    Upstream,
    ask,
    passthrough_config,
    sse_events,
)

from .callers import SELECTED, assert_answered, assert_refused, assert_stream_failed, dial, error_of, read_until, within
from .cases import NEXT, both_modes, every_format, every_pair, some_pairs
from .configs import ask_main, chain, client, routed
from .providers import BROKEN_REPLIES, SILENCE, Hold, asked, error_frames, good, halves, overflow, refusal, serve

# A provider fails before any content


@every_format
def test_a_refused_connection_is_a_502(start, dead_url, fmt):
    gateway = start(passthrough_config(dead_url))
    for stream in (False, True):
        with within(5):
            assert_refused(fmt, gateway.post(fmt, ask(fmt, CHAT, stream=stream)), 502)


@pytest.mark.parametrize("fault", BROKEN_REPLIES)
@both_modes
@pytest.mark.parametrize(("caller", "origin"), [(MESSAGES, CHAT), (RESPONSES, RESPONSES)])
def test_a_broken_reply_is_a_502(gateway, upstream, caller, origin, stream, fault):
    upstream.responder = lambda _: BROKEN_REPLIES[fault]
    assert_refused(caller, gateway.post(caller, ask(caller, origin, stream=stream)), 502)


@pytest.mark.parametrize("fault", BROKEN_REPLIES)
def test_a_broken_reply_falls_back(start, upstream, fault):
    gateway = start(chain(upstream.url))
    for stream in (False, True):
        upstream.reset()
        serve(upstream, first=BROKEN_REPLIES[fault], second=good(CHAT, stream))
        response = gateway.post(CHAT, ask_main(CHAT, stream))
        assert_answered(CHAT, response, stream)
        assert (asked(upstream)[0], response.headers[SELECTED]) == ("first", "second")


@both_modes
def test_a_refused_connection_falls_back(start, upstream, dead_url, stream):
    serve(upstream, second=good(CHAT, stream))
    assert_answered(
        MESSAGES, start(chain(upstream.url, first_url=dead_url)).post(MESSAGES, ask_main(MESSAGES, stream)), stream
    )


@some_pairs
def test_an_error_as_the_first_event_falls_back(start, upstream, caller, origin):
    serve(upstream, first=Script.stream(error_frames(origin)), second=good(CHAT, True))
    response = start(chain(upstream.url, origin)).post(caller, ask_main(caller, True))
    assert_answered(caller, response, True)
    assert response.headers[SELECTED] == "second"


@every_format
def test_an_error_after_only_opening_events_falls_back(start, upstream, fmt):
    """A role chunk, `message_start` and `response.created` are not content, so they wait for some."""
    opening = halves(fmt)[0][: 2 if fmt == RESPONSES else 1]
    serve(upstream, first=Script.stream([*opening, Pause(0.1), *error_frames(fmt)]), second=good(CHAT, True))
    response = start(chain(upstream.url, fmt)).post(fmt, ask_main(fmt, True))
    assert_answered(fmt, response, True)
    kinds = [event.get("type") for event in sse_events(response.content)]
    assert kinds.count("message_start") + kinds.count("response.created") == (fmt != CHAT)


@some_pairs
def test_an_error_as_the_first_event_is_reported_when_no_target_is_left(gateway, upstream, caller, origin):
    upstream.play(Script.stream(error_frames(origin)))
    response = gateway.post(caller, ask(caller, origin, stream=True))
    error = (assert_stream_failed if response.status_code == 200 else error_of)(caller, response.content)
    assert "provider says no" in error["message"]


def test_a_passthrough_route_tries_its_fallbacks_in_order(start, upstream):
    targets = [
        client("a", MESSAGES, upstream.url),
        client("b", RESPONSES, upstream.url),
        client("c", CHAT, upstream.url),
    ]
    gateway = start(routed('type = "passthrough"\ntarget = "c"\nfallbacks = ["b", "a"]', *targets))
    serve(upstream, c=refusal(CHAT, 500), b=refusal(RESPONSES, 429), a=good(MESSAGES))
    response = gateway.post(CHAT, ask_main())
    assert_answered(CHAT, response)
    assert (asked(upstream), response.headers[SELECTED]) == (["c", "b", "a"], "a")
    assert [seen.path for seen in upstream.seen] == [PATHS[CHAT], PATHS[RESPONSES], PATHS[MESSAGES]]


def test_when_every_target_fails_the_caller_gets_the_last_failure(start, upstream):
    serve(upstream, first=refusal(CHAT, 500), second=refusal(CHAT, 503, "second is down"))
    error = assert_refused(MESSAGES, start(chain(upstream.url)).post(MESSAGES, ask_main(MESSAGES)), 503)
    assert "second is down" in error["message"]


CLASSIFIER = """type = "llm_classifier"
classifier_target = "judge"
strong_target = "strong"
weak_target = "weak"
base_threshold = 0.5"""


@pytest.mark.parametrize(
    "fault", [refusal(CHAT, 500), Script([Cut()]), Script([SILENCE])], ids=["500", "reset", "hang"]
)
def test_a_failing_judge_sends_the_request_to_the_strong_target(start, upstream, fault):
    judge = client("judge", CHAT, upstream.url, "max_retries = 0\ntimeout_ms = 1000")
    gateway = start(routed(CLASSIFIER, judge, client("strong", CHAT, upstream.url), client("weak", CHAT, upstream.url)))
    serve(upstream, judge=fault, strong=good(CHAT))
    with within(8):
        assert_answered(CHAT, gateway.post(CHAT, ask_main()))


def test_a_failing_advisor_lets_the_turn_through(start, upstream):
    route = 'type = "advisor"\nexecutor_target = "executor"\nadvisor_target = "advisor"\nfail_open = true'
    gateway = start(routed(route, client("executor", CHAT, upstream.url), client("advisor", CHAT, upstream.url)))
    serve(upstream, executor=good(CHAT), advisor=refusal(CHAT, 500))
    assert_answered(CHAT, gateway.post(CHAT, ask_main()))
    assert asked(upstream) == ["executor", "advisor"]


def test_escalation_moves_on_when_the_weak_target_overflows(start, upstream):
    route = CLASSIFIER.replace("base_threshold = 0.5", 'mode = "escalation"\nescalation = { confirmations = 2 }')
    gateway = start(routed(route, *(client(name, CHAT, upstream.url) for name in ("judge", "strong", "weak"))))
    serve(upstream, weak=overflow(CHAT), strong=good(CHAT))
    assert_answered(CHAT, gateway.post(CHAT, ask_main()))


# A provider fails after content


def interrupted(
    gateway: Gateway, upstream: Upstream, caller: str, origin: str, ending: list, **fields: object
) -> bytes:
    """What the caller gets when the provider sends `ending` once its first text has been read."""
    hold = Hold()
    upstream.play(Script.stream([*halves(origin)[0], hold, *ending]))
    with closing(dial(gateway, caller, ask(caller, origin, stream=True, **fields), timeout=5)) as connection:
        response = connection.getresponse()
        body = read_until(response)
        hold.release()
        return body + response.read()


@pytest.mark.parametrize("ending", [[Cut()], []], ids=["reset", "no-terminal-event"])
@every_pair
def test_a_stream_that_stops_early_ends_in_an_error_event(gateway, upstream, caller, origin, ending):
    assert_stream_failed(caller, interrupted(gateway, upstream, caller, origin, ending))


@every_pair
def test_an_error_event_keeps_its_message_and_ends_the_stream_though_the_provider_lingers(
    gateway, upstream, caller, origin
):
    body = interrupted(gateway, upstream, caller, origin, [*error_frames(origin), SILENCE])
    assert "provider says no" in assert_stream_failed(caller, body)["message"]


@every_pair
def test_a_garbage_event_is_not_skipped(gateway, upstream, caller, origin):
    whole, *rest = halves(origin)[1]
    garbage = whole[:-12] + b"\n\n"
    body = interrupted(gateway, upstream, caller, origin, [garbage, *rest])
    if caller != origin or garbage not in body:  # when it is relayed untouched, the caller's own parser reports it
        assert_stream_failed(caller, body)


@pytest.mark.parametrize("origin", FORMATS)
def test_a_broken_responses_stream_closes_with_response_failed(gateway, upstream, origin):
    """Codex takes the reason from `response.failed` only, and the OpenAI SDK checks that the id stays the same."""
    first, *_, before, last = sse_events(interrupted(gateway, upstream, RESPONSES, origin, []))
    assert last["type"] == "response.failed" and last["sequence_number"] > before["sequence_number"]
    assert (last["response"]["id"], last["response"]["status"]) == (first["response"]["id"], "failed")
    assert isinstance(last["response"]["error"]["code"], str)


@every_format
def test_nothing_is_tried_again_once_content_reached_the_caller(start, upstream, fmt):
    gateway = start(chain(upstream.url, NEXT[fmt], "max_retries = 2"))
    for ending in ([Cut()], error_frames(NEXT[fmt])):
        assert_stream_failed(fmt, interrupted(gateway, upstream, fmt, NEXT[fmt], ending, model="main"))
    assert asked(upstream) == ["first", "first"]
