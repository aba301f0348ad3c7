"""What ``narx`` and ``s3i`` share: from the fit of each output to a model, with its report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.models.fit_report import FitReport
from regsysid.models.kernel import KernelModel
from regsysid.models.kernel_system import KernelSystem
from regsysid.regression.expansion import Expansion
from regsysid.regression.kernel_fit import Rows
from regsysid.search.criteria import bounded_exp

Kind = TypeVar("Kind", bound=KernelModel)

_CHECKED = 5_000
"""Samples that the noise's correlations and the free run are checked on."""


class OutputFit(NamedTuple):
    """The function of one output, and what is reported of it. All is in the record's units.

    Attributes:
        noise: The variance of its one-step errors.
        variances: Scores that multiply over outputs, and scale as their variances do.
        sums: Scores that add, in the user's units.
    """

    rows: Rows
    expansion: Expansion
    noise: float
    hyperparameters: dict[str, float]
    variances: dict[str, float]
    sums: dict[str, float]
    converged: bool
    iterations: int


def kernel_model(
    kind: type[Kind], record: Record, fits: Sequence[OutputFit], report: FitReport, **fields: Any
) -> Kind:
    """The model in the user's units, with the fits and any doubts added to the report."""
    rows, noise = fits[0].rows, _noise(fits)
    system = KernelSystem.of(rows.lags, [fit.expansion for fit in fits], rows.series)
    prefixes = [f"{name}: " * (len(fits) > 1) for name in record.signals.outputs]
    pairs = zip(prefixes, fits, strict=True)
    logs = {k: sum(math.log(f.variances[k] + 1e-300) for f in fits) for k in fits[0].variances}
    report = replace(
        report,
        hyperparameters={p + k: v for p, fit in pairs for k, v in fit.hyperparameters.items()},
        scores={k: bounded_exp(log + record.scaling.log_variance) for k, log in logs.items()}
        | {k: sum(fit.sums[k] for fit in fits) for k in fits[0].sums},
        converged=all(fit.converged for fit in fits),
        iterations=max(fit.iterations for fit in fits),
        warnings=report.warnings + _doubts(record, system, noise),
    )
    model = kind.of(record, noise, report=report, system=system, **fields)
    return model.with_system(system) if record.offset else model


def _noise(fits: Sequence[OutputFit]) -> Array:
    """Each output's noise variance, with the correlations of their residuals."""
    spreads, correlation = np.sqrt([fit.noise for fit in fits]), np.eye(len(fits))
    shared = reduce(np.intersect1d, (fit.rows.samples[:_CHECKED] for fit in fits))
    if len(fits) > 1 and len(shared) > len(fits):
        x = replace(fits[0].rows, samples=shared).take()[0]
        left = np.array([f.rows.series[f.rows.target, shared] - f.expansion(x) for f in fits])
        left /= np.linalg.norm(left, axis=1, keepdims=True) + 1e-100
        correlation = np.where(correlation, 1.0, (1 - 1 / len(shared)) * left @ left.T)
    return correlation * np.outer(spreads, spreads)


def _doubts(record: Record, system: KernelSystem, noise: Array) -> tuple[str, ...]:
    """What is wrong with a model that explains nothing, or whose free run goes astray."""
    longest = max(record.experiments, key=lambda rows: rows.stop - rows.start)
    u, y = record.u[longest][:_CHECKED], record.y[longest][:_CHECKED]
    astray, found = np.zeros(system.outputs), []
    if len(system.fed_back):
        past = np.hstack([y, u])[: system.depth].T
        run = system.run(system.series(past, u[system.depth :]))
        astray = np.sqrt(np.mean((run - y[system.depth :]) ** 2, axis=0))
    for name, share, miss in zip(record.signals.outputs, noise.diagonal(), astray, strict=True):
        if share > 0.9:
            found.append(
                f"The model explains next to nothing of {name}. Check its inputs and lags."
            )
        elif miss > 2:
            found.append(
                f"The free run of {name} strays far from the record. Use the model to predict a "
                "few steps ahead, or try other lags."
            )
    return tuple(found)
