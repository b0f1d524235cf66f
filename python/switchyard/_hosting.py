"""Runs Python algorithms for the embedded server, on an event loop in a thread of their own."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from . import _native
from ._own_keys import Factory, build, keys_of
from .errors import LlmError
from .libsy import Algorithm, CallLlmRequest, LlmResponse, Request, Response, Step
from .types import StreamEvent

_log = logging.getLogger("switchyard")


class Hosting:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._run, name="switchyard-algorithms", daemon=True)
        self._thread.start()

    def route_type(self, given: Algorithm | Factory) -> tuple[list[str] | None, Callable[[dict[str, Any]], object]]:
        """The keys of a route whose `type` is `given`, and the function that the loader calls with them."""
        if isinstance(given, Algorithm):
            inbox = self._host(given)
            return [], lambda _: inbox

        def built(table: dict[str, Any]) -> object:
            algorithm = build(given, table)
            return self._host(algorithm) if isinstance(algorithm, Algorithm) else algorithm

        return keys_of(given), built

    def _host(self, algorithm: Algorithm) -> _native.Inbox:
        inbox = _native.Inbox(algorithm.name, algorithm.needs_drafts)
        self._loop.call_soon_threadsafe(self._spawn, self._accept(algorithm, inbox))
        return inbox

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(timeout=5)

    def _run(self) -> None:
        self._loop.run_until_complete(self._stop.wait())
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _accept(self, algorithm: Algorithm, inbox: _native.Inbox) -> None:
        while job := await inbox.next():
            self._spawn(self._serve(algorithm, job))

    async def _serve(self, algorithm: Algorithm, job: _native.Job) -> None:
        try:
            if response := await _unless(job.closed(), self._route(algorithm, job)):
                await _deliver(job, response)
        except LlmError as error:
            job.fail(error._failure)
        except Exception:
            # What an exception says is for the operator, and not for whoever called.
            _log.exception("the algorithm %s failed", algorithm.name)
            job.fail(LlmError(f"the algorithm {algorithm.name} failed", kind="internal")._failure)

    async def _route(self, algorithm: Algorithm, job: _native.Job) -> Response | None:
        targets = job.targets()
        prices = {name: price for name, price, _ in targets if price}
        labels = {name: its_labels for name, _, its_labels in targets}
        run = algorithm.run_stream(Request(*job.request()), prices=prices, targets=list(labels), labels=labels)
        async with aclosing(aiter(run)) as steps:
            async for step in steps:
                match step:
                    case Step.Decision(decision):
                        job.decide(vars(decision))
                    case Step.CallLlm(call):
                        self._start(job, call)
                    case Step.ReturnToAgent(response):
                        return response
        return None

    def _start(self, job: _native.Job, call: CallLlmRequest) -> None:
        calling = self._spawn(_call(job, call))
        call._outcome.add_done_callback(lambda _: calling.cancel())


async def _call(job: _native.Job, call: CallLlmRequest) -> None:
    try:
        details = (call.purpose, call.candidates, call.deadline, call.request.metadata)
        reply, served_model = await job.call(call.request._current(), details)
    except LlmError as error:
        call.fail(error)
    else:
        wrapped = LlmResponse.Agg(reply) if isinstance(reply, _native.ReplyData) else _Provided(reply)
        call.respond(wrapped, served_model=served_model)


class _Provided(LlmResponse.Stream):
    """A provider's stream. Unless Python reads it, its events never leave Rust."""

    def __init__(self, events: _native.Events) -> None:
        super().__init__(_Reader(events))
        self.events, self.own_stream = events, self.stream


class _Reader:
    def __init__(self, events: _native.Events) -> None:
        self._events = events

    async def __aiter__(self) -> AsyncGenerator[StreamEvent, None]:
        try:
            while event := await self._events.next():
                yield event
        finally:
            self._events.close()


async def _deliver(job: _native.Job, response: Response) -> None:
    reply = response.llm_response
    if isinstance(reply, LlmResponse.Agg):
        job.answer(reply._current(), response.served_model)
    elif isinstance(reply, _Provided) and reply.stream is reply.own_stream:
        job.relay(reply.events, response.served_model)
    else:
        sink = job.stream(response.served_model)
        try:
            await _unless(sink.closed(), _write(reply, sink))
        finally:
            sink.close()


async def _write(reply: LlmResponse.Stream, sink: _native.Sink) -> None:
    async with aclosing(aiter(reply.stream)) as events:
        async for event in events:
            await sink.send(event)


async def _unless(hangs_up: Awaitable[None], work: Awaitable[Response | None]) -> Response | None:
    """The result of `work`, which is cancelled if the caller hangs up first."""
    watching, working = asyncio.ensure_future(hangs_up), asyncio.ensure_future(work)
    try:
        await asyncio.wait([watching, working], return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        watching.cancel()
        working.cancel()
