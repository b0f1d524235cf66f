"""Requests, replies and streams between OpenAI Chat, OpenAI Responses and Anthropic Messages.

A body is a dict or JSON bytes. Bytes are quicker, and go on unchanged where format and content stay the same.

>>> asked = {"model": "small", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
>>> sent = translate_request("anthropic_messages", "openai_chat", asked)
>>> sent.json()["messages"]
[{'role': 'user', 'content': 'Hi'}]
>>> answer = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}
>>> translate_response("openai_chat", "anthropic_messages", answer, sent.context)["content"]
[{'type': 'text', 'text': 'Hello'}]
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, overload

from . import _native
from ._native import Context
from ._stream import Source, Stream
from .errors import LlmError, _classify, _wrap
from .libsy.envelope import LlmResponse, Request, RequestLike, ResponseLike, as_request, as_response
from .types import Diagnostic, Format, Json

__all__ = [
    "Context",
    "EncodedRequest",
    "context_for",
    "decode_error",
    "decode_request",
    "decode_response",
    "decode_stream",
    "encode_error",
    "encode_request",
    "encode_response",
    "encode_sse",
    "encode_stream",
    "translate_request",
    "translate_response",
    "translate_stream",
]

Body = bytes | str | Mapping[str, Any]


@dataclass(frozen=True)
class EncodedRequest:
    """A request that is ready to send. Pass `context` to the functions that handle its reply."""

    body: bytes = field(repr=False)
    headers: dict[str, str]
    diagnostics: list[Diagnostic]
    context: Context = field(repr=False)

    def json(self) -> Json:
        """The body as a dict, for an SDK."""
        body: Json = json.loads(self.body)
        return body


def decode_request(format: Format, body: Body) -> Request:
    """Reads a caller's request. An `InvalidRequestError` names the field at fault."""
    return Request(_native.decode_request(format, body))


def encode_request(
    format: Format,
    request: RequestLike,
    *,
    model: str | None = None,
    profile: str | None = None,
    refuse_lossy: bool = False,
) -> EncodedRequest:
    """Writes `request` for `model` at a server of the family `profile`.

    What cannot be sent as it is gets a diagnostic, or raises an `LlmError` of the kind `unsupported` if it is content
    or a guarantee. With `refuse_lossy`, so does anything that would be dropped or repaired.
    """
    data = as_request(request)._current()
    body, headers, diagnostics, context = _native.encode_request(format, data, model, profile, refuse_lossy)
    return EncodedRequest(body, dict(headers), diagnostics, context)


def translate_request(
    source: Format,
    target: Format,
    body: Body,
    *,
    model: str | None = None,
    profile: str | None = None,
    refuse_lossy: bool = False,
) -> EncodedRequest:
    """`decode_request`, and then `encode_request`."""
    request = decode_request(source, body)
    return encode_request(target, request, model=model, profile=profile, refuse_lossy=refuse_lossy)


def context_for(request: RequestLike) -> Context:
    """A context that is enough to encode a reply to `request`, whichever provider wrote it."""
    return Context(as_request(request)._current())


def decode_response(format: Format, body: Body, context: Context | None = None) -> LlmResponse.Agg:
    """Reads a provider's whole reply."""
    return LlmResponse.Agg(_native.decode_response(format, body, context or Context()))


def encode_response(format: Format, reply: ResponseLike, context: Context | None = None) -> bytes:
    """Writes a whole reply for the caller. A stream is read to its end first, with plain `for`."""
    whole = as_response(reply).llm_response
    data = whole._current() if isinstance(whole, LlmResponse.Agg) else _native.ReplyData.fold(list(whole.stream))
    return _native.encode_response(format, data, context or Context())


@overload
def translate_response(source: Format, target: Format, body: bytes | str, context: Context | None = None) -> bytes: ...
@overload
def translate_response(
    source: Format, target: Format, body: Mapping[str, Any], context: Context | None = None
) -> Json: ...
def translate_response(source: Format, target: Format, body: Body, context: Context | None = None) -> bytes | Json:
    """`decode_response`, and then `encode_response`. A dict gives a dict."""
    written = encode_response(target, decode_response(source, body, context), context)
    return json.loads(written) if isinstance(body, Mapping) else written


def decode_stream(
    format: Format, events: Source[Mapping[str, Any] | bytes], context: Context | None = None
) -> LlmResponse.Stream:
    """Reads a provider's stream, from parsed events or from bytes that are split anywhere."""
    decoder = _native.Decoder(format, context or Context())
    return LlmResponse.Stream(Stream(events, decoder.push, end=decoder.finish))


def encode_stream(format: Format, reply: ResponseLike, context: Context | None = None) -> Stream[Json]:
    """Writes a reply as the caller's events. An untouched event of the same format is the provider's own."""
    write = _native.Encoder(format, context or Context()).payloads
    return Stream(as_response(reply).llm_response.into_stream(), write, end=write)


def encode_sse(format: Format, reply: ResponseLike, context: Context | None = None) -> Stream[bytes]:
    """Like `encode_stream`, as the bytes of server-sent events."""
    write = _native.Encoder(format, context or Context()).frames
    return Stream(as_response(reply).llm_response.into_stream(), write, end=write)


def translate_stream(
    source: Format, target: Format, events: Source[Mapping[str, Any] | bytes], context: Context | None = None
) -> Stream[Json]:
    """`decode_stream`, and then `encode_stream`."""
    return encode_stream(target, decode_stream(source, events, context), context)


def decode_error(format: Format, status: int, body: Body) -> LlmError:
    """Reads a provider's HTTP error. This recognises a context overflow, in any provider's words."""
    return _wrap(_native.decode_error(format, status, body))


def encode_error(format: Format, error: Exception) -> tuple[int, bytes]:
    """The HTTP status and body that tell a caller of `error`."""
    return _native.encode_error(format, _classify(error)._failure)
