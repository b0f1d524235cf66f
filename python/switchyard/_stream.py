"""Streams that are read with `for` or `async for`, whichever kind their source is."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import Any, Generic, TypeVar

from .errors import SwitchyardError

T = TypeVar("T")
Source = Iterable[T] | AsyncIterable[T]


class Stream(Generic[T]):
    """Items as they arrive, to be read once. A reader who stops early closes the source."""

    def __init__(
        self,
        source: Source[Any],
        step: Callable[[Any], Iterable[T]] = lambda item: [item],
        *,
        end: Callable[[], Iterable[T]] = tuple,
        recover: Callable[[Exception], Iterable[T]] | None = None,
    ) -> None:
        if isinstance(source, str | bytes | dict) or not isinstance(source, Iterable | AsyncIterable):
            raise TypeError(f"a stream needs an iterable of events, not {type(source).__name__}")
        self._source, self._step, self._end, self._recover = source, step, end, recover

    def __iter__(self) -> Generator[T, None, None]:
        items = iter(self._source) if isinstance(self._source, Iterable) else _blocking(_each(self._source))
        try:
            while True:
                try:
                    item = next(items)
                except StopIteration:
                    break
                except Exception as error:
                    yield from self._recovered(error)
                    return
                yield from self._step(item)
            yield from self._end()
        finally:
            _close(items)

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        items = _each(self._source)
        try:
            while True:
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    last = self._end()
                    break
                except Exception as error:
                    last = self._recovered(error)
                    break
                for result in self._step(item):
                    yield result
            for result in last:
                yield result
        finally:
            await items.aclose()

    def __repr__(self) -> str:
        return f"<Stream of {type(self._source).__name__}>"

    def _recovered(self, error: Exception) -> Iterable[T]:
        if self._recover is None or isinstance(error, _BlockedLoopError):
            raise error
        return self._recover(error)


class _BlockedLoopError(SwitchyardError, RuntimeError):
    """A plain `for` would wait for something that needs the event loop that it blocks."""


async def _each(source: Source[T]) -> AsyncGenerator[T, None]:
    if isinstance(source, AsyncIterable):
        arriving = aiter(source)
        try:
            async for item in arriving:
                yield item
        finally:
            if close := getattr(arriving, "aclose", None):
                await close()
    else:
        items = iter(source)
        try:
            for item in items:
                yield item
        finally:
            _close(items)


def _close(items: object) -> None:
    if close := getattr(items, "close", None):
        close()


def _blocking(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Reads `items` on an event loop of its own, which runs only while the next one is awaited."""
    if _loop_is_running():
        raise _BlockedLoopError("an event loop is running in this thread: use `async for`")
    loop = asyncio.new_event_loop()
    try:
        while True:
            try:
                item = loop.run_until_complete(anext(items))
            except StopAsyncIteration:
                return
            yield item
    finally:
        # The garbage collector may get here while another loop runs, and then this one cannot.
        if not _loop_is_running():
            loop.run_until_complete(_wind_down(items))
        loop.close()


async def _wind_down(items: AsyncGenerator[Any, None]) -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await items.aclose()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
