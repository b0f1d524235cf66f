"""A run as the host sees it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from .._variants import Variants
from ..errors import LlmError, SwitchyardError, _classify
from ..types import Purpose
from .envelope import Request, Response, ResponseLike, as_response


@dataclass(frozen=True)
class Decision:
    """A choice of `model`, why in a few words, the targets to try if it fails, and the signals behind it."""

    model: str
    reason: str
    fallbacks: Sequence[str] = ()
    evidence: dict[str, str | float | bool] = field(default_factory=dict)
    algorithm: str = ""


class CallLlmRequest:
    """A model call that waits for the host. Answer it once, from any thread, with `respond` or `fail`.

    `candidates` are the targets to try, in order, and `deadline` is the most seconds that all of that may take.
    A host that only wants the decision stops at the call whose `purpose` is `"answer"`.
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

    def respond(self, reply: ResponseLike, *, served_model: str | None = None) -> None:
        """Hands `reply` to the algorithm. Name the `served_model` if it is not the first candidate."""
        response = as_response(reply)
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
            if not self._outcome.cancelled():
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

    @dataclass(frozen=True)
    class Decision:
        """The algorithm has chosen. A later decision replaces an earlier one."""

        decision: _Decision

    @dataclass(frozen=True)
    class ReturnToAgent:
        """The last step: what the caller gets."""

        response: Response


AnyStep = Step.CallLlm | Step.Decision | Step.ReturnToAgent
