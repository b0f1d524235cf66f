"""Every exception that Switchyard raises."""

from __future__ import annotations

import asyncio
import json
from typing import Any, ClassVar

from . import _native, _sdk
from .types import ErrorKind, StreamEvent

__all__ = ["ConfigError", "ContextOverflowError", "InvalidRequestError", "LlmError", "SwitchyardError"]


class SwitchyardError(Exception):
    """The root of the tree."""


class ConfigError(SwitchyardError, ValueError):
    """A config file or an algorithm's option cannot be used. The message names the key.

    An algorithm of your own raises `ConfigError("must be above 0", key="limit")`, which is reported at that key's line.
    """

    def __init__(self, *args: object, key: str | None = None) -> None:
        super().__init__(*args)
        self.key, self._problem = key, super().__str__()

    def __str__(self) -> str:
        return self._problem if self.key is None else f"`{self.key}` {self._problem}"


class LlmError(SwitchyardError):
    """A request was refused, or a model call failed.

    `kind` is the class of failure, `status` the HTTP status that goes with it, `code` a provider's own code, and
    `param` the request field at fault.
    """

    _usual_kind: ClassVar[ErrorKind] = "provider"

    def __init__(
        self,
        message: str = "the model call failed",
        *,
        kind: ErrorKind | None = None,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.kind, self.code, self.param = message, kind or self._usual_kind, code, param
        details = {"kind": self.kind, "message": message, "status": status, "code": code, "param": param}
        self._failure = _native.Failure(details)
        self.status = self._failure.status

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._failure.to_dict(),)


class InvalidRequestError(LlmError, ValueError):
    """A request, reply or argument is malformed. The message names the field."""

    _usual_kind = "invalid_request"


class ContextOverflowError(LlmError):
    """The prompt does not fit the model's context window."""

    _usual_kind = "context_overflow"


def _wrap(failure: _native.Failure) -> LlmError:
    details = failure.to_dict()
    special = {kind._usual_kind: kind for kind in (InvalidRequestError, ContextOverflowError)}
    error = special.get(details["kind"], LlmError)(
        details["message"],
        kind=details["kind"],
        status=failure.status,
        code=details.get("code"),
        param=details.get("param"),
    )
    error._failure = failure
    return error


def _restore(details: dict[str, Any]) -> LlmError:
    return _wrap(_native.Failure(details))


def _classify(cause: BaseException) -> LlmError:
    """What any exception means for a model call. Those of SDKs and HTTP clients are known by their shape and names."""
    if isinstance(cause, LlmError):
        return cause
    message, names = str(cause) or type(cause).__name__, " ".join(kind.__name__ for kind in type(cause).__mro__)
    status, body = _sdk.error_status(cause), _sdk.error_body(cause)
    if status:
        # A caller of the same format gets the provider's body, so one that is made up here has no format.
        format = _sdk.error_format(cause) if body else None
        error = _wrap(_native.decode_error(format or "", status, body or {"error": {"message": message}}))
    elif body:
        # An SDK raises for an error within a stream, which only that event describes.
        event = {"error": json.loads(body)["error"] or message}
        chunk = _native.Decoder("openai_chat", _native.Context()).push(event)[0]["normalized"][-1:]
        is_error = chunk and chunk[0].pop("type") == "error"
        error = _restore(chunk[0]) if is_error else LlmError(message)
    elif isinstance(cause, asyncio.TimeoutError) or "Timeout" in names:
        error = LlmError(message, kind="timeout")
    elif "Connect" in names or "Transport" in names:
        error = LlmError(message, kind="transport")
    else:
        error = LlmError(message)
    error.__cause__ = cause
    return error


def _error_events(error: Exception) -> list[StreamEvent]:
    """The end of a stream that has failed with `error`."""
    return [{"normalized": [{"type": "error", **_classify(error)._failure.to_dict()}]}]
