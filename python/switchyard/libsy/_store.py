"""Where state that outlives a request is kept."""

from __future__ import annotations

import asyncio
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, TypeAlias, TypeVar

from .. import _native

T = TypeVar("T")
MaybeAwaitable: TypeAlias = T | Awaitable[T]

_log = logging.getLogger("switchyard")


class Store(ABC):
    """Values by key, each with a lifetime in seconds. Each method may be async or plain. It may forget early."""

    timeout: float = 2.0
    """The seconds after which an async method counts as failed."""

    @abstractmethod
    def get(self, key: str) -> MaybeAwaitable[bytes | None]:
        """The value at `key`."""

    @abstractmethod
    def put(self, key: str, value: bytes, ttl: float) -> MaybeAwaitable[object]:
        """Sets `key` to `value`."""

    @abstractmethod
    def delete(self, key: str) -> MaybeAwaitable[object]:
        """Removes `key`."""

    @abstractmethod
    def compare_and_swap(self, key: str, expected: bytes | None, value: bytes, ttl: float) -> MaybeAwaitable[bool]:
        """Like `put`, but only if `key` holds `expected`, and in one step. Returns whether it did."""

    async def get_many(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        """The value at each of `keys`. A store across a network does this in one round trip."""
        return [await _result(self.get(key)) for key in keys]

    async def renew(self, keys: Sequence[str], ttl: float) -> None:
        """Keeps those of `keys` that have a value for `ttl` from now."""
        for key, value in zip(keys, await _result(self.get_many(keys)), strict=True):
            if value is not None:
                await _result(self.compare_and_swap(key, value, value, ttl))

    def within(self, scope: str) -> Store:
        """The part of this store that belongs to one tenant. It cannot name another's keys."""
        return _Scoped(self, scope)


class MemoryStore(Store):
    """A store in this process. When it is full, it forgets what was used longest ago."""

    def __init__(self) -> None:
        self._values = _native.MemoryStore()

    def get(self, key: str) -> bytes | None:
        return self._values.get(key)

    def put(self, key: str, value: bytes, ttl: float) -> None:
        self._values.put(key, value, ttl)

    def delete(self, key: str) -> None:
        self._values.delete(key)

    def compare_and_swap(self, key: str, expected: bytes | None, value: bytes, ttl: float) -> bool:
        return self._values.compare_and_swap(key, expected, value, ttl)


class _Scoped(Store):
    def __init__(self, store: Store, scope: str) -> None:
        # The length goes first, so that the scope `a/b` cannot be confused with `b` within `a`.
        self._store, self._prefix = store, f"scope/{len(scope)}:{scope}/"
        self.timeout = store.timeout

    def get(self, key: str) -> MaybeAwaitable[bytes | None]:
        return self._store.get(self._prefix + key)

    async def get_many(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        return list(await _result(self._store.get_many([self._prefix + key for key in keys])))

    def put(self, key: str, value: bytes, ttl: float) -> MaybeAwaitable[object]:
        return self._store.put(self._prefix + key, value, ttl)

    async def renew(self, keys: Sequence[str], ttl: float) -> None:
        await _result(self._store.renew([self._prefix + key for key in keys], ttl))

    def delete(self, key: str) -> MaybeAwaitable[object]:
        return self._store.delete(self._prefix + key)

    def compare_and_swap(self, key: str, expected: bytes | None, value: bytes, ttl: float) -> MaybeAwaitable[bool]:
        return self._store.compare_and_swap(self._prefix + key, expected, value, ttl)


class StoreFailedError(Exception):
    """The cause has been logged. The request goes on as if nothing were stored."""


async def access(store: Store, method: str, *arguments: object) -> Any:
    """What `method` returns, within a deadline if it is async."""
    call = getattr(store, method)
    try:
        result = call(*arguments)
        return await asyncio.wait_for(result, store.timeout) if inspect.isawaitable(result) else result
    except Exception as error:
        _log.warning("the store failed in `%s`: %r", method, error)
        raise StoreFailedError from error


async def _result(result: object) -> Any:
    return await result if isinstance(result, Awaitable) else result
