"""Figures 1 to 8 of Formentin et al."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._charts import Chart, Panel, Series
from regsysid._types import Array
from regsysid.studies import jump, summaries
from regsysid.studies.nonlinear import free_run
from regsysid.studies.systems import coloured_noise
from regsysid.studies.trials import Measurements, Presentation, Study, Trial, generator

_POLE = 0.8
_WINDOWS = 100, 1000


def _input(rng: np.random.Generator, samples: int) -> Array:
    """That of equation 1, u(t) = 0.8·u(t−1) + η(t)."""
    return coloured_noise(rng, samples, _POLE) / np.sqrt(1 - _POLE**2)


def _regressors(seed: int, run: int, samples: int) -> Array:
    u = _input(generator(seed, run), samples + 1)
    return np.c_[u[1:], u[:-1]]


def _share(regressors: Array) -> dict[str, float]:
    variances = np.linalg.eigvalsh(np.cov(regressors.T))
    return {"share": 100 * variances[-1] / variances.sum()}


def trials(seed: int, run: int) -> Iterator[Trial]:
    """The first principal component's share in windows of two lengths, and the fits of a jump."""
    for samples in _WINDOWS:
        yield Trial(
            "Figure 1", f"{samples} samples", partial(_share, _regressors(seed, run, samples))
        )
    yield from jump.trials(seed, run)


def present(measured: Measurements) -> Presentation:
    """The figures, drawn from the first run."""
    seed = measured.seed
    tables = {
        "Figure 1: the first principal component's share of the variance, in percent": (
            summaries.spread(measured.within("Figure 1"), "share")
        ),
        "Figures 5 to 8: the mean absolute error of each panel's estimate": (
            summaries.spread(measured.within(*jump.FIGURES), "error")
        ),
    }
    charts = [_sampling(seed), _copies(seed), _graph(seed), _in_time(seed), *jump.charts(seed)]
    return Presentation(tables, {f"figure-{k}": chart for k, chart in enumerate(charts, 1)})


def _sampling(seed: int) -> Chart:
    points = _regressors(seed, 0, _WINDOWS[-1])
    variances, directions = np.linalg.eigh(np.cov(points.T))
    axis = points.mean(axis=0) + np.outer([-2.5, 2.5], directions[:, -1]) * np.sqrt(variances[-1])
    series = [
        Series(points[:, 0], points[:, 1], "Regressors", "points"),
        Series(axis[:, 0], axis[:, 1], "First component"),
    ]
    caption = (
        f"The first principal component explains {_share(points)['share']:.1f} % of the variance. "
        "The paper has 91 %, and the limit is (1 + 0.8)/2 = 90 %."
    )
    panel = Panel(series, "u(t)", "u(t−1)", square=True)
    return Chart("Figure 1: regressors lie near a manifold", [[panel]], caption)


def _smoothed(seed: int, rows: int, copies: int, **options: Any) -> Any:
    """S³I of order 2 on so many rows of equation 1, a sample late, with α = 1."""
    rng = generator(seed, 0, 2)
    u = _input(rng, rows + 2)
    data = rs.Data(u=u, y=np.convolve(u, [0, 1, 1])[:-2] + rng.normal(size=len(u)))
    fixed = {"width": 3, "edge_width": 10, "alpha": 1, "tikhonov": 0.01, "manifold": 0.01}
    options = fixed | options
    return rs.s3i(data, 2, copies, seed, **options)


def _copies(seed: int) -> Chart:
    panel = _smoothed(seed, 6, 10).manifold.chart().rows[0][0]
    points = [series for series in panel.series if series.style in ("rings", "crosses")]
    caption = "m = 2, p = 10 and α = 1: the regions of two parents never mix."
    panel = replace(panel, series=points, title="", square=True)
    return Chart("Figure 2: the added regressors", [[panel]], caption)


def _graph(seed: int) -> Chart:
    """No fit takes as few as three rows, so this leaves a fourth one out of the picture."""
    whole = _smoothed(seed, 4, 3).manifold
    shown = (whole.parents[whole.edges] < 3).all(axis=1)
    links = {name: getattr(whole, name)[shown] for name in ("edges", "temporal", "weights")}
    points = np.where(whole.parents[:, None] < 3, whole.points, np.nan)
    manifold = replace(whole, points=points, **links)
    caption = (
        f"m = 2, p = 3 and three parents: {np.sum(~manifold.temporal)} spatial edges and "
        f"{np.sum(manifold.temporal)} temporal ones."
    )
    panel = replace(manifold.chart().rows[0][0], title="", square=True)
    return Chart("Figure 3: the graph", [[panel]], caption)


def _in_time(seed: int) -> Chart:
    """The paper sketches these curves. Here they are fitted."""
    panels = []
    for graph, title in (
        ("dynamic", "Temporal links among measured points"),
        ("linked", "Among all"),
    ):
        model = _smoothed(seed, 8, 3, graph=graph, alpha=0.2, manifold=0.3)
        manifold, time = model.manifold, model.manifold.samples * 1.0
        # Each regressor [u(t−1), u(t−2)] is played as an input, with a third sample to read at.
        outputs = free_run(model, manifold.points[:, [1, 0, 0]].ravel())[2::3]
        own, first = manifold.sequences == 0, manifold.sequences == 1
        series = [
            Series(time[own], manifold.measured.sum(axis=1), "True output", measured=True),
            Series(time[own], outputs[own], "At measured regressors", "crosses", colour=4),
            Series(time[~own], outputs[~own], "At copies", "rings", colour=0),
            Series(time[first], outputs[first], "Along one copy", "dashed", colour=2),
        ]
        panels.append(Panel(series, "Sample", "Output", title))
    caption = "With α = 0.2 and λ_M = 0.3. Links among the copies too flatten the output further."
    return Chart("Figure 4: the links, seen in time", [panels], caption)


STUDY = Study(
    "The figures that explain S³I",
    """
    Figures 1 to 4 use equation 1, y(t) = u(t) + u(t−1) + e(t) with u(t) = 0.8·u(t−1) + η(t).

    Figures 5 to 8 fit 16 noisy samples of a function with a jump at 0. The paper states neither the
    function nor most of the hyperparameters: here g(x) = sign(x) + x/2, with noise of standard
    deviation 0.1. σₑ is the paper's 0.01, and the graph is the full one.

    The figures show the first run. The tables repeat their measurements over all runs.
    """,
    trials,
    present,
)
