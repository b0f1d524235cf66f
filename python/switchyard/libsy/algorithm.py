"""The one class that a routing algorithm extends."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from .._stream import Stream
from .._threads import run_blocking
from ..types import Price
from ._calls import AnyDecided, CallModel, CallModelSync, Calls
from ._driver import Driver as Driver
from ._memory import recall
from ._run import Run, RunOptions
from ._store import Store
from .envelope import Request, RequestLike, Response, ResponseLike, as_request
from .step import AnyStep, Decision

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Algorithm(ABC):
    """Decides which model answers a request. Extend it, and write `route`."""

    @abstractmethod
    async def route(self, driver: Driver, request: Request) -> ResponseLike:
        """Gets `request` answered, by awaiting model calls on `driver`."""

    @property
    def name(self) -> str:
        """What decisions, logs and metrics call this algorithm."""
        return type(self).__name__

    @property
    def needs_drafts(self) -> bool:
        """Whether it may have to read a model's reply before it decides, so that `decide` may end in that reply."""
        return False

    async def run(
        self,
        request: RequestLike,
        call_model: CallModel,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Response:
        """Gets `request` answered. `call_model(target, request)` calls one target, and returns its reply or raises.

        Open calls run at the same time. Each tries its candidates in order, also when a stream fails before any
        content, and is cancelled at its deadline or when the algorithm gives it up. With a `store`, signed reasoning
        and stored responses are kept there too. Raises `LlmError` if no target answers.
        """
        return _response_of(await self._drive(request, call_model, headers, options, answers=True, blocks=False))

    def run_sync(
        self,
        request: RequestLike,
        call_model: CallModelSync,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Response:
        """As `run`, with a plain function. Each call has a thread, which is left to finish if it is given up."""
        return _response_of(run_blocking(self._drive(request, call_model, headers, options, answers=True, blocks=True)))

    async def decide(
        self,
        request: RequestLike,
        call_model: CallModel | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AnyDecided:
        """As `run`, but leaves the answer call to you. Only an algorithm with a judge or drafts needs `call_model`."""
        return await self._drive(request, call_model, headers, options, answers=False, blocks=False)

    def decide_sync(
        self,
        request: RequestLike,
        call_model: CallModelSync | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AnyDecided:
        """As `decide`, with a plain function."""
        return run_blocking(self._drive(request, call_model, headers, options, answers=False, blocks=True))

    def run_stream(
        self,
        request: RequestLike,
        headers: Mapping[str, str] | None = None,
        *,
        prices: Mapping[str, Price] | None = None,
        targets: Sequence[str] | None = None,
        store: Store | None = None,
        labels: Mapping[str, Sequence[str]] | None = None,
        required_labels: Sequence[str] | None = None,
    ) -> Stream[AnyStep]:
        """Runs `route` as steps, for `async for` or, without an event loop, plain `for`. Leaving it cancels the run.

        `headers` are the caller's HTTP headers, which name its conversation and agent, and which a `header`
        condition reads. `prices` are those of the targets, which `cache_aware` needs, and `targets` become
        `driver.targets`. A built-in algorithm keeps its state in `store`, or else in this process.

        With `required_labels`, only targets that have all of them in `labels` are called. A built-in algorithm
        takes such a request only if it has the option `eligibility`.
        """
        options = RunOptions(
            prices=prices, targets=targets, store=store, labels=labels, required_labels=required_labels
        )
        return Stream(Run(self.name, self.route, request, headers, options))

    async def _drive(
        self,
        request: RequestLike,
        call_model: Callable[[str, Request], object] | None,
        headers: Mapping[str, str] | None,
        options: RunOptions,
        *,
        answers: bool,
        blocks: bool,
    ) -> AnyDecided:
        store, holder = options.get("store"), None
        if store is not None:
            request, holder = await recall(as_request(request), store)
        if holder is None:
            steps = self.run_stream(request, headers, **options)
        else:
            # Only that provider knows the response which the request continues, so there is nothing to choose.
            decision = Decision(holder, "it holds the earlier turns", evidence={"source": "stored_state"})
            run = Run(
                "stored_state", lambda driver, request: driver.answer(request, decision), request, headers, options
            )
            steps = Stream(run)
        return await Calls(call_model, store, blocks).make(steps, makes_answer_call=answers)


def _response_of(decided: AnyDecided) -> Response:
    assert decided.response, "the answer call is made like any other"
    return decided.response
