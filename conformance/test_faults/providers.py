"""What providers send."""

import threading

from harness import CHAT, MESSAGES, Cut, Pause, Script, Turn, Upstream, answer, buffered, events, sse

SILENCE = Pause(15)  # outlasts every deadline of these tests, yet lets a gateway that has none finish


class Hold(Pause):
    """A pause that lasts until the test calls `release`."""

    def __init__(self) -> None:
        self._released = threading.Event()
        self.release = self._released.set

    @property
    def seconds(self) -> float:
        self._released.wait(30)
        return 0


def good(fmt: str, stream: bool = False, text: str = "fine") -> Script:
    return answer(fmt, Turn(text=text), stream=stream)


def halves(fmt: str, rest: str = "later") -> tuple[list[bytes], list[bytes]]:
    """The frames of a good stream up to and including the text EARLY, and those after it."""
    frames = sse(fmt, events(fmt, Turn(text="EARLY" + rest)))
    cut = next(i for i, frame in enumerate(frames) if b"EARLY" in frame) + 1
    return frames[:cut], frames[cut:]


def refusal(fmt: str, status: int, message: str = "provider says no", headers: dict[str, str] | None = None) -> Script:
    kind = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    error = {"type": kind.get(status, "api_error"), "message": message}
    return Script.json({"type": "error", "error": error} if fmt == MESSAGES else {"error": error}, status, headers)


def overflow(fmt: str) -> Script:
    if fmt == MESSAGES:
        return refusal(fmt, 400, "prompt is too long: 250000 tokens > 200000 maximum")
    message = "Your input exceeds the context window of this model."
    return Script.json(
        {"error": {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message}}, 400
    )


def error_frames(fmt: str, message: str = "provider says no") -> list[bytes]:
    """How a provider of `fmt` reports, inside a stream, that it has failed."""
    if fmt == CHAT:
        return sse(fmt, [{"error": {"type": "server_error", "message": message}}], done=False)
    if fmt == MESSAGES:
        return sse(fmt, [{"type": "error", "error": {"type": "overloaded_error", "message": message}}])
    failed = buffered(fmt, Turn()) | {
        "status": "failed",
        "usage": None,
        "error": {"code": "server_error", "message": message},
    }
    return sse(fmt, [{"type": "response.failed", "sequence_number": 99, "response": failed}])


PAGE = b"<html><head><title>Bad Gateway</title></head><body>nginx</body></html>"
BROKEN_REPLIES = {
    "reset-before-headers": Script([Cut()]),
    "reset-after-one-byte": Script([b" ", Pause(0.1), Cut()]),
    "html-502": Script([PAGE], 502, {"content-type": "text/html"}),
    "html-200": Script([PAGE], 200, {"content-type": "text/html"}),
    "garbage-json": Script([b'{"id": "x", "choices": [{']),
    "empty-200": Script([]),
}


def serve(upstream: Upstream, **scripts: Script) -> None:
    """Answers each model with its script, as often as it is asked."""
    upstream.responder = lambda seen: scripts[seen.body["model"]]


def asked(upstream: Upstream) -> list[str]:
    return [seen.body["model"] for seen in upstream.seen]
