"""The members of the unions in `parts`. They are private, so that a kind can still get a type of its own."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .types import Block, ErrorKind, Json, Stop, Usage


class _Labels(TypedDict, total=False):
    cache: Json
    signature: Json
    item_id: str
    phase: str
    citations: list[Json]
    extensions: Json


class TextBlock(_Labels):
    """Words: of the answer, of a refusal, or of reasoning."""

    type: Literal["text", "refusal", "reasoning"]
    text: str


class _Media(_Labels, total=False):
    data: str
    url: str
    file_id: str
    media_type: str
    name: str
    detail: str


class MediaBlock(_Media):
    """A picture, a file or a recording."""

    type: Literal["image", "document", "audio"]


class _ToolUse(_Labels, total=False):
    namespace: str
    kind: Literal["function", "freeform", "search"]
    is_error: bool


class ToolCallBlock(_ToolUse):
    """The model's use of a tool."""

    type: Literal["tool_call"]
    id: str
    name: str
    arguments: Json | str


class ToolResultBlock(_ToolUse):
    """What a tool gave back. `blocks` reads its content."""

    type: Literal["tool_result"]
    call_id: str
    content: list[Block]


class _Other(_Labels, total=False):
    name: str
    namespace: str
    change: Json
    format: str
    raw: Any
    stand_in: list[Block]


class OtherBlock(_Other):
    """A tool that was found, a change of settings, or what only one format knows."""

    type: Literal["tool_reference", "settings", "opaque"]


AnyBlock = TextBlock | MediaBlock | ToolCallBlock | ToolResultBlock | OtherBlock


class _Start(TypedDict, total=False):
    id: str
    model: str
    created: int
    usage: Usage


class StartChunk(_Start):
    """The reply begins."""

    type: Literal["start"]


class BlockStartChunk(TypedDict):
    """A block begins, with whatever it holds so far."""

    type: Literal["block_start"]
    index: int
    block: AnyBlock


class DeltaChunk(TypedDict):
    """More of the block at `index`."""

    type: Literal["text_delta", "refusal_delta", "reasoning_delta", "arguments_delta"]
    index: int
    text: str


class _Note(TypedDict, total=False):
    citation: Json
    signature: Json
    extensions: Json


class BlockNoteChunk(_Note):
    """A block's end, or the member of it that `type` names."""

    type: Literal["citation", "signature", "extensions", "block_end"]
    index: int


class UsageChunk(Usage):
    """The counts so far."""

    type: Literal["usage"]


class StopChunk(Stop):
    """The model has stopped."""

    type: Literal["stop"]


class EndChunk(TypedDict):
    """Nothing follows."""

    type: Literal["end"]


class _Failure(TypedDict, total=False):
    status: int
    code: str
    param: str
    overflow: dict[str, int]
    max_output_tokens: int


class ErrorChunk(_Failure):
    """The reply has failed."""

    type: Literal["error"]
    kind: ErrorKind
    message: str


AnyChunk = StartChunk | BlockStartChunk | DeltaChunk | BlockNoteChunk | UsageChunk | StopChunk | EndChunk | ErrorChunk
