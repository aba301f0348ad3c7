"""The command's entry point: its subcommands, and how it ends."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import regsysid as rs
from regsysid.cli.console import say, tell
from regsysid.cli.fit import demo, fit
from regsysid.cli.options import with_groups
from regsysid.cli.study import study
from regsysid.cli.use import compare, inspect, simulate

MISTAKE, INTERRUPTED = 2, 130
"""Exit statuses."""

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, inspect, fit, simulate, compare, study):
    app.command()(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        say(f"regsysid {rs.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", metavar="", callback=_show_version, help="Print the version."),
    ] = False,
) -> None:
    """Dynamic models from measured input-output records. Start with: regsysid demo."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. What a user can mend gets one message."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            # The summary lists a fit's warnings, and any others are told without a source line.
            warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
            app(arguments, prog_name="regsysid")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            tell("Interrupted. Earlier results are whole.")
        return int(ending.code or 0)
    except rs.RegsysidError as error:
        tell(f"Error: {error}")
    except OSError as error:
        place = error.filename2 or error.filename
        tell(f"Error: {error.strerror or error}" + (f": {place}" if place else "") + ".")
    except MemoryError:
        tell("Error: out of memory. Use lower orders, or fewer samples (--decimate, --from, --to).")
    return MISTAKE
