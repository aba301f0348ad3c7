"""The commands that make a model: ``fit`` and ``demo``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import regsysid as rs
from regsysid._files import write_atomically
from regsysid._text import csv_text
from regsysid.cli import methods, options
from regsysid.cli.console import tell
from regsysid.cli.fitting import Job, fit_fleet, fit_one
from regsysid.cli.options import option
from regsysid.cli.source import Source

_ORDERS = ("na", "nb", "nc", "nd", "nf", "nk", "order")
_AS_GIVEN = ("tuning", "criterion", "focus", "outliers", "kernel", "structure", "copies", "seed")


def _model(name: str, metavar: str | None, text: str) -> Any:
    return option(name, metavar=metavar, help=text, panel="The model", show_default=False)


def _order(name: str, text: str) -> Any:
    panel = "Orders: 3, a range 1:8, or one an input 2,3; searched if left out"
    return option(name, metavar="N", help=text, panel=panel, show_default=False)


Out = Annotated[Path, option("--out", metavar="DIR", help="The folder to write to.")]
Text = str | None


def fit(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The measured records.")],
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    time: options.Time = None,
    dt: options.Dt = None,
    time_unit: options.TimeUnit = None,
    variable: options.Variable = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = None,
    start: options.Start = None,
    stop: options.Stop = None,
    decimate: options.Decimate = 1,
    model: Annotated[str, _model("--model", "KIND", f"{', '.join(methods.KINDS)}.")] = "auto",
    nonlinear: Annotated[bool, _model("--nonlinear", None, "Try nonlinear models too.")] = False,
    prior: Annotated[Text, _model("--prior", "NAME", "Such as TC, DC, ridge or none.")] = None,
    tuning: Annotated[Text, _model("--tuning", "NAME", "evidence, gcv or cv.")] = None,
    criterion: Annotated[Text, _model("--criterion", "NAME", "aic, aicc, bic, fpe or cv.")] = None,
    focus: Annotated[
        tuple[float, float] | None, _model("--focus", "LOW HIGH", "The band to fit, in rad/s.")
    ] = None,
    outliers: Annotated[Text, _model("--outliers", "HOW", "auto or keep.")] = None,
    no_offset: Annotated[bool, _model("--no-offset", None, "Fit no operating point.")] = False,
    structure: Annotated[Text, _model("--structure", "CODE", "Such as P1D, or wiener.")] = None,
    kernel: Annotated[Text, _model("--kernel", "NAME", "narx: such as gaussian.")] = None,
    copies: Annotated[int | None, _model("--copies", "N", "s3i: added points a sample.")] = None,
    seed: Annotated[int | None, _model("--seed", "N", "For methods that draw at random.")] = None,
    matrices: Annotated[
        Text, _model("--matrices", "FILE:NAME", "greybox: a Python function giving A, B, C, D.")
    ] = None,
    parameter: Annotated[
        list[str] | None, _model("--parameter", "NAME=VALUE", "greybox: a starting guess.")
    ] = None,
    settings: Annotated[
        list[str] | None, _model("--set", "NAME=VALUE", "Any other option of the estimator.")
    ] = None,
    na: Annotated[Text, _order("--na", "Past outputs, in A.")] = None,
    nb: Annotated[Text, _order("--nb", "Coefficients of B.")] = None,
    nc: Annotated[Text, _order("--nc", "The degree of C.")] = None,
    nd: Annotated[Text, _order("--nd", "The degree of D.")] = None,
    nf: Annotated[Text, _order("--nf", "The degree of F.")] = None,
    nk: Annotated[Text, _order("--nk", "The delay, in samples.")] = None,
    order: Annotated[Text, _order("--order", "States, or the lags of s3i.")] = None,
    out: Out = Path("regsysid-out"),
    as_json: options.Json = False,
    experiments: Annotated[
        bool, option("--experiments", help="Fit one model to all the files, not one to each.")
    ] = False,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a model to a record, and write model.json and report.html.

    The model is scored on samples that played no part in choosing it, then refitted on all.
    """
    arguments = dict(locals())
    if bool(inputs) != bool(outputs):
        raise rs.DataError(f"Name a column with {'--output' if inputs else '--input'} as well.")
    job = Job(Source.of(arguments), methods.choose_method(model, _estimator_options(arguments)))
    _check_folder(out)
    if len(files) == 1 or experiments:
        fit_one(job, files, out, as_json)
    else:
        fit_fleet(job, files, out, as_json, jobs, scheduler)


def demo(out: Out = Path("regsysid-demo"), as_json: options.Json = False) -> None:
    """Write an example record, a simulated water heater, and fit it."""
    data, file = rs.example(), out / "heater.csv"
    header = ["Time (s)", "Power (%)", "Temperature (°C)"]
    rows = np.c_[data.time, data.u, data.y].round(3).tolist()
    _check_folder(out)
    write_atomically({file: csv_text([header, *rows])})
    tell(f"$ regsysid fit {file} --input Power --output Temperature --out {out}\n")
    fit([file], ["Power"], ["Temperature"], out=out, as_json=as_json)


def _estimator_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in arguments.items() if value is not None}
    chosen = {name: given[name] for name in _AS_GIVEN if name in given}
    chosen |= {name: methods.parse_order(name, given[name]) for name in _ORDERS if name in given}
    if "prior" in given:
        chosen["prior"] = methods.parse_value(given["prior"])
    if "matrices" in given:
        chosen["matrices"] = methods.load_function(given["matrices"])
    if given.get("parameter"):
        chosen["parameters"] = methods.parse_pairs("parameter", given["parameter"])
    if given["nonlinear"]:
        chosen["nonlinear"] = True
    if given["no_offset"]:
        chosen["offset"] = False
    return chosen | methods.parse_pairs("set", given.get("settings", ()))


def _check_folder(out: Path) -> None:
    """Find a bad --out before the work, not after it."""
    nearest = next(place for place in (out, *out.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise rs.DataError(f"--out {out} can't be a folder, as {nearest} is a file. Name another.")
