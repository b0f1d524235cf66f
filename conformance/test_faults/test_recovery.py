"""Failures that the gateway can mend, or has to learn from."""

import pytest

from harness import CHAT, MESSAGES, Cut, Script

from .callers import assert_answered
from .configs import ask_main, chain, client, routed
from .providers import asked, good, halves, refusal, serve


def test_streams_that_break_after_content_take_their_target_out(start, upstream):
    gateway = start(chain(upstream.url))
    serve(upstream, first=Script.stream(halves(CHAT)[0]), second=good(CHAT, stream=True))
    for _ in range(7):
        gateway.post(CHAT, ask_main(stream=True))
    assert asked(upstream) == ["first"] * 5 + ["second"] * 2


@pytest.mark.parametrize("failure", [refusal(CHAT, 504), Script([Cut()])], ids=["timeout", "reset"])
def test_escalation_stops_waiting_for_a_weak_target_that_keeps_failing(start, upstream, failure):
    route = 'type = "llm_classifier"\nmode = "escalation"\nclassifier_target = "judge"\n'
    route += 'strong_target = "strong"\nweak_target = "weak"'
    gateway = start(routed(route, *(client(name, CHAT, upstream.url) for name in ("judge", "strong", "weak"))))
    serve(upstream, weak=failure, strong=good(CHAT))
    for _ in range(8):
        assert_answered(CHAT, gateway.post(CHAT, ask_main()))
    assert asked(upstream)[-3:] == ["strong"] * 3


def test_an_output_limit_above_the_models_is_lowered(start, upstream):
    gateway = start(chain(upstream.url))
    message = "max_tokens is too large: 128000. This model supports at most 16384 completion tokens."
    upstream.play(refusal(CHAT, 400, message), good(CHAT))
    assert_answered(MESSAGES, gateway.post(MESSAGES, ask_main(MESSAGES) | {"max_tokens": 128000}))
    assert [(seen.body["model"], seen.body["max_tokens"]) for seen in upstream.seen][1] == ("first", 16384)


def test_claude_code_hears_of_an_overflow_in_its_own_words_from_any_messages_server(start, upstream):
    gateway = start(routed('type = "passthrough"\ntarget = "first"', client("first", MESSAGES, upstream.url)))
    serve(upstream, first=refusal(MESSAGES, 400, "the request exceeds the context window"))
    response = gateway.post(MESSAGES, ask_main(MESSAGES), {"user-agent": "claude-cli/2.2.0 (external, cli)"})
    assert response.json()["error"]["message"].startswith("prompt is too long")


def test_an_error_keeps_the_providers_request_id(start, upstream):
    gateway = start(chain(upstream.url))
    serve(upstream, first=refusal(CHAT, 400, headers={"x-request-id": "req_1"}))
    assert gateway.post(CHAT, ask_main()).headers["x-request-id"] == "req_1"
