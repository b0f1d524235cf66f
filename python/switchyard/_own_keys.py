"""Builds an algorithm from the keys of its route, which are the parameters of its class or function."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .errors import ConfigError
from .libsy import Algorithm

Factory = Callable[..., Algorithm]

_KINDS: dict[object, tuple[tuple[type, ...], str]] = {
    str: ((str,), "a string"),
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    list: ((list,), "a list"),
    Sequence: ((list,), "a list"),
    dict: ((dict,), "a table"),
    Mapping: ((dict,), "a table"),
}


class Mistake(NamedTuple):
    key: str
    problem: str


def keys_of(factory: Factory) -> list[str] | None:
    """The keys that it takes, or `None` if it takes any."""
    parameters = inspect.signature(factory).parameters.values()
    return None if any(it.kind is it.VAR_KEYWORD for it in parameters) else [it.name for it in parameters]


def build(factory: Factory, table: dict[str, Any]) -> Algorithm | list[Mistake]:
    mistakes = []
    annotations = _annotations(factory)
    for name, parameter in inspect.signature(factory).parameters.items():
        if name in table and (expected := _unmet(annotations.get(name), table[name])):
            mistakes.append(Mistake(name, f"must be {expected}"))
        is_rest = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if name not in table and parameter.default is parameter.empty and not is_rest:
            mistakes.append(Mistake(name, "is required"))
    if mistakes:
        return mistakes
    try:
        algorithm = factory(**table)
    except ConfigError as error:
        if error.key is None:
            raise
        return [Mistake(error.key, error._problem)]
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"its function returned {type(algorithm).__name__}, and not an `Algorithm`")
    return algorithm


def _annotations(factory: Factory) -> dict[str, Any]:
    try:
        return typing.get_type_hints(factory.__init__ if isinstance(factory, type) else factory)  # type: ignore[misc]
    except (NameError, TypeError):  # a name that only a type checker imports, or a callable that is no function
        return {}


def _unmet(annotation: object, value: object) -> str | None:
    """What `annotation` asks for, if `value` is plainly not that. The algorithm checks any other type itself."""
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Literal:
        return None if value in parts else "one of " + ", ".join(f"`{part}`" for part in parts)
    if origin in (typing.Union, types.UnionType):
        unmet = [_unmet(part, value) for part in parts if part is not type(None)]
        return None if None in unmet else " or ".join(map(str, unmet))
    if origin not in _KINDS:
        return None
    kinds, words = _KINDS[origin]
    if type(value) not in kinds:
        return words
    if isinstance(value, list) and parts:
        return next((f"a list in which each is {it}" for item in value if (it := _unmet(parts[0], item))), None)
    return None
