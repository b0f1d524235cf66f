"""How an algorithm reaches its host."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from .. import _native
from ..errors import InvalidRequestError, LlmError
from ..types import Price, Purpose
from ._store import Store
from .envelope import Request, RequestLike, Response, as_request
from .step import AnyStep, CallLlmRequest, Decision, Step

_PURPOSES = get_args(Purpose)


class Driver:
    """Passes an algorithm's calls and decisions to the host."""

    def __init__(self, algorithm: str, send: Callable[[AnyStep], None], prices: Mapping[str, Price]) -> None:
        self._algorithm, self._send = algorithm, send
        self.prices = prices
        """What the host's targets charge, where it knows."""
        self.targets: Sequence[str] = list(prices)
        """The host's targets, in its order. In the server those are the route's `targets`, with its `judges` last."""
        self._store: Store | None = None
        self._labels: Mapping[str, Sequence[str]] = {}
        # They are kept here, so that no edit of the request can drop them.
        self._required_labels: list[str] | None = None
        self._calls: list[CallLlmRequest] = []
        self._has_ended = False
        # They may hold the caller's key, so they stay out of the request, which hosts print.
        self._headers: Mapping[str, str] = {}

    async def answer(self, request: RequestLike, decision: Decision) -> Response:
        """Announces `decision`, and has its model or one of its fallbacks answer `request`."""
        if self._required_labels:
            decision = self._among_qualified(decision)
        self.decide(decision)
        return await self.call(request, [decision.model, *decision.fallbacks], purpose="answer")

    def qualifies(self, target: str) -> bool:
        """Whether `target` has every label that the request requires. A call leaves out those that do not."""
        return set(self._required_labels or ()) <= set(self._labels.get(target, ()))

    def _among_qualified(self, decision: Decision) -> Decision:
        """`decision` as its call is made."""
        model, *fallbacks = self._qualified([decision.model, *decision.fallbacks])
        if model != decision.model:
            reason = f"in place of {decision.model}, which lacks a label: {decision.reason}"
            decision = replace(decision, reason=reason, evidence=decision.evidence | {"unqualified": decision.model})
        return replace(decision, model=model, fallbacks=fallbacks)

    def _qualified(self, targets: list[str]) -> list[str]:
        if qualified := list(filter(self.qualifies, targets)):
            return qualified
        message = f"this request requires the labels {self._required_labels}, and none of {targets} has them all"
        raise LlmError(message, kind="permission", code="no_eligible_target")

    def decide(self, decision: Decision) -> None:
        """Announces a decision whose answer is already at hand, such as a draft that was accepted."""
        if decision.algorithm != self._algorithm:
            decision = replace(decision, algorithm=self._algorithm)
        self._send(Step.Decision(decision))

    async def call(
        self,
        request: RequestLike,
        candidates: str | Sequence[str],
        *,
        purpose: Purpose = "draft",
        deadline: float | None = None,
    ) -> Response:
        """Has the host call the first of `candidates` that works. Several calls may be awaited at once.

        `deadline` is in seconds, and a judgement has a short one by default. Raises `LlmError` if the call fails.
        """
        if self._has_ended:
            raise LlmError("the run has ended; make every model call before `route` returns", kind="internal")
        targets = [candidates] if isinstance(candidates, str) else list(candidates)
        if not targets:
            raise InvalidRequestError("`candidates` must name at least one target")
        if purpose not in _PURPOSES:
            raise InvalidRequestError(f"`purpose` must be one of {_PURPOSES}, not {purpose!r}")
        if self._required_labels:
            targets = self._qualified(targets)
        if deadline is None and purpose == "judgement":
            deadline = _native.JUDGEMENT_DEADLINE
        request = as_request(request)
        addressed = Request(request._current().with_model(targets[0]), request.metadata)
        call = CallLlmRequest(addressed, targets, purpose, deadline)
        self._calls.append(call)
        self._send(Step.CallLlm(call))
        outcome = await call._outcome
        if isinstance(outcome, LlmError):
            raise outcome
        return outcome

    def _abandon_calls(self) -> None:
        """An algorithm may return and leave the task of a call behind."""
        self._has_ended = True
        while self._calls:
            self._calls.pop()._outcome.cancel()
