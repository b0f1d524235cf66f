"""What callers do and expect."""

import http.client
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from harness import CHAT, MESSAGES, PATHS, Gateway, read, sse_events

MB = 1 << 20
SELECTED = "x-model-router-selected-model"


def error_of(fmt: str, body: bytes) -> dict:
    """The error object of a reply that is in the error envelope of `fmt`."""
    envelope = json.loads(body)
    error = envelope["error"]
    assert isinstance(error["type"], str) and isinstance(error["message"], str) and error["message"]
    assert fmt != MESSAGES or envelope["type"] == "error"
    return error


def assert_refused(fmt: str, response, *statuses: int) -> dict:
    assert response.status_code in statuses, response.text[:300]
    assert response.headers["content-type"].startswith("application/json")
    return error_of(fmt, response.content)


def assert_stream_failed(fmt: str, body: bytes) -> dict:
    """The stream closes with an error event of `fmt`, and nothing in it says that the turn finished."""
    seen = sse_events(body)
    assert seen, "the stream is empty"
    last = seen[-1]
    if fmt == CHAT:
        assert not any(choice.get("finish_reason") for event in seen for choice in event.get("choices") or [])
        assert b"data: [DONE]" not in body
        error = last.get("error")
    else:
        assert not {event["type"] for event in seen} & {"message_stop", "response.completed", "response.incomplete"}
        assert last["type"] in (("error",) if fmt == MESSAGES else ("error", "response.failed")), last
        assert f"event: {last['type']}\n".encode() in body
        error = last.get("response", last).get("error", last)
    assert error and error["message"], last
    return error


def assert_answered(fmt: str, response, stream: bool = False, text: str = "fine") -> None:
    assert response.status_code == 200, response.text[:300]
    assert read(fmt, response.content, stream=stream).text == text


def dial(gateway: Gateway, fmt: str, body: dict, timeout: float = 10) -> http.client.HTTPConnection:
    """Sends a request on a connection of its own and returns at once. Closing the connection hangs up."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=timeout)
    connection.request("POST", PATHS[fmt], json.dumps(body).encode(), {"content-type": "application/json"})
    return connection


def read_until(response: http.client.HTTPResponse, mark: bytes = b"EARLY") -> bytes:
    got = b""
    while mark not in got:
        piece = response.read1(65536)
        assert piece, f"the reply ended without {mark!r}: {got[-300:]!r}"
        got += piece
    return got


@contextmanager
def within(seconds: float) -> Iterator[None]:
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds


@contextmanager
def memory_grows_less_than(limit: int, gateway: Gateway) -> Iterator[None]:
    process, done = psutil.Process(gateway.process.pid), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
    assert (max(samples) - samples[0]) // MB < limit // MB
