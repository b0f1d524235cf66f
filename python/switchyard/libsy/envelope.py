"""Requests and replies, with what the host knows about them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from .. import _native, _sdk
from .._sdk import SdkReply
from .._stream import Source
from .._stream import Stream as EventStream
from .._variants import Variants
from ..errors import InvalidRequestError, _error_events
from ..types import AggLlmResponse, Format, LlmRequest, Metadata, StreamEvent
from ._decision import Decision


class Request:
    """What an algorithm routes: the dict `llm_request`, which may be edited, and its `metadata`."""

    __match_args__ = ("llm_request", "metadata")

    _sent: tuple[Format, _native.Context] | None = None
    """How it was last encoded, which is how an SDK's reply to it is read."""

    def __init__(
        self,
        llm_request: LlmRequest | Mapping[str, Any] | _native.RequestData,
        metadata: Metadata | None = None,
    ) -> None:
        is_native = isinstance(llm_request, _native.RequestData)
        self._data = cast(_native.RequestData, llm_request) if is_native else _native.RequestData(llm_request)
        self._dict: LlmRequest | None = None
        self.metadata: Metadata = metadata or {}

    @property
    def llm_request(self) -> LlmRequest:
        """The conversation and its settings. The dict is made when it is first asked for."""
        if self._dict is None:
            self._dict = self._data.to_dict()
        return self._dict

    @llm_request.setter
    def llm_request(self, llm_request: LlmRequest) -> None:
        self._dict = llm_request

    def __repr__(self) -> str:
        return f"Request({self._current()!r}, metadata={self.metadata!r})"

    def _current(self) -> _native.RequestData:
        return self._data if self._dict is None else self._data.updated(self._dict)


RequestLike = Request | LlmRequest | Mapping[str, Any]


def as_request(request: RequestLike) -> Request:
    return request if isinstance(request, Request) else Request(request)


class _Reply:
    """A reply, whole or as it arrives."""

    _context: _native.Context | None = None
    """That of the request which it answers, if it came from a provider."""

    async def into_agg(self) -> AggLlmResponse:
        """The whole reply, once it has arrived. Raises `LlmError` if its stream failed or was cut."""
        return (await self._whole()).response

    async def text(self) -> str:
        """The text of the whole reply."""
        return (await self._whole())._current().text()

    def text_sync(self) -> str:
        """As `text`. A stream is read with plain `for`."""
        return self._whole_sync()._current().text()

    def into_stream(self) -> EventStream[StreamEvent]:
        """The reply's events."""
        raise NotImplementedError

    def edit_text(self, edit: Callable[[str], str], *, by: Literal["word", "line", "block"] = "line") -> Reply:
        """The reply with each word, line or block of its text put through `edit`, wherever its deltas cut it.

        A stream's text is held back until that unit is whole. Reasoning and tool calls stay as they are.
        """
        editor = _native.TextEditor(by, edit)
        edited: Reply
        if isinstance(self, LlmResponse.Agg):
            edited = LlmResponse.Agg(editor.whole(self._current()))
        else:
            edited = LlmResponse.Stream(EventStream(self.into_stream(), editor.event))
        edited._context = self._context
        return edited

    def _whole_sync(self) -> LlmResponse.Agg:
        if isinstance(self, LlmResponse.Agg):
            return self
        return LlmResponse.Agg(_native.ReplyData.fold(list(self.into_stream())))

    async def _whole(self) -> LlmResponse.Agg:
        return LlmResponse.Agg(_native.ReplyData.fold([event async for event in self.into_stream()]))


class LlmResponse(metaclass=Variants):
    """A reply: `LlmResponse.Agg(response)` or `LlmResponse.Stream(stream)`."""

    class Agg(_Reply):
        """The whole reply, as the dict `response`."""

        __match_args__ = ("response",)

        def __init__(self, response: AggLlmResponse | Mapping[str, Any] | _native.ReplyData) -> None:
            self._data = response if isinstance(response, _native.ReplyData) else _native.ReplyData(response)
            self._dict: AggLlmResponse | None = None

        @property
        def response(self) -> AggLlmResponse:
            """The reply, which may be edited. The dict is made when it is first asked for."""
            if self._dict is None:
                self._dict = self._data.to_dict()
            return self._dict

        def into_stream(self) -> EventStream[StreamEvent]:
            return EventStream(self._current().events())

        def __repr__(self) -> str:
            return f"LlmResponse.Agg({self._dict or self._data.to_dict()!r})"

        async def _whole(self) -> LlmResponse.Agg:
            return self

        def _current(self) -> _native.ReplyData:
            return self._data if self._dict is None else self._data.updated(self._dict)

    class Stream(_Reply):
        """The reply's events, from any iterable of events or of bare chunks, async or not.

        An exception in the source ends `stream` with an `error` chunk, as a provider's failure does.
        """

        __match_args__ = ("stream",)

        def __init__(self, stream: Source[StreamEvent | Mapping[str, Any]]) -> None:
            self.stream = EventStream(stream, lambda event: [_native.checked_event(event)], recover=_error_events)

        def into_stream(self) -> EventStream[StreamEvent]:
            return self.stream

        def __repr__(self) -> str:
            return f"LlmResponse.Stream({self.stream!r})"

        def _with(self, checked: EventStream[StreamEvent]) -> LlmResponse.Stream:
            """The same reply, with events that need no second check."""
            reply = LlmResponse.Stream(())
            reply.stream, reply._context = checked, self._context
            return reply


Reply = LlmResponse.Agg | LlmResponse.Stream


@dataclass
class Response:
    """A model's answer, and the target that gave it after any fallback."""

    llm_response: Reply
    served_model: str | None = None
    decision: Decision | None = field(default=None, compare=False)
    """The algorithm's last decision, in what `run` returns."""

    async def text(self) -> str:
        """The text of the whole reply."""
        return await self.llm_response.text()

    def text_sync(self) -> str:
        """As `text`. A stream is read with plain `for`."""
        return self.llm_response.text_sync()


ResponseLike = Response | Reply | AggLlmResponse | Mapping[str, Any] | SdkReply


def as_response(response: ResponseLike) -> Response:
    return _response_to(None, response)


def _response_to(request: Request | None, response: ResponseLike) -> Response:
    """An SDK's object is read as the reply to `request`, if that was encoded, and otherwise by its shape."""
    if isinstance(response, Response):
        return response
    if isinstance(response, Reply):
        return Response(response)
    if _sdk.is_object(response) or _sdk.is_stream(response):
        format, context = request._sent if request and request._sent else (None, None)
        return Response(_decoded(format, response, context))
    return Response(LlmResponse.Agg(cast(Mapping[str, Any], response)))


def _decoded(format: Format | None, result: Any, context: _native.Context | None) -> Reply:
    return (_decoded_stream if _sdk.is_stream(result) else _decoded_whole)(format, result, context)


def _decoded_whole(format: Format | None, body: object, context: _native.Context | None) -> LlmResponse.Agg:
    body = _sdk.payload(body)
    reply = LlmResponse.Agg(_native.decode_response(format or _format_of(body), body, context or _native.Context()))
    reply._context = context
    return reply


def _decoded_stream(format: Format | None, events: Source[Any], context: _native.Context | None) -> LlmResponse.Stream:
    decoder = _native.Decoder(format, context or _native.Context()) if format else None

    def push(event: object) -> list[StreamEvent]:
        nonlocal decoder
        payload = _sdk.payload(event)
        decoder = decoder or _native.Decoder(_format_of(payload), _native.Context())
        return decoder.push(payload)

    source = _sdk.closable(events)
    reply = LlmResponse.Stream(EventStream(source, push, end=lambda: decoder.finish() if decoder else []))
    reply._context = context
    return reply


def _format_of(first: object) -> Format:
    if format := _sdk.format_of(first):
        return format
    raise InvalidRequestError(
        "this is no reply of an official SDK; neutral events need `LlmResponse.Stream`, and a provider's bytes need "
        "`translation.decode_stream`"
    )
