"""The classes that a model file may name. Loading builds these and nothing else."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Let a dataclass be saved, by its name and its fields' names."""
    STORABLE[cls.__name__] = cls
    return cls
