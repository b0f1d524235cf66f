"""Runs a stream of steps to its end, for a host that only knows how to call one model."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import AsyncIterable, Awaitable, Callable
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import dataclass, replace

from .._stream import Stream, close
from .._threads import start_thread
from .._variants import Variants
from ..errors import LlmError, SwitchyardError, _classify
from ._begun import CANCEL_SECONDS, Begun, BegunBlocking, Deadline
from ._decision import Decision
from ._memory import remember
from ._store import Store
from .envelope import LlmResponse, Reply, Request, Response, ResponseLike, _response_to
from .step import AnyStep, CallLlmRequest, Step

CallModel = Callable[[str, Request], Awaitable[ResponseLike]]
CallModelSync = Callable[[str, Request], ResponseLike]

_log = logging.getLogger("switchyard")

# These are mistakes in the host's code. A fallback would hide them, and send every request to the dearer model.
_MISTAKES = (TypeError, AttributeError, NameError, LookupError, AssertionError, ImportError, NotImplementedError)


class Decided(metaclass=Variants):
    """How far a run gets without its answer call. Both variants have `decision`, `request` and `response`."""

    @dataclass(frozen=True)
    class Call:
        """Send `request`, which has the algorithm's edits, to the model of `decision` or else to its fallbacks."""

        decision: Decision
        request: Request
        response: None = None

    @dataclass(frozen=True)
    class Reply:
        """The algorithm has the reply already, such as a draft that it accepted."""

        response: Response
        decision: Decision | None
        request: None = None


AnyDecided = Decided.Call | Decided.Reply


class Calls:
    """The calls of one run. With `blocks`, `call_model` is a plain function, and each call has a thread."""

    def __init__(self, call_model: Callable[[str, Request], object] | None, store: Store | None, blocks: bool) -> None:
        self._call_model, self._store, self._blocks = call_model, store, blocks
        self._tasks: list[asyncio.Task[None]] = []
        self._streams: list[LlmResponse.Stream] = []

    async def make(self, steps: Stream[AnyStep], *, makes_answer_call: bool) -> AnyDecided:
        decided = None
        try:
            decided = await self._follow(steps, makes_answer_call)
            return decided
        finally:
            if running := [task for task in self._tasks if task.cancel()]:
                await asyncio.wait(running, timeout=CANCEL_SECONDS)
            await self._close_unused(decided.response if decided else None)

    async def _follow(self, steps: Stream[AnyStep], makes_answer_call: bool) -> AnyDecided:
        decision = None
        async with aclosing(aiter(steps)) as each:
            async for step in each:
                match step:
                    case Step.Decision(made):
                        decision = made
                    case Step.CallLlm(call) if call.purpose == "answer" and not makes_answer_call:
                        return Decided.Call(_decision_for(call, decision), call.request)
                    case Step.CallLlm(call):
                        self._start(call)
                    case Step.ReturnToAgent(response):
                        return Decided.Reply(replace(response, decision=decision), decision)
        raise AssertionError("a run ends with its answer")

    def _start(self, call: CallLlmRequest) -> None:
        if self._call_model is None:
            raise SwitchyardError(f"this algorithm asks `{call.model}` for a {call.purpose}: pass `call_model`")
        task = asyncio.ensure_future(self._answer(call))
        call._outcome.add_done_callback(lambda _: task.cancel())
        self._tasks.append(task)

    async def _answer(self, call: CallLlmRequest) -> None:
        deadline = Deadline(call.deadline)
        try:
            response = await asyncio.wait_for(self._with_fallback(call, deadline), deadline.left())
        except asyncio.TimeoutError:
            call.fail(deadline.error())
        except LlmError as error:
            call.fail(error)
        except asyncio.CancelledError:
            # Unless the algorithm has given up, something that `call_model` awaited was cancelled. It must not wait on.
            if not call._outcome.done():
                call.fail(LlmError("the model call was cancelled", kind="internal"))
            raise
        except BaseException as mistake:
            # No algorithm recovers from this, so it ends the run.
            if not call._outcome.done():
                call._outcome.set_exception(mistake)
            if isinstance(mistake, KeyboardInterrupt | SystemExit):
                raise
        else:
            call.respond(response)

    async def _with_fallback(self, call: CallLlmRequest, deadline: Deadline) -> Response:
        failure = None
        for target in call.candidates:
            request = Request(call.request._current().with_model(target), call.request.metadata.copy())
            try:
                return Response(await self._begin(target, request, call, deadline), target)
            except _MISTAKES:
                raise
            except Exception as cause:
                error = _classify(cause)
            # That a fallback lacks a feature says less than why the first choice failed.
            failure = failure if failure and error.kind == "unsupported" else error
            is_last = target == call.candidates[-1] or not error._failure.allows_fallback
            if not is_last or call.purpose != "answer":
                # A provider's own words may quote a key or the conversation.
                why = error.message if error.kind == "unsupported" else type(error.__cause__ or error).__name__
                _log.warning("the %s by `%s` failed (%s): %s", call.purpose, target, error.kind, why)
            if not error._failure.allows_fallback:
                break
        assert failure
        raise failure

    async def _begin(self, target: str, request: Request, call: CallLlmRequest, deadline: Deadline) -> Reply:
        """The reply of `target`, once it has content."""
        reply = _response_to(request, await self._call(target, request)).llm_response
        if isinstance(reply, LlmResponse.Stream):
            is_async = isinstance(reply.stream._root(), AsyncIterable) and not self._blocks
            begun = (Begun if is_async else BegunBlocking)(reply.stream, deadline)
            await begun.read_opening()
            reply = reply._with(Stream(begun))
        if self._store is not None and call.purpose != "judgement":
            reply = await remember(reply, self._store)
        if isinstance(reply, LlmResponse.Stream):
            self._streams.append(reply)
        return reply

    async def _call(self, target: str, request: Request) -> ResponseLike:
        call_model = self._call_model
        assert call_model
        if not self._blocks:
            result = call_model(target, request)
            if not inspect.isawaitable(result):
                raise TypeError("`call_model` must be async here; `run_sync` and `decide_sync` take a plain function")
            return await result  # type: ignore[no-any-return]
        calling = start_thread(lambda: call_model(target, request))
        try:
            result = await asyncio.wrap_future(calling)
        except asyncio.CancelledError:
            calling.add_done_callback(_close_late_reply)
            raise
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("`call_model` must be a plain function here; `run` and `decide` take an async one")
        return result  # type: ignore[return-value]

    async def _close_unused(self, response: Response | None) -> None:
        streams, self._streams, self._tasks = self._streams, [], []
        used = response.llm_response if response else None
        # A stream of the algorithm's own may read any of them. Those that it does not hold close as they are dropped.
        source = used.stream._root() if isinstance(used, LlmResponse.Stream) else []
        unused = [reply for reply in streams if reply.stream._root() is not source]
        if isinstance(source, list) or len(unused) < len(streams):
            for reply in unused:
                await reply.stream.aclose()


def _decision_for(call: CallLlmRequest, announced: Decision | None) -> Decision:
    """An algorithm may ask for the answer without announcing a decision, or after one for other targets."""
    if announced is None or announced.model != call.model:
        announced = Decision(call.model, "the algorithm called it")
    return replace(announced, fallbacks=call.candidates[1:])


def _close_late_reply(calling: Future[object]) -> None:
    if calling.exception() is None:
        reply = calling.result()
        reply = reply.llm_response if isinstance(reply, Response) else reply
        close(reply.stream if isinstance(reply, LlmResponse.Stream) else reply)
