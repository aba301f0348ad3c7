"""The S³I model: a kernel model that keeps the points and the graph that it was smoothed on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regsysid._charts import Chart, Panel, Series
from regsysid._storable import storable
from regsysid._types import Array, Ints, Mask
from regsysid.models.description import Description, Quantity
from regsysid.models.kernel import KernelModel
from regsysid.regression.manifold_graph import Graph

_DRAWN_POINTS, _DRAWN_EDGES = 2000, 600
_FAINT = 1e-3
"""An edge with less than this share of the greatest weight isn't drawn."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Manifold:
    """The n points that S³I fitted one output on: the N measured ones, then the added ones.

    Attributes:
        regressors: The name of each of the m coordinates.
        points: (n, m) in the user's units.
        sequences: (n,) the input that each is cut from: 0 the measured, 1 to p its copies, and
            −1 the user's unlabelled ones.
        parents: (n,) the index of the point that each is a copy of, or its own.
        samples: (n,) the sample of that input at which each is the regressor.
        edges: (edges, 2) the points that each edge links.
        temporal: (edges,) whether it links two times of one input, as opposed to two places.
        weights: (edges,) exp(−distance²/(2σₑ²)), on signals of unit variance.
        leverages: (N,) how much each measured output moves its own fitted value.
    """

    regressors: tuple[str, ...]
    points: Array
    sequences: Ints
    parents: Ints
    samples: Ints
    edges: Ints
    temporal: Mask
    weights: Array
    leverages: Array

    @property
    def measured(self) -> Array:
        """(N, m) the regressors that have an output."""
        return self.points[self.sequences == 0]

    @property
    def added(self) -> Array:
        """(n − N, m) the copies, then the unlabelled regressors."""
        return self.points[self.sequences != 0]

    @property
    def laplacian(self) -> Any:
        """L = D − W, as a sparse (n, n) array."""
        return Graph(len(self.points), self.edges.T, self.temporal).laplacian(self.weights)

    @property
    def degrees_of_freedom(self) -> float:
        """ν, the sum of the leverages: N for a fit that passes through every sample."""
        return float(self.leverages.sum())

    def chart(self) -> Chart:
        """The points and the graph in the first two coordinates, and the leverages."""
        flat = self.points.shape[1] == 1
        plane = np.c_[self.samples, self.points] if flat else self.points[:, :2]
        names = ("Sample", *self.regressors) if flat else self.regressors
        drawn = [
            Series(*self._segments(plane, ~self.temporal), "Spatial edges", colour=6),
            Series(*self._segments(plane, self.temporal), "Temporal edges", "dashed", colour=1),
            Series(*_thinned(plane[self.sequences < 0]), "Unlabelled", "points", colour=2),
            Series(*_thinned(plane[self.sequences > 0]), "Copies", "rings", colour=0),
            Series(*_thinned(plane[self.sequences == 0]), "Measured", "crosses", colour=4),
        ]
        shown = [series for series in drawn if len(series.x)]
        leverages = Series(self.samples[self.sequences == 0] * 1.0, self.leverages, style="stems")
        freedom = f"{self.degrees_of_freedom:.1f} degrees of freedom in {len(self.leverages)} rows"
        panels = [
            Panel(shown, names[0], names[1], title="The points and their graph"),
            Panel([leverages], "Sample", "Leverage", freedom, y_limits=(0, 1.05)),
        ]
        caption = (
            f"Only the heaviest edges are drawn, up to {_DRAWN_EDGES} of each kind. A sample with "
            "a leverage of 1 is fitted exactly, noise included."
        )
        return Chart("What S³I was smoothed on", [panels], caption)

    def plot(self, axes: Any = None) -> Any:
        """Draw ``chart()`` on a new figure or on two axes, and return the figure."""
        return self.chart().plot(axes)

    def _segments(self, plane: Array, chosen: Mask) -> tuple[Array, Array]:
        """The x and the y of the heaviest chosen edges, with a gap after each."""
        chosen = chosen & (self.weights >= _FAINT * self.weights.max(initial=0))
        heaviest = np.argsort(-self.weights[chosen], kind="stable")[:_DRAWN_EDGES]
        ends = plane[self.edges[chosen][heaviest]]
        x, y = np.pad(ends, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T
        return x, y

    def __repr__(self) -> str:
        return (
            f"Manifold: {len(self.measured)} measured and {len(self.added)} added points, "
            f"{np.sum(~self.temporal)} spatial and {np.sum(self.temporal)} temporal edges, "
            f"{self.degrees_of_freedom:.1f} degrees of freedom"
        )


def _thinned(points: Array) -> tuple[Array, Array]:
    x, y = points[:: len(points) // _DRAWN_POINTS + 1].T
    return x, y


@storable
@dataclass(frozen=True, eq=False, repr=False)
class S3IModel(KernelModel):
    """A kernel model that was smoothed along a graph of its regressors.

    Attributes:
        manifolds: One for each output.
    """

    manifolds: tuple[Manifold, ...]

    @property
    def manifold(self) -> Any:
        """The points, the graph and the degrees of freedom; one for each of several outputs."""
        return self.manifolds[0] if len(self.manifolds) == 1 else self.manifolds

    def charts(self) -> list[Chart]:
        """The points, the graph and the leverages of each output."""
        return [
            replace(manifold.chart(), title=f"What the model of {name} was smoothed on")
            for name, manifold in zip(self.outputs, self.manifolds, strict=True)
        ]

    def describe(self) -> Description:
        description = super().describe()
        freedom = [
            Quantity(f"Degrees of freedom of {name}", manifold.degrees_of_freedom)
            for name, manifold in zip(self.outputs, self.manifolds, strict=True)
        ]
        return replace(description, quantities=[*description.quantities, *freedom])
