"""The built-in algorithms' judges, for an algorithm of your own."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .. import _native
from ._decision import Decision
from ._driver import Driver
from .algorithms import _as_in_toml, _run_native
from .envelope import RequestLike, as_request


class _Judge:
    def __init__(self, table: dict[str, Any]) -> None:
        self._native = _native.BuiltIn.judge(_as_in_toml(table))

    async def _ask(self, driver: Driver, request: RequestLike) -> Any:
        response = await _run_native(self._native, None, driver, as_request(request))
        return json.loads(await response.text())


class TaskJudge(_Judge):
    """A judge with your own prompt and JSON Schema. It is shown a bounded part of the conversation, marked as data.

    `options` are `judge_timeout_ms`, `max_output_tokens` and `response_format_type`, as in `llm_classifier`.
    """

    def __init__(
        self,
        target: str,
        prompt: str,
        response_schema: str | Mapping[str, Any],
        *,
        recent_turn_window: int | None = None,
        **options: object,
    ) -> None:
        keys = {"target": target, "prompt": prompt, "response_schema": response_schema}
        super().__init__({"kind": "task", **keys, "recent_turn_window": recent_turn_window, "options": options})

    async def verdict(self, driver: Driver, request: RequestLike) -> Any:
        """Its verdict, or `None` if its call fails or passes its deadline, or its reply does not fit the schema."""
        return await self._ask(driver, request)


class TierJudge(_Judge):
    """The judge of `llm_classifier`. `options` are the keys of a `classifier` table, such as `base_threshold`."""

    def __init__(self, target: str, capable_target: str, efficient_target: str, **options: object) -> None:
        tiers = {"capable_target": capable_target, "efficient_target": efficient_target}
        super().__init__({"kind": "tier", **tiers, "options": {"target": target, **options}})

    async def decide(self, driver: Driver, request: RequestLike) -> Decision:
        """Its pick, which is not yet announced. With no verdict, that is the capable target."""
        return Decision(**await self._ask(driver, request))
