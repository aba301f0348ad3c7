"""The options that several commands share, and groups of options as dataclasses."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer


def option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    """An option, listed in the help under ``panel``."""
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


Text = str | None
Json = Annotated[bool, option("--json", "", "Print the result as JSON.")]
Jobs = Annotated[int, option("--jobs", "N", "Local workers; -1 for every core.")]
Scheduler = Annotated[
    Text, option("--scheduler", "ADDRESS", "Work on the Dask cluster at this address.")
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: a parameter that is a dataclass becomes its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if is_dataclass(p.annotation)}

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, p in own.items()
        for each in (inspect.signature(groups[name]).parameters.values() if name in groups else [p])
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat
