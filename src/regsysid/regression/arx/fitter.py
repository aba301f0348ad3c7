"""Fitting an ARX model of given orders, under whatever ``prior=`` may be."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from regsysid._errors import EstimationError, check_choice
from regsysid._progress import track
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.regression.arx.equation import Equation, Estimate
from regsysid.regression.arx.fit import ArxFit
from regsysid.regression.arx.least_squares import least_squares, penalized
from regsysid.regression.arx.regularized import COLOUR_ORDER, regularize
from regsysid.regression.arx.start import likely_starts
from regsysid.regression.arx.structure import Structure
from regsysid.regression.arx.sums import LagSums, Stretch, covering, stretches
from regsysid.regression.engine import FOLDS, TUNINGS, Block, Layout
from regsysid.regression.lagged import spans
from regsysid.regression.penalty import Penalty, TunedPenalty
from regsysid.regression.priors import Prior, as_prior


class Source(Protocol):
    """The samples of a long record. Each iteration is a pass over them."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Stretch]: ...


class Fitter:
    """A record, and how it is to be fitted. With a ``stream``, the record is only a sample of it.

    Attributes:
        regularized: Whether the first rows count. Least squares drops them, under a fixed
            penalty too.
    """

    def __init__(
        self,
        record: Record,
        prior: Any = "TC",
        tuning: str = "evidence",
        stream: Source | None = None,
    ) -> None:
        check_choice("tuning", tuning, TUNINGS)
        self.record, self.prior, self.tuning = record, prior, tuning
        self.source, self.length = stream or stretches(record), len(stream or record)
        self.regularized = prior is not None and type(prior) is not Penalty

    def sums(self, *structures: Structure) -> LagSums:
        """Those from which any of the structures, or a smaller one, is fitted on the same rows."""
        lags = tuple(chain(*[lags for structure in structures for lags in structure.lags]))
        coloured = self.regularized and any(structure.finite for structure in structures)
        columns = covering(lags, self.record.y.shape[1], COLOUR_ORDER * coloured)
        folds = FOLDS if self.regularized and self.tuning == "cv" else 1
        return LagSums(self.record, columns, self.source, self.length, folds, self.regularized)

    def fit(
        self, orders: Mapping[str, Any], sums: LagSums | None = None, earlier: ArxFit | None = None
    ) -> ArxFit:
        """Fit the model of the given na, nb and nk.

        Args:
            sums: To share one pass over the record between fits.
            earlier: A fit with other lengths, whose equations are kept where their lags are.
        """
        structure, scaling = Structure.of(self.record, **orders), self.record.scaling
        sums = sums or self.sums(structure)
        equations = [Equation(sums, output, lags) for output, lags in enumerate(structure.lags)]
        if self.prior is None:
            estimates = [least_squares(equation, self.source) for equation in equations]
        elif self.regularized:
            estimates = list(self._regularized(structure, equations, earlier))
        else:
            quadratic = structure.quadratic(self.prior, scaling)
            estimates = penalized(equations, scaling.y_scale, *quadratic)
        return ArxFit(structure, scaling, tuple(estimates), joint=type(self.prior) is Penalty)

    def _regularized(
        self, structure: Structure, equations: list[Equation], earlier: ArxFit | None
    ) -> Iterator[Estimate]:
        starts = likely_starts(equations[0].sums)
        for equation in track(equations, "Fitting outputs") if len(equations) > 1 else equations:
            before = earlier.estimates[equation.output] if earlier else None
            if before and before.equation.lags == equation.lags:
                yield before._replace(equation=equation)
                continue
            layouts = self._layouts(structure, equation.output)
            found = [regularize(equation, layout, self.tuning, starts) for layout in layouts]
            yield min(found, key=lambda estimate: estimate.score)

    def _layouts(self, structure: Structure, output: int) -> list[Layout]:
        """The blocks of one output's regression, for each prior that is to be tried."""
        at, lags, scaling = structure.places[output], structure.lags[output], self.record.scaling
        if isinstance(self.prior, TunedPenalty):
            matrix, nominal = structure.quadratic(self.prior, scaling)
            fixed = _Fixed.of(matrix[at, at] / scaling.y_scale[output] ** 2, nominal[at])
            return [Layout([Block(fixed, at.stop - at.start)])]
        firsts = [place.start for place in spans([block.size for block in lags])]
        parts = list(zip(lags, structure.units(scaling)[at][firsts], strict=True))
        outputs = len(structure.lags)
        return [
            Layout([Block(a if s < outputs else b, size, unit) for (s, _, size), unit in parts])
            for a, b in _pairs(self.prior)
        ]


def fit_arx(record: Record, na: Any, nb: Any, nk: Any, prior: Any = "TC") -> ArxFit:
    """Fit a FIR or ARX model of given orders. The arguments are those of ``rs.arx``."""
    return Fitter(record, prior).fit({"na": na, "nb": nb, "nk": nk})


def _pairs(prior: Any) -> list[tuple[Prior, Prior]]:
    """For each prior to try, that of each polynomial of A and that of each of B."""
    if isinstance(prior, str) and prior == "auto":
        prior = ["TC", "DC", "SS"]
    if isinstance(prior, list | tuple) and prior:
        return [pair for each in prior for pair in _pairs(each)]
    if isinstance(prior, Mapping) and set(prior) <= {"a", "b"}:
        return [(as_prior(prior.get("a", "TC")), as_prior(prior.get("b", "TC")))]
    return [2 * (as_prior(prior),)]


@dataclass(frozen=True, eq=False)
class _Fixed(Prior):
    """A prior with no hyperparameters."""

    matrix: Array
    nominal: Array

    @classmethod
    def of(cls, precision: Array, nominal: Array) -> "_Fixed":
        try:
            return cls(cho_solve(cho_factor(precision), np.eye(len(nominal))), nominal)
        except np.linalg.LinAlgError:
            raise EstimationError(
                "This tuned penalty is singular. Use rs.Penalty(weight, matrix, nominal)."
            ) from None

    def covariance(self, n: int) -> Array:
        return self.matrix

    def mean(self, n: int) -> Array:
        return self.nominal

    @property
    def name(self) -> str:
        return "a fixed penalty"
