"""Nonlinear FIR and ARX models by kernel regression."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from regsysid._errors import EstimationError, check_choice, whole_number
from regsysid._limits import MAX_EXACT_KERNEL, check_limit
from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.data.signals import counted
from regsysid.estimators.kernel_models import OutputFit, kernel_model
from regsysid.estimators.narx_outliers import cleaned
from regsysid.models.fit_report import FitReport
from regsysid.models.kernel import KernelModel
from regsysid.models.model import warned
from regsysid.regression.backcast import with_early_rows
from regsysid.regression.engine import TUNINGS
from regsysid.regression.gram import Noisy, TunedKernel
from regsysid.regression.hyperparameters import Space, values
from regsysid.regression.kernel_fit import EXACT_ROWS, KernelFit, Rows, fit_kernel
from regsysid.regression.kernels import Constant, Kernel, KernelSum, as_kernel
from regsysid.regression.lagged import arx_lags
from regsysid.search.kernel_lags import choose_lags


@single_threaded
def narx(
    data: Data,
    na: Any = None,
    nb: Any = None,
    nk: Any = None,
    *,
    kernel: str | Kernel = "auto",
    tuning: str = "evidence",
    rank: int | str | None = None,
    backcast: bool | None = None,
    offset: bool = True,
    outliers: str = "auto",
    seed: int = 0,
) -> KernelModel:
    """Fit y(t) = f(y(t−1), …, y(t−na), u(t−nk), …, u(t−nk−nb+1)) + e(t), with f under a kernel.

    An order is a number, a list with one for each signal, a range to search, or None to search.

    Args:
        data: The record, of one or several experiments.
        na: Lags of the outputs. 0 gives a nonlinear FIR model.
        nb: Lags of the inputs.
        nk: The delay of the inputs, in samples.
        kernel: An object from ``rs.kernels``, or names such as "gaussian" and
            "linear + fading polynomial". The default is made for short records and long ones.
        tuning: "evidence", "gcv" or "cv" (leave-one-out), for the hyperparameters and the lags.
        rank: The most centres, or "exact" for up to 5,000 samples. By default a few hundred
            samples are solved exactly, and more with a few hundred centres.
        backcast: On a short record, also fit the first samples, whose past is unknown. By default
            a kernel with hyperpriors does, as the default one, and a plain one leaves them out.
        offset: Centre the signals and estimate a constant term.
        outliers: "auto" leaves out wild samples of the outputs, and "keep" keeps them.
        seed: Picks the rows that a long record's kernel is tuned on.
    """
    options: dict[str, Any] = {
        "kernel": kernel,
        "tuning": tuning,
        "rank": rank,
        "backcast": backcast,
        "seed": seed,
    }
    return warned(
        cleaned(data, offset, outliers, partial(fit_narx, na=na, nb=nb, nk=nk, **options))[1]
    )


def fit_narx(
    record: Record,
    na: Any = None,
    nb: Any = None,
    nk: Any = None,
    *,
    kernel: str | Kernel = "auto",
    tuning: str = "evidence",
    rank: int | str | None = None,
    backcast: bool | None = None,
    seed: int = 0,
    earlier: KernelModel | None = None,
) -> KernelModel:
    """``narx`` on a prepared record, whose weights say which samples to leave out.

    An ``earlier`` model with the same options gives the lags of a long record, and where its
    tuning starts: a few samples more or less hardly change them.
    """
    earlier = earlier if len(record) > EXACT_ROWS else None
    _check(record, tuning, rank, seed)
    prior = as_kernel(kernel) + Constant(1.0) if record.offset else as_kernel(kernel)
    if earlier:
        orders, candidates = earlier.report.orders, earlier.report.candidates
        lags = arx_lags(record.y.shape[1], record.u.shape[1], *orders.values())
    else:
        lags, orders, candidates = choose_lags(record, na, nb, nk, prior, tuning, seed)
    rows = Rows.of(record, lags)
    starts = [_as_tuned(earlier, own.target) if earlier else None for own in rows]
    fits = [fit_kernel(prior, own, tuning, rank, seed, starts[own.target]) for own in rows]
    if Space(fits[0].tuned.given).stiffness.any() if backcast is None else backcast:
        fits = [with_early_rows(record, *pair, tuning) for pair in zip(rows, fits, strict=True)]
    method = "NARX" if np.any(orders["na"]) else "NFIR"
    notes = _notes(record, fits, bool(candidates), tuning)
    report = FitReport.of(record, method, orders=orders, candidates=candidates, notes=notes)
    outputs = [_reported(record, *pair) for pair in zip(rows, fits, strict=True)]
    return kernel_model(KernelModel, record, outputs, report)


def _as_tuned(model: KernelModel, output: int) -> Noisy:
    expansion = model.system.expansions[output]
    noise = model.scaled_noise(model.noise_covariance)[output, output]
    return Noisy(expansion.basis.kernel, noise / expansion.scale)


def _check(record: Record, tuning: str, rank: Any, seed: Any) -> None:
    check_choice("tuning", tuning, TUNINGS)
    whole_number("seed", seed)
    if isinstance(rank, Integral) and not isinstance(rank, bool) and int(rank) >= 1:
        check_limit("The rank", int(rank), MAX_EXACT_KERNEL, "Use a lower one.")
    elif isinstance(rank, str) and rank == "exact":
        remedy = "Leave rank out, for the low-rank form."
        check_limit("The number of samples in an exact fit", len(record), MAX_EXACT_KERNEL, remedy)
    elif rank is not None:
        raise EstimationError(f"rank is {rank!r}. Give a number of centres, 'exact' or None.")


def _reported(record: Record, rows: Rows, fit: KernelFit) -> OutputFit:
    solved, scale = fit.posterior, record.scaling.y_scale[rows.target]
    loss, freedom = solved.loss / solved.rows, max(1 - solved.dof / solved.rows, 1e-9)
    evidence = solved.evidence + 2 * solved.rows * math.log(scale) + fit.reweighting
    return OutputFit(
        rows,
        fit.expansion,
        solved.noise_variance,
        _hyperparameters(fit.tuned),
        {"loss": loss, "gcv": loss / freedom**2},
        {"evidence": evidence, "dof": solved.dof},
        fit.tuned.converged,
        fit.tuned.iterations,
    )


def _hyperparameters(tuned: TunedKernel) -> dict[str, float]:
    """Those that were tuned, but for each lag's relevance, under the name of their term."""
    kernel, known, named = tuned.kernel, values(tuned.kernel), {}
    terms = [part.name for part in kernel.parts] if isinstance(kernel, KernelSum) else []
    for name in Space(tuned.given).names:
        index, _, rest = name.partition(".")
        distinct = terms and terms.count(terms[int(index)]) == 1
        named[f"{terms[int(index)]}.{rest}" if distinct else name] = known[name]
    return {name: value for name, value in named.items() if "relevance" not in name}


def _notes(record: Record, fits: list[KernelFit], searched: bool, tuning: str) -> list[str]:
    notes = [f"The lags were chosen by {tuning}, on one-step errors."] if searched else []
    return notes + [
        f"{name} has the low-rank form, with {counted(len(fit.expansion.basis), 'centre')}."
        for name, fit in zip(record.signals.outputs, fits, strict=True)
        if not fit.exact
    ]
