"""FIR and ARX models of a record, A(q) y = B(q) u + constant + e, in its scaled units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from regsysid._errors import EstimationError, check_choice
from regsysid._progress import track
from regsysid._types import Array, Ints
from regsysid.data.record import Record, Scaling
from regsysid.dynamics.polynomials import Polynomials
from regsysid.regression.engine import FOLDS, TUNINGS, Block
from regsysid.regression.equation import Equation, Estimate
from regsysid.regression.lagged import Lags, arx_lags, spans
from regsysid.regression.least_squares import least_squares, penalized
from regsysid.regression.penalty import Penalty, TunedPenalty
from regsysid.regression.priors import Prior, as_prior
from regsysid.regression.regularized import COLOUR_ORDER, regularize
from regsysid.regression.start import likely_starts
from regsysid.regression.sums import LagSums, Source


class Structure:
    """Which coefficients of A and B are free, and where each lies in ``Polynomials.vector``.

    An order is an int, one for each signal, or an array with a row for each output.

    Attributes:
        lags: The regressors of each output.
        entries: The places of the coefficients, equation after equation.
        signs: −1 for those of A, which are the regression's with the sign changed.
        units: What turns the regression's coefficients into the user's a and b.
    """

    def __init__(self, scaling: Scaling, na: Any, nb: Any, nk: Any) -> None:
        ny, nu = len(scaling.y_scale), len(scaling.u_scale)
        self.na, self.nb, self.nk = map(np.full, ((ny, ny), (ny, nu), (ny, nu)), (na, nb, nk))
        rows = zip(self.na.tolist(), self.nb.tolist(), self.nk.tolist(), strict=True)
        self.lags = [arx_lags(ny, nu, *row) for row in rows]
        if not all(self.lags):
            raise EstimationError("An output has no coefficients. Raise na or nb above 0.")
        a_lags, b_lags = int(self.na.max()) + 1, int((self.nb + self.nk).max(initial=1))
        self.shapes = (ny, ny, a_lags), (ny, nu, b_lags)
        scales = (-scaling.y_scale).tolist() + scaling.u_scale.tolist()
        entries: list[int] = []
        units: list[float] = []
        for i, lags in enumerate(self.lags):
            for s, first, size in lags:
                zero = (i * ny + s) * a_lags
                if s >= ny:
                    zero = ny * ny * a_lags + (i * nu + s - ny) * b_lags
                entries += range(zero + first, zero + first + size)
                units += [-scales[i] / scales[s]] * size
        self.entries, self.units = np.array(entries), np.array(units)
        self.signs, self.y_scale = np.sign(self.units), scaling.y_scale
        self.places = spans([sum(block.size for block in lags) for lags in self.lags])
        self.order = self.entries.argsort()

    def system(self, theta: Array) -> Polynomials:
        """The polynomials for the regression's coefficients."""
        (ny, _, a_lags), b_shape = self.shapes
        size = ny * ny * a_lags
        vector = np.zeros(size + math.prod(b_shape))
        vector[: size : (ny + 1) * a_lags] = 1
        vector[self.entries] = self.signs * theta
        return Polynomials.of(vector[size:].reshape(b_shape), a=vector[:size].reshape(ny, ny, -1))

    def quadratic(self, penalty: Penalty) -> tuple[Array, Array]:
        """A penalty's matrix and nominal values for the regression's coefficients."""
        matrix, nominal = penalty.quadratic(len(self.order))
        place = np.argsort(self.order)
        return matrix[place][:, place] * np.outer(self.units, self.units), nominal[
            place
        ] / self.units


@dataclass(frozen=True, eq=False)
class ArxFit:
    """A fitted model. What takes time, such as the covariance, is computed when asked for."""

    structure: Structure
    estimates: tuple[Estimate, ...]
    joint: bool = False
    """Whether the estimates' covariance factors are rows of one."""

    @cached_property
    def system(self) -> Polynomials:
        return self.structure.system(np.concatenate([each.theta for each in self.estimates]))

    @property
    def entries(self) -> Ints:
        """The places of the free coefficients in ``system.vector``, in rising order."""
        return self.structure.entries[self.structure.order]

    @property
    def constant(self) -> Array:
        """The constant of each output's equation."""
        return np.array([each.constant for each in self.estimates])

    @cached_property
    def factor(self) -> Array:
        """F with FFᵀ the covariance of ``system.vector[entries]``."""
        factors = [each.spread() for each in self.estimates]
        if self.joint or len(factors) == 1:
            factor = np.concatenate(factors)
        elif np.isnan(self.evidence) and len({each.equation.lags for each in self.estimates}) == 1:
            mixing = np.linalg.cholesky(self._correlation)
            factor = np.concatenate([np.kron(*pair) for pair in zip(mixing, factors, strict=True)])
        else:
            factor = block_diag(*factors)
        return (self.structure.signs[:, None] * factor)[self.structure.order]

    @property
    def noise(self) -> Array:
        """The covariance of e, (outputs, outputs)."""
        spreads = np.sqrt([each.noise_variance for each in self.estimates])
        return self._correlation * (spreads * spreads[:, None])

    @property
    def variance(self) -> float:
        """The mean squared error; for several outputs, the determinant of EᵀE/N."""
        each = math.prod(each.loss / each.rows for each in self.estimates)
        return float(each * np.linalg.det(self._correlation) if self.estimates[1:] else each)

    @property
    def evidence(self) -> float:
        """−2·ln of the marginal likelihood, so lower is better; NaN without a prior."""
        return sum(each.evidence for each in self.estimates)

    @property
    def score(self) -> float:
        """The criterion that was tuned, on the scale of the evidence."""
        return sum(each.score for each in self.estimates)

    @property
    def dof(self) -> float:
        """The effective number of parameters, with the constants."""
        return sum(each.dof for each in self.estimates)

    @property
    def rows(self) -> float:
        """How many errors an output has, on average."""
        return sum(each.rows for each in self.estimates) / len(self.estimates)

    def penalty(self) -> TunedPenalty | None:
        """The tuned prior in the user's units, if there is one."""
        parts = [each.precision() for each in self.estimates if each.precision]
        if not parts:
            return None
        order, units, scales = self.structure.order, self.structure.units, self.structure.y_scale
        matrix = np.zeros((len(order),) * 2)
        for at, scale, (precision, _) in zip(self.structure.places, scales, parts, strict=True):
            matrix[at, at] = precision * np.outer(scale / units[at], scale / units[at])
        nominal = units * np.concatenate([mean for _, mean in parts])
        return TunedPenalty(1.0, matrix.take(order, 0).take(order, 1), nominal[order])

    def moved(self, step: Array) -> "ArxFit":
        """The fit with a step added to ``system.vector[entries]``."""
        change = self.structure.signs * step[np.argsort(self.structure.order)]
        pairs = zip(self.estimates, self.structure.places, strict=True)
        return replace(
            self, estimates=tuple(replace(e, theta=e.theta + change[at]) for e, at in pairs)
        )

    @cached_property
    def _correlation(self) -> Array:
        """Of the residuals in the body. A little white noise keeps it positive definite."""
        if len(self.estimates) == 1:
            return np.ones((1, 1))
        sums = self.estimates[0].equation.sums
        residuals = np.column_stack([each.residual() for each in self.estimates])
        values, vectors = np.linalg.eigh(residuals.T @ sums.whole.sum(axis=0) @ residuals)
        products = vectors * np.maximum(values, 0) @ vectors.T
        lacking = max(2 * len(products) + self.dof / len(products) - sums.rows.sum(axis=1).max(), 0)
        floor = [lacking * each.noise_variance + 1e-13 * sums.length for each in self.estimates]
        products += np.diag(floor)
        spreads = np.sqrt(products.diagonal())
        return products / np.outer(spreads, spreads)


class Pair(NamedTuple):
    """The prior of each polynomial of A, and of each of B."""

    a: Prior
    b: Prior


def keeps_start(prior: Any) -> bool:
    """Whether the first rows count. Least squares drops them, with a fixed penalty too."""
    return prior is not None and type(prior) is not Penalty


def gather(
    record: Record,
    structures: Sequence[Structure],
    prior: Any = "TC",
    tuning: str = "evidence",
    source: Source | None = None,
    length: int | None = None,
) -> LagSums:
    """The sums from which any of the structures, or a smaller one, is fitted on the same rows."""
    check_choice("tuning", tuning, TUNINGS)
    lags = [block for structure in structures for output in structure.lags for block in output]
    tuned, finite = keeps_start(prior), any(not structure.na.any() for structure in structures)
    folds, extra = FOLDS if tuned and tuning == "cv" else 1, COLOUR_ORDER * (tuned and finite)
    return LagSums(record, lags, folds, extra, source, length)


def fit_arx(
    record: Record,
    na: Any,
    nb: Any,
    nk: Any,
    prior: Any = "TC",
    tuning: str = "evidence",
    sums: LagSums | None = None,
    earlier: ArxFit | None = None,
) -> ArxFit:
    """Fit a FIR or ARX model of given orders. The arguments are those of ``rs.arx``.

    Args:
        sums: From ``gather``, to share one pass over the record between fits.
        earlier: A fit under the same prior, whose equations are kept where their lags are.
    """
    structure = Structure(record.scaling, na, nb, nk)
    sums = sums or gather(record, [structure], prior, tuning)
    return fit_structure(structure, sums, prior, tuning, earlier)


def fit_structure(
    structure: Structure, sums: LagSums, prior: Any, tuning: str, earlier: ArxFit | None = None
) -> ArxFit:
    """``fit_arx``, from sums that cover the structure."""
    equations = [Equation(sums, output, lags) for output, lags in enumerate(structure.lags)]
    if prior is None:
        return ArxFit(structure, tuple(map(least_squares, equations)))
    if not keeps_start(prior):
        estimates = penalized(equations, structure.y_scale, *structure.quadratic(prior))
        return ArxFit(structure, tuple(estimates), joint=True)

    starts = likely_starts(sums)
    estimates = []
    for equation in track(equations, "Fitting outputs") if len(equations) > 1 else equations:
        if earlier and (kept := earlier.estimates[equation.output]).equation.lags == equation.lags:
            estimates.append(replace(kept, equation=equation))
            continue
        choices = _choices(prior, structure, equation.output)
        found = [regularize(equation, blocks, tuning, starts) for blocks in choices]
        estimates.append(min(found, key=lambda estimate: estimate.score))
    return ArxFit(structure, tuple(estimates))


def _choices(prior: Any, structure: Structure, output: int) -> list[list[Block]]:
    """The blocks of one output's regression, for each prior that is to be tried."""
    at = structure.places[output]
    units = structure.units[at]
    if isinstance(prior, TunedPenalty):
        matrix, nominal = structure.quadratic(prior)
        fixed = _Fixed.of(matrix[at, at] / structure.y_scale[output] ** 2, nominal[at])
        return [[Block(fixed, len(units))]]
    lags: list[Lags] = structure.lags[output]
    places, outputs = spans([block.size for block in lags]), len(structure.lags)
    return [
        [
            Block(pair.a if block.signal < outputs else pair.b, block.size, units[place.start])
            for block, place in zip(lags, places, strict=True)
        ]
        for pair in _pairs(prior)
    ]


def _pairs(prior: Any) -> list[Pair]:
    if isinstance(prior, str) and prior == "auto":
        prior = ["TC", "DC", "SS"]
    if isinstance(prior, list | tuple) and prior:
        return [pair for each in prior for pair in _pairs(each)]
    if isinstance(prior, Mapping) and set(prior) <= {"a", "b"}:
        return [Pair(as_prior(prior.get("a", "TC")), as_prior(prior.get("b", "TC")))]
    return [Pair(*2 * [as_prior(prior)])]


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
