"""Runs an algorithm's `route` as a stream of steps."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import TypedDict

from .. import _native
from ..errors import InvalidRequestError
from ..types import Price
from ._driver import Driver
from ._store import Store
from .envelope import Request, RequestLike, ResponseLike, as_request, as_response
from .step import AnyStep, Step


class RunOptions(TypedDict, total=False):
    """The keywords of `run_stream`, which `run` and `decide` take too."""

    prices: Mapping[str, Price] | None
    targets: Sequence[str] | None
    store: Store | None
    labels: Mapping[str, Sequence[str]] | None
    required_labels: Sequence[str] | None


class Run:
    """The steps of `route`, whose decisions bear the algorithm's `name`."""

    def __init__(
        self,
        name: str,
        route: Callable[[Driver, Request], Awaitable[ResponseLike]],
        request: RequestLike,
        headers: Mapping[str, str] | None,
        options: RunOptions,
    ) -> None:
        _ensure_lists(options)
        self._name, self._route, self._options = name, route, options
        self._headers = {name.lower(): value for name, value in (headers or {}).items()}
        given = as_request(request)
        metadata = given.metadata.copy()
        if self._headers:
            metadata.update(_native.read_headers(self._headers))
        if (required := options.get("required_labels")) is not None:
            metadata["required_labels"] = list(dict.fromkeys([*metadata.get("required_labels", ()), *required]))
        self._request = Request(given._current(), metadata)

    async def __aiter__(self) -> AsyncGenerator[AnyStep, None]:
        steps: asyncio.Queue[AnyStep | None] = asyncio.Queue()
        driver = self._new_driver(steps.put_nowait)
        run = asyncio.ensure_future(self._route(driver, self._request))
        run.add_done_callback(lambda _: steps.put_nowait(None))
        try:
            while step := await steps.get():
                yield step
            driver._abandon_calls()
            yield Step.ReturnToAgent(as_response(run.result()))
        finally:
            if run.cancel():
                await asyncio.wait([run])
            driver._abandon_calls()

    def _new_driver(self, send: Callable[[AnyStep], None]) -> Driver:
        options, metadata = self._options, self._request.metadata
        driver = Driver(self._name, send, options.get("prices") or {})
        driver._headers, driver._store = self._headers, options.get("store")
        driver._labels = options.get("labels") or {}
        if "required_labels" in metadata:
            driver._required_labels = list(metadata["required_labels"])
        if (targets := options.get("targets")) is not None:
            driver.targets = targets
        return driver


def _ensure_lists(options: RunOptions) -> None:
    """One text is a sequence too, and would be read letter by letter."""
    if isinstance(options.get("targets"), str):
        raise InvalidRequestError("`targets` must be a list of names, and not one text")
    if isinstance(options.get("required_labels"), str):
        raise InvalidRequestError("`required_labels` must be a list of labels, and not one text")
    for target, labels in (options.get("labels") or {}).items():
        if isinstance(labels, str):
            raise InvalidRequestError(f"`labels` must have a list of labels for `{target}`, and not one text")
