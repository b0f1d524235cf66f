"""Requests and replies, with what the host knows about them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from .. import _native
from .._stream import Source
from .._stream import Stream as EventStream
from .._variants import Variants
from ..errors import _classify
from ..types import AggLlmResponse, LlmRequest, Metadata, StreamEvent


class Request:
    """What an algorithm routes: the dict `llm_request`, which may be edited, and its `metadata`."""

    __match_args__ = ("llm_request", "metadata")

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

    async def into_agg(self) -> AggLlmResponse:
        """The whole reply, once it has arrived. Raises `LlmError` if its stream failed or was cut."""
        return (await self._whole()).response

    async def text(self) -> str:
        """The text of the whole reply."""
        return (await self._whole())._current().text()

    def into_stream(self) -> EventStream[StreamEvent]:
        """The reply's events."""
        raise NotImplementedError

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


Reply = LlmResponse.Agg | LlmResponse.Stream


def _error_events(error: Exception) -> list[StreamEvent]:
    return [{"normalized": [{"type": "error", **_classify(error)._failure.to_dict()}]}]


@dataclass
class Response:
    """A model's answer, and the target that gave it after any fallback."""

    llm_response: Reply
    served_model: str | None = None


ResponseLike = Response | Reply | AggLlmResponse | Mapping[str, Any]


def as_response(response: ResponseLike) -> Response:
    if isinstance(response, Response):
        return response
    return Response(response if isinstance(response, Reply) else LlmResponse.Agg(response))
