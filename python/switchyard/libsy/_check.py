"""Calls the function that checks a reply, and reads its verdict."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._threads import start_thread
from ..errors import ConfigError

_log = logging.getLogger("switchyard")

Verdict = bool | Mapping[str, Any]
CheckFunction = Callable[[dict[str, Any]], Verdict | Awaitable[Verdict]]
Finding = tuple[Literal["passed", "failed", "broken"], str]


@dataclass(frozen=True)
class Check:
    function: CheckFunction
    timeout: float

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ConfigError("`check` must be a function; a URL or a command needs the gateway")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            raise ConfigError("`check_timeout` must be a number of seconds above 0")

    async def __call__(self, given: dict[str, Any]) -> Finding:
        """The finding, with the feedback of a failure or the cause of a broken check."""
        try:
            verdict = await asyncio.wait_for(self._verdict(given), self.timeout)
        except Exception as error:
            _log.exception("the check is broken")
            # An exception's own words may quote the conversation, which a reason never does.
            has_hung = isinstance(error, asyncio.TimeoutError)
            return (
                "broken",
                f"it did not answer within {self.timeout}s" if has_hung else f"it raised {type(error).__name__}",
            )
        passed, feedback = (
            (verdict.get("pass"), verdict.get("feedback")) if isinstance(verdict, Mapping) else (verdict, "")
        )
        if not isinstance(passed, bool):
            return "broken", 'it returned neither a bool nor {"pass": bool}'
        return ("passed", "") if passed else ("failed", str(feedback or ""))

    async def _verdict(self, given: dict[str, Any]) -> object:
        # A plain function may block, which must not hold up the other requests on this loop.
        if inspect.iscoroutinefunction(self.function):
            return await self.function(given)
        verdict = await asyncio.wrap_future(start_thread(lambda: self.function(given)))
        return await verdict if inspect.isawaitable(verdict) else verdict
