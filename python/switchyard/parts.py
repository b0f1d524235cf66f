"""Blocks and chunks with a type for each kind, which a type checker tells apart by their `type`.

>>> [block["text"] for block in blocks({"content": "Hello"}) if block["type"] == "text"]
['Hello']
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from ._parts import AnyBlock, AnyChunk
from .types import StreamEvent

__all__ = ["AnyBlock", "AnyChunk", "blocks", "chunks"]


def blocks(holder: Mapping[str, Any]) -> list[AnyBlock]:
    """The blocks of a message, an instruction, a reply or a tool result. A list is its own, so an edit counts."""
    content = holder.get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else cast(list[AnyBlock], content)


def chunks(event: StreamEvent) -> list[AnyChunk]:
    """The chunks of an event. The list is its own, so an edit counts."""
    return cast(list[AnyChunk], event.get("normalized", []))
