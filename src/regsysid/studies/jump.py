"""Global and local regularization of a function with a jump: figures 5 to 8 of Formentin et al."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import regsysid as rs
from regsysid._charts import Chart, Panel, Series
from regsysid._types import Array
from regsysid.studies.nonlinear import free_run
from regsysid.studies.trials import Trial, generator

_X, _FINE = np.linspace(-1.5, 1.5, 16), np.linspace(-1.5, 1.5, 600)
_ADDED, _EDGE_WIDTH = 150, 0.01
_WIDTHS = 0.05, 0.25, 1.0


class Figure(NamedTuple):
    """Where its added points lie, and the weight of its one regularization term in each row."""

    title: str
    places: str
    weights: tuple[float, ...]


FIGURES = {
    "Figure 5": Figure("the Tikhonov term alone", "none", (0, 1)),
    "Figure 6": Figure(
        "the manifold term alone, with no added points at the jump", "gap", (0.5, 1e4)
    ),
    "Figure 7": Figure("evenly spaced added points, across the jump", "even", (0.5, 1e4)),
    "Figure 8": Figure("added points at random", "random", (0.5,)),
}


def _truth(x: Array) -> Array:
    return np.sign(x) + x / 2


class _Case:
    """One run's noisy samples, and the added points of each kind."""

    def __init__(self, seed: int, run: int) -> None:
        rng, even = generator(seed, run, 1), np.linspace(-1.5, 1.5, _ADDED)
        self.y = _truth(_X) + rng.normal(0, 0.1, len(_X))
        random = rng.uniform(-1.5, 1.5, _ADDED)
        self.added = {
            "none": even[:0],
            "gap": even[abs(even) > 0.03],
            "even": even,
            "random": random,
        }

    def estimate(self, places: str, weight: float, width: float) -> Array:
        """A static function is an NFIR system of order 1 with no delay."""
        added, unit = self.added[places], np.sqrt(np.mean(_X**2))
        model = rs.s3i(
            rs.Data(u=_X, y=self.y),
            order=1,
            nk=0,
            copies=0,
            unlabeled=added if len(added) else None,
            graph="full",
            width=width / unit,
            edge_width=_EDGE_WIDTH / unit,
            tikhonov=0 if len(added) else weight,
            manifold=weight if len(added) else 0,
            offset=False,
        )
        return free_run(model, _FINE)

    def error(self, places: str, weight: float, width: float) -> dict[str, float]:
        return {"error": np.abs(self.estimate(places, weight, width) - _truth(_FINE)).mean()}

    def panel(self, places: str, weight: float, width: float) -> Panel:
        added = self.added[places]
        series = [
            Series(_FINE, _truth(_FINE), "True", colour=2),
            Series(added, np.full(len(added), -2.3), "Added points", "points", colour=0),
            Series(_FINE, self.estimate(places, weight, width), "Estimate", colour=1),
            Series(_X, self.y, "Samples", "rings", colour=4),
        ]
        shown = [each for each in series if len(each.x)]
        return Panel(shown, "x", title=_label(places, weight, width), y_limits=(-2.5, 2.5))


def _label(places: str, weight: float, width: float) -> str:
    return f"λ_{'T' if places == 'none' else 'M'} = {weight:g}, σ = {width:g}"


def trials(seed: int, run: int) -> Iterator[Trial]:
    """The error of the estimate in each panel."""
    case = _Case(seed, run)
    for name, (_, places, weights) in FIGURES.items():
        for panel in product([places], weights, _WIDTHS):
            yield Trial(name, _label(*panel), partial(case.error, *panel))


def charts(seed: int) -> Iterator[Chart]:
    """The figures, from the first run."""
    case = _Case(seed, 0)
    for name, (title, places, weights) in FIGURES.items():
        rows = [[case.panel(places, weight, width) for width in _WIDTHS] for weight in weights]
        yield Chart(f"{name}: {title}", rows)
