"""A store on Redis, through the host's own client."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ._store import Store, _result

_SWAP = """
if (redis.call('GET', KEYS[1]) or false) ~= (ARGV[3] or false) then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""


class RedisStore(Store):
    """A store that workers share, over a `redis.Redis` or a `redis.asyncio.Redis` client."""

    def __init__(self, client: Any, prefix: str = "switchyard-python:") -> None:
        self._client, self._prefix = client, prefix

    async def get(self, key: str) -> bytes | None:
        return (await self.get_many([key]))[0]

    async def get_many(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        pipeline = self._client.pipeline(transaction=False)
        for key in keys:
            pipeline.get(self._prefix + key)
        # A client with `decode_responses` gives text.
        return [value.encode() if isinstance(value, str) else value for value in await _result(pipeline.execute())]

    async def put(self, key: str, value: bytes, ttl: float) -> None:
        await _result(self._client.set(self._prefix + key, value, px=_milliseconds(ttl)))

    async def renew(self, keys: Sequence[str], ttl: float) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for key in keys:
            pipeline.pexpire(self._prefix + key, _milliseconds(ttl))
        await _result(pipeline.execute())

    async def delete(self, key: str) -> None:
        await _result(self._client.delete(self._prefix + key))

    async def compare_and_swap(self, key: str, expected: bytes | None, value: bytes, ttl: float) -> bool:
        held = [] if expected is None else [expected]
        return bool(await _result(self._client.eval(_SWAP, 1, self._prefix + key, value, _milliseconds(ttl), *held)))


def _milliseconds(seconds: float) -> int:
    return max(1, math.ceil(seconds * 1000))
