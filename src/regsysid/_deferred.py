"""Fields of a frozen dataclass that may be worked out when they are first read."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar

import numpy as np

from regsysid._threads import single_threaded

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")
Deferred: TypeAlias = Value | Callable[[], Value]
"""A value, or a function that gives it."""


def deferrable(*names: str) -> Callable[[Class], Class]:
    """Let these fields be given as functions. A copy or a pickle holds their values."""

    def decorate(cls: Class) -> Class:
        for name in names:
            setattr(cls, name, _field(name))
        cls.__getstate__ = _state  # type: ignore[assignment]
        return cls

    return decorate


def resolved(value: Deferred[Value]) -> Value:
    """The value itself."""
    return value() if callable(value) else value


def _field(name: str) -> property:
    def get(self: Any) -> Any:
        if callable(value := vars(self)[name]):
            value = vars(self)[name] = single_threaded(value)()
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        return value

    return property(get, lambda self, value: vars(self).__setitem__(name, value))


def _state(self: Any) -> dict[str, Any]:
    return {field.name: getattr(self, field.name) for field in fields(self)}
