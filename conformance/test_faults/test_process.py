"""The process under signals, load and a long run of faults."""

import json
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil

from harness import CHAT, FORMATS, MESSAGES, Cut, Gateway, Script, Upstream, ask, eventually, passthrough_config, read

from .callers import MB, assert_stream_failed, dial, read_until
from .providers import BROKEN_REPLIES, SILENCE, Hold, error_frames, good, halves, refusal


def accepts(gateway: Gateway) -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex(("127.0.0.1", gateway.port)) == 0


def test_sigterm_lets_a_running_stream_finish_and_takes_no_new_work(start, upstream):
    gateway, hold, (head, tail) = start(passthrough_config(upstream.url)), Hold(), halves(CHAT)
    gateway.http.get("/health")  # an idle connection must not delay the exit
    upstream.play(Script.stream([*head, hold, *tail]))
    with closing(dial(gateway, MESSAGES, ask(MESSAGES, CHAT, stream=True))) as connection:
        response = connection.getresponse()
        body = read_until(response)
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: not accepts(gateway), 5)
        time.sleep(0.5)
        hold.release()
        assert read(MESSAGES, body + response.read(), stream=True).text == "EARLYlater"
    assert gateway.process.wait(8) == 0


def test_a_stream_that_outlasts_the_shutdown_timeout_ends_in_an_error_event(start, upstream):
    gateway = start(passthrough_config(upstream.url), ("--shutdown-timeout", "1s"))
    upstream.play(Script.stream([*halves(CHAT)[0], SILENCE]))
    with closing(dial(gateway, CHAT, ask(CHAT, CHAT, stream=True))) as connection:
        response = connection.getresponse()
        body = read_until(response)
        gateway.process.send_signal(signal.SIGTERM)
        gateway.process.wait(8)
        assert_stream_failed(CHAT, body + response.read())


def test_two_hundred_streams_at_once_do_not_mix(start, upstream):
    gateway, hold = start(passthrough_config(upstream.url)), Hold()
    pairs = [(FORMATS[n % 3], FORMATS[n // 3 % 3]) for n in range(200)]

    def respond(seen) -> Script:
        head, tail = halves(seen.body["model"].removeprefix("model-"), re.search(rb"<\d+>", seen.raw)[0].decode() * 8)
        return Script.stream([*head, hold, *tail])

    upstream.responder = respond
    with ExitStack() as stack:
        stack.callback(hold.release)
        calls = [
            stack.enter_context(closing(dial(gateway, a, ask(a, b, f"<{n:03}>", stream=True), 25)))
            for n, (a, b) in enumerate(pairs)
        ]
        responses = [call.getresponse() for call in calls]
        heads = [read_until(response) for response in responses]  # all 200 are now in the middle of a stream
        hold.release()
        bodies = [head + response.read() for head, response in zip(heads, responses, strict=False)]
    for n, ((caller, _), body) in enumerate(zip(pairs, bodies, strict=False)):
        assert read(caller, body, stream=True).text == "EARLY" + f"<{n:03}>" * 8


def test_descriptors_and_memory_return_to_level_after_300_faulty_requests(start, upstream):
    gateway, head = start(passthrough_config(upstream.url)), halves(CHAT)[0]
    process, abandoned = psutil.Process(gateway.process.pid), Script.stream([*head, SILENCE])
    faults = [
        abandoned,
        Script([Cut()]),
        Script.stream([*head, Cut()]),
        Script.stream(head),
        refusal(CHAT, 500),
        Script.stream([*head, *error_frames(CHAT), SILENCE]),
        BROKEN_REPLIES["garbage-json"],
    ]

    def suffer(count: int) -> None:
        for n in range(count):
            fmt, fault = FORMATS[n % 3], faults[n % len(faults)]
            upstream.reset()
            upstream.play(fault)
            with closing(dial(gateway, fmt, ask(fmt, CHAT, "x" * (MB // 4), stream=True), 5)) as connection:
                response = connection.getresponse()
                if fault is abandoned:
                    read_until(response)
                else:
                    response.read()

    suffer(42)
    descriptors, memory = process.num_fds(), process.memory_info().rss
    suffer(300)  # 75 MB of prompts
    eventually(lambda: process.num_fds() <= descriptors + 8)
    assert (process.memory_info().rss - memory) // MB < 32


def log_requests(start, upstream: Upstream, log, sessions: list[str]) -> None:
    """Serves one request per session, eight at a time, and kills the gateway a second after the last."""
    gateway = start(passthrough_config(upstream.url), ("--routing-log-file", str(log)))
    upstream.responder = lambda seen: good(CHAT, bool(seen.body.get("stream")))

    def call(n: int) -> int:
        return gateway.post(
            CHAT, ask(CHAT, CHAT, stream=n % 2 == 0), {"x-switchyard-session-id": sessions[n]}
        ).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(call, range(len(sessions)))) == {200}
    time.sleep(1)
    gateway.process.kill()
    gateway.process.wait()


def test_the_routing_log_has_one_whole_line_per_request_across_a_kill(start, upstream, tmp_path):
    log, sessions = tmp_path / "routing.jsonl", [f"s{n:02}" for n in range(60)]
    log_requests(start, upstream, log, sessions[:40])
    log_requests(start, upstream, log, sessions[40:])
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted(record["session_id"] for record in records) == sessions
    assert {(r["route_id"], r["model"], r["prompt_tokens"], r["completion_tokens"]) for r in records} == {
        (f"to-{CHAT}", f"model-{CHAT}", 100, 7)
    }


def test_a_line_torn_by_a_crash_does_not_spoil_the_next_record(start, upstream, tmp_path):
    log = tmp_path / "routing.jsonl"
    log.write_text('{"session_id": "whole"}\n{"session_id": "to')
    log_requests(start, upstream, log, ["next"])
    first, *_, last = log.read_text().splitlines()
    assert [json.loads(line)["session_id"] for line in (first, last)] == ["whole", "next"]
