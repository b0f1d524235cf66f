"""A run as the host sees it."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from .._variants import Variants
from ..errors import LlmError, SwitchyardError, _classify
from ..types import Purpose
from ._decision import Decision as Decision
from .envelope import Request, Response, ResponseLike, _response_to


class CallLlmRequest:
    """A model call that waits for the host. Answer it once, from any thread, with `respond` or `fail`.

    `candidates` are the targets to try, in order, and `deadline` is the most seconds that all of that may take.
    """

    __match_args__ = ("request", "candidates", "purpose", "deadline")

    def __init__(self, request: Request, candidates: list[str], purpose: Purpose, deadline: float | None) -> None:
        self.request, self.candidates, self.purpose, self.deadline = request, candidates, purpose, deadline
        self._outcome: asyncio.Future[Response | LlmError] = asyncio.get_running_loop().create_future()
        self._answered = False

    @property
    def model(self) -> str:
        """The first candidate, which is also the request's `model`."""
        return self.candidates[0]

    @property
    def is_abandoned(self) -> bool:
        """Whether the algorithm has given up waiting for it."""
        return self._outcome.cancelled()

    async def abandoned(self) -> None:
        """Waits until the algorithm gives up waiting for it, so that the host can cancel the call."""
        await asyncio.wait([self._outcome])
        if not self.is_abandoned:
            await asyncio.Event().wait()

    def respond(self, reply: ResponseLike, *, served_model: str | None = None) -> None:
        """Hands `reply` to the algorithm. Name the `served_model` if it is not the first candidate."""
        response = _response_to(self.request, reply)
        self._settle(Response(response.llm_response, served_model or response.served_model or self.model))

    def fail(self, error: BaseException) -> None:
        """Tells the algorithm that the call failed. It gets an `LlmError` whose cause is `error`."""
        self._settle(_classify(error))

    def __repr__(self) -> str:
        return f"CallLlmRequest({self.request!r}, candidates={self.candidates!r}, purpose={self.purpose!r})"

    def _settle(self, outcome: Response | LlmError) -> None:
        if self._answered:
            raise SwitchyardError("this call has been answered already")
        self._answered = True

        def deliver() -> None:
            if not self._outcome.done():
                self._outcome.set_result(outcome)

        with suppress(RuntimeError):  # the run has ended, and its loop with it
            self._outcome.get_loop().call_soon_threadsafe(deliver)


_Decision = Decision


class Step(metaclass=Variants):
    """What a run asks of its host, or tells it."""

    @dataclass(frozen=True)
    class CallLlm:
        """Call a model, and respond."""

        call: CallLlmRequest

        def respond(self, reply: ResponseLike, *, served_model: str | None = None) -> None:
            """Short for `call.respond`."""
            self.call.respond(reply, served_model=served_model)

        def fail(self, error: BaseException) -> None:
            """Short for `call.fail`."""
            self.call.fail(error)

    @dataclass(frozen=True)
    class Decision:
        """The algorithm has chosen. A later decision replaces an earlier one."""

        decision: _Decision

    @dataclass(frozen=True)
    class ReturnToAgent:
        """The last step: what the caller gets."""

        response: Response


AnyStep = Step.CallLlm | Step.Decision | Step.ReturnToAgent
