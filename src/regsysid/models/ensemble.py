"""Several nonlinear models that a short record can't tell apart, run as one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._blocks import blocks
from regsysid._storable import storable
from regsysid._types import Array
from regsysid.models.block import BlockModel
from regsysid.models.description import Description
from regsysid.models.model import Model, Start

if TYPE_CHECKING:
    from regsysid._charts import Chart
    from regsysid.models.linear import LinearModel


@storable
@dataclass(frozen=True, eq=False, repr=False)
class EnsembleModel(Model):
    """At each sample, the mean of the middle half of its members' outputs.

    A member that goes astray is thus left out, and their spread is part of the uncertainty.
    Curves and linearizations are those of the first member.

    Attributes:
        members: The models, the best first.
    """

    members: tuple[BlockModel, ...]

    def curve(self, index: int = 0) -> tuple[Array, Array]:
        """Points (z, f(z)) of a static curve of the first member."""
        return self.members[0].curve(index)

    def charts(self) -> list["Chart"]:
        """The chart of the first member's static curves."""
        return self.members[0].charts()

    def plot_curves(self, axes: Any = None) -> Any:
        """Draw the first member's static curves with Matplotlib, and return the figure."""
        return self.members[0].plot_curves(axes)

    def linearize(self, u0: Any = None) -> "LinearModel":
        """The first member's model of small deviations from the steady state for ``u0``."""
        return self.members[0].linearize(u0)

    def describe(self) -> Description:
        first = self.members[0].describe()
        lines = [f"{k}. {m.describe().title}" for k, m in enumerate(self.members, start=1)]
        title = f"Ensemble of {len(self.members)} block-oriented models"
        return Description(title, [*lines, "", "The first:", *first.equations], first.quantities)

    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        first, *others = self.members  # The first warns for all of them.
        runs = [member._checked_run(u, y, start, steps)[0] for member in others]
        return _across(_middle, [first._forward(u, y, start, steps), *runs])

    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        runs = [member._checked_run(u, None, start, None)[0] for member in self.members]
        own = _across(_middle, [member._std(u, start, noise) for member in self.members])
        return np.hypot(own, _across(_spread, runs))


def _across(statistic: Callable[[Array], Array], runs: list[Array]) -> Array:
    """A statistic of the members' values at each sample."""
    result = np.empty_like(runs[0])
    for rows in blocks(len(result), len(runs) * result.shape[1]):
        result[rows] = statistic(np.array([run[rows] for run in runs]))
    return result


def _middle(values: Array) -> Array:
    cut = (len(values) + 1) // 4
    return np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0)


def _spread(values: Array) -> Array:
    low, high = np.quantile(np.nan_to_num(values), (0.16, 0.84), axis=0)
    return (high - low) / 2
