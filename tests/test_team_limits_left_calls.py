"""A call that its caller leaves is still paid for."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness import CHAT, MESSAGES, RESPONSES, Pause, Script, Turn, ask, buffered, events, eventually, sse
from team import USAGE, budget, key, left

MODEL = {CHAT: "weak", RESPONSES: "storing", MESSAGES: "signing"}
# At these targets 10,000 tokens cost $1.
COSTLY = USAGE | {"output_tokens": 9900}
# The provider's format, and the event at which a caller of that format has the whole answer.
ENDS = [
    (CHAT, '"stop"'),
    (MESSAGES, "content_block_stop"),
    (MESSAGES, "message_delta"),
    (RESPONSES, "response.output_text.done"),
    (RESPONSES, "response.output_item.done"),
]


def split(fmt, turn, after):
    frames = sse(fmt, events(fmt, turn))
    cut = next(n for n, frame in enumerate(frames) if after.encode() in frame) + 1
    return frames[:cut], frames[cut:]


def leave(gateway, fmt, at, origin=None, **fields):
    limit = {"max_output_tokens" if fmt == RESPONSES else "max_tokens": 10_000}
    body = ask(fmt, fmt, model=MODEL[origin or fmt], stream=True, **limit | fields)
    with closing(gateway.open(fmt, body, gateway.shown("ann", fmt))) as reply:
        assert any(at in line for line in reply.iter_lines())


@pytest.mark.parametrize(("fmt", "end"), ENDS)
def test_the_usage_after_a_whole_answer_is_charged(team, start, fmt, end):
    gateway = start(key("ann", budget(10)))
    answer, usage = split(fmt, Turn(text="Whole", **COSTLY), end)
    team.upstream.play(Script.stream([*answer, Pause(0.3), *usage]))
    leave(gateway, fmt, end)
    assert eventually(lambda: 10 - left(gateway)) == 1


def test_the_usage_after_a_translated_tool_call_is_charged(team):
    gateway = team.start(key("ann", budget(10)))
    answer, usage = split(MESSAGES, Turn(calls=[("toolu_1", "look", {})], **COSTLY), "content_block_stop")
    team.upstream.play(Script.stream([*answer, Pause(0.3), *usage]))
    leave(gateway, RESPONSES, "response.output_item.done", MESSAGES)
    assert eventually(lambda: 10 - left(gateway)) == 1


def test_the_next_request_waits_for_the_charge(team, start):
    gateway = start(key("ann", budget(0.5)))
    answer, usage = split(CHAT, Turn(text="Whole", **COSTLY), '"stop"')
    team.upstream.play(Script.stream([*answer, Pause(2), *usage]))
    leave(gateway, CHAT, '"stop"', max_tokens=10)
    # The gateway has seen the hang-up by the time it has served some other requests.
    assert {gateway.http.get("/health").status_code for _ in range(20)} == {200}
    assert gateway.ask("ann", "weak").status_code == 429


def test_a_clean_stop_waits_for_the_usage(team):
    ledger = team.folder / "ledger.sqlite"
    gateway = team.start(key("ann") + f'[ledger]\npath = "{ledger}"\n')
    answer, usage = split(CHAT, Turn(text="Whole", **COSTLY), '"stop"')
    team.upstream.play(Script.stream([*answer, Pause(1), *usage]))
    leave(gateway, CHAT, '"stop"')
    gateway.stop()
    with closing(sqlite3.connect(ledger)) as calls:
        assert calls.execute("SELECT output_tokens, estimated FROM calls").fetchall() == [(9900, 0)]


def test_usage_that_never_comes_is_estimated(team):
    gateway = team.start(key("ann", budget(10)))
    team.upstream.play(Script.stream([*split(CHAT, Turn(text="four" * 100), '"stop"')[0], Pause(600)]))
    leave(gateway, CHAT, '"stop"')
    assert team.upstream.seen[0].hung_up.wait(60)
    assert 0.01 <= eventually(lambda: 10 - left(gateway)) < 0.012


def test_a_block_that_was_not_the_last_ends_the_reading(team):
    gateway = team.start(key("ann", budget(10)))
    turn = Turn(text="First", calls=[("toolu_1", "look", {})], **COSTLY)
    first, rest = split(MESSAGES, turn, "content_block_stop")
    team.upstream.play(Script.stream([*first, Pause(1), rest[0], Pause(1), *rest[1:]]))
    leave(gateway, MESSAGES, "content_block_stop")
    assert team.upstream.seen[0].hung_up.wait(60)
    assert eventually(lambda: 10 - left(gateway)) < 0.02


@pytest.mark.parametrize("link", [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}], ids=json.dumps)
def test_the_prompt_that_the_provider_holds_is_in_the_estimate(team, start, link):
    gateway = start(key("ann", budget(10)))
    team.upstream.play(Script.json(buffered(RESPONSES, Turn(text="Long", **COSTLY))))
    assert gateway.ask("ann", "storing", RESPONSES, conversation="conv_1").status_code == 200
    team.upstream.play(Script.stream([*split(RESPONSES, Turn(text="Early and late"), "Early")[0], Pause(600)]))
    leave(gateway, RESPONSES, "Early", **link)
    assert 1 < eventually(lambda: 9 - left(gateway)) < 1.01


def test_reasoning_that_a_target_usually_hides_is_in_the_estimate(team):
    gateway = team.start(key("ann", budget(10)))
    reply = buffered(CHAT, Turn(text="Hm", **COSTLY))
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 5000}
    team.upstream.play(Script.json(reply))
    assert gateway.ask("ann", "weak").status_code == 200
    team.upstream.play(Script.stream([*split(CHAT, Turn(text="Early and late"), "Early")[0], Pause(600)]))
    leave(gateway, CHAT, "Early")
    assert 0.5 < eventually(lambda: 9 - left(gateway)) < 0.51


def test_reasoning_that_a_signature_holds_is_in_the_estimate(team):
    gateway = team.start(key("ann", budget(10)))
    turn = Turn(text="Early and late", reasoning="Hm", signature="c2ln" * 7000, **USAGE)
    team.upstream.play(Script.stream([*split(MESSAGES, turn, "Early")[0], Pause(600)]))
    leave(gateway, MESSAGES, "Early")
    assert 0.49 < eventually(lambda: 10 - left(gateway)) < 0.53
