"""A provider's stream, read up to its first content so that a failure before that can still be mended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future

from .. import _native
from .._stream import Stream, close
from .._threads import start_thread
from ..errors import LlmError, _error_events
from ..types import StreamEvent

# How long cancelled work gets to close its connections before the run returns.
CANCEL_SECONDS = 1.0


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._start = seconds, time.monotonic()

    def left(self) -> float | None:
        return None if self._seconds is None else max(0.0, self._start + self._seconds - time.monotonic())

    def error(self) -> LlmError:
        return LlmError(f"the call took more than its deadline of {self._seconds}s", kind="timeout")


class Begun:
    """The events of a stream. Once `deadline` has passed, they end in an error."""

    def __init__(self, stream: Stream[StreamEvent], deadline: Deadline) -> None:
        self._stream, self._deadline = stream, deadline
        self._opening: list[StreamEvent] = []
        self._arriving = aiter(stream)
        self._reader: asyncio.Task[object] | None = None

    async def read_opening(self) -> None:
        """Raises the stream's error, if that comes before any content."""
        try:
            while len(self._opening) < _native.MOST_OPENING_EVENTS and (event := await self._next()):
                self._opening.append(event)
                if _native.ends_opening(event):
                    return
            if event is None:
                raise LlmError("the provider's stream ended before any content", kind="transport")
        except BaseException:
            await self.aclose()
            raise

    async def __aiter__(self) -> AsyncGenerator[StreamEvent, None]:
        while self._opening:
            yield self._opening.pop(0)
        try:
            while event := await asyncio.wait_for(self._next(), self._deadline.left()):
                yield event
        except asyncio.TimeoutError:
            yield _error_events(self._deadline.error())[0]

    async def aclose(self) -> None:
        """Also cancels a task that is waiting for the next event, such as the loser of a race."""
        if reader := self._reader:
            reader.cancel()
            await asyncio.wait([reader], timeout=CANCEL_SECONDS)
        if self._reader is None:
            await self._close()

    async def _next(self) -> StreamEvent | None:
        self._reader = asyncio.current_task()
        try:
            return await self._read()
        finally:
            self._reader = None

    async def _close(self) -> None:
        await self._arriving.aclose()

    async def _read(self) -> StreamEvent | None:
        return await anext(self._arriving, None)


class BegunBlocking(Begun):
    """The same for a source that blocks. An event loop leaves each read to a thread."""

    def __init__(self, stream: Stream[StreamEvent], deadline: Deadline) -> None:
        super().__init__(stream, deadline)
        self._events = iter(stream)
        self._reading: Future[StreamEvent | None] | None = None

    def __iter__(self) -> Generator[StreamEvent, None, None]:
        while self._opening:
            yield self._opening.pop(0)
        for event in self._events:
            if self._deadline.left() == 0:
                yield from _error_events(self._deadline.error())
                return
            yield event

    def close(self) -> None:
        # A read that is under way cannot be stopped, so the stream is closed when that ends.
        if self._reading is None:
            close(self._stream)
        else:
            self._reading.add_done_callback(lambda _: self._events.close())

    async def _close(self) -> None:
        self.close()

    async def _read(self) -> StreamEvent | None:
        events = self._events
        self._reading = start_thread(lambda: next(events, None))
        return await asyncio.wrap_future(self._reading)
