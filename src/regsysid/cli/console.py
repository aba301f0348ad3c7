"""What the command shows. Results go to standard output, and all else to standard error."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import regsysid as rs
from regsysid._text import printable

_PATIENCE = 2.0
"""Seconds of work before a log that is not a terminal hears of progress, and between its lines."""


def say(text: object = "") -> None:
    """Print a result. Control characters in it are spelled out."""
    sys.stdout.write(_lines(text))


def tell(text: object) -> None:
    """Print a remark or an error."""
    sys.stderr.write(_lines(text))


def _lines(text: object) -> str:
    return "".join(printable(line) + "\n" for line in str(text).split("\n"))


def print_json(value: object) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    sys.stdout.write(json.dumps(_plain(value), indent=2, allow_nan=False) + "\n")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


@contextmanager
def compiling_notice() -> Iterator[None]:
    """Say so, once, if Numba has to compile instead of loading from its cache."""
    from numba.core import event

    class Notice(event.Listener):
        told = False

        def on_start(self, _: event.Event) -> None:
            if not self.told:
                self.told = True
                tell("Compiling for this machine. Only the first run takes this long.")

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


@contextmanager
def progress() -> Iterator[None]:
    """Show the library's progress: as bars on a terminal, and as occasional lines in a log."""
    with _bars() if sys.stderr.isatty() else rs.watching(_Log()):
        yield


@contextmanager
def _bars() -> Iterator[None]:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    shown: dict[str, rich.TaskID] = {}

    def watch(task: str, done: int, total: int) -> None:
        if done < total:
            if task not in shown:
                # Adding a task redraws the screen, which thousands of brief ones must not do.
                bars.disable = True
                shown[task] = bars.add_task(printable(task))
                bars.disable = False
            bars.update(shown[task], completed=done, total=total)
        elif task in shown:
            bars.remove_task(shown.pop(task))

    with bars, rs.watching(watch):
        yield


class _Log:
    """Writes the open tasks on one line, ever more seldom as the work goes on."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._due = _PATIENCE
        self._open: dict[str, str] = {}

    def __call__(self, task: str, done: int, total: int) -> None:
        self._open[task] = f"{task} {min(done + 1, total)}/{total}"
        if done == total:
            del self._open[task]
        elapsed = time.monotonic() - self._began
        if elapsed > self._due and self._open:
            self._due = elapsed + max(_PATIENCE, elapsed / 5)
            tell(f"[{elapsed:.0f} s] " + " > ".join(self._open.values()))
