"""A reply that an algorithm reads before the caller may have it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import _native
from ..errors import LlmError
from ..types import AggLlmResponse, StreamEvent
from ._decision import Decision
from ._driver import Driver
from .envelope import LlmResponse, RequestLike, Response

# The longest reply needs far fewer, even at one token an event.
_MOST_EVENTS = 1 << 20


class Draft:
    """A whole reply, kept as it came, so that a caller of its format still gets the provider's own events."""

    def __init__(self, response: Response, whole: _native.ReplyData) -> None:
        self._response, self._whole = response, whole

    @classmethod
    async def write(cls, driver: Driver, request: RequestLike, candidates: str | Sequence[str]) -> Draft:
        """Has the first of `candidates` that works answer `request`. Raises `LlmError` if that fails at any point."""
        response = await driver.call(request, candidates)
        reply = response.llm_response
        if isinstance(reply, LlmResponse.Agg):
            return cls(response, reply._current())
        events: list[StreamEvent] = []
        async with reply.stream as arriving:
            async for event in arriving:
                if len(events) == _MOST_EVENTS:
                    raise LlmError(f"the reply has more than {_MOST_EVENTS} events", kind="decode")
                events.append(event)
        return cls(replace(response, llm_response=LlmResponse.Stream(events)), _native.ReplyData.fold(events))

    @property
    def model(self) -> str | None:
        """The target that wrote it."""
        return self._response.served_model

    @property
    def text(self) -> str:
        """Its text."""
        return self._whole.text()

    @property
    def reply(self) -> AggLlmResponse:
        """A copy of all that the model said."""
        return self._whole.to_dict()

    def serve(self, driver: Driver, decision: Decision) -> Response:
        """Announces `decision`, and returns the reply for the caller."""
        driver.decide(decision)
        return self._response

    def discard(self, decision: Decision) -> Decision:
        """`decision`, with what this draft cost as evidence."""
        return replace(decision, evidence=decision.evidence | self._whole.discarded())
