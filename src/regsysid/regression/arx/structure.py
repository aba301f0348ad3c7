"""The orders of an ARX model, and how the regression's coefficients make up A and B."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_COEFFICIENTS, check_limit
from regsysid._types import Array, Ints
from regsysid.data.record import Record, Scaling
from regsysid.dynamics.polynomials import Polynomials
from regsysid.regression.lagged import arx_lags, spans
from regsysid.regression.penalty import Penalty


class Structure:
    """Which coefficients of A and B are free. θ holds them equation after equation.

    Attributes:
        na: The orders, (outputs, outputs); ``nb`` and ``nk`` are (outputs, inputs).
        finite: Whether A is the identity.
        lags: The regressors of each output.
        places: Where θ holds each output's coefficients.
        signs: −1 for those of A, which are the regression's with the sign changed.
        order: What sorts θ as ``Polynomials.vector`` has it; ``ranks`` undoes that.
        entries: The places of the sorted coefficients in that vector.
    """

    def __init__(self, na: Ints, nb: Ints, nk: Ints) -> None:
        self.na, self.nb, self.nk, self.finite = na, nb, nk, not na.any()
        (ny, nu), rows = nb.shape, zip(na.tolist(), nb.tolist(), nk.tolist(), strict=True)
        self.lags = [tuple(arx_lags(ny, nu, *row)) for row in rows]
        if not all(self.lags):
            raise EstimationError("An output has no coefficients. Raise na or nb above 0.")
        sizes = (na.sum(axis=1) + nb.sum(axis=1)).tolist()
        check_limit("The number of regressors", max(sizes), MAX_COEFFICIENTS, "Lower the orders.")
        self.places = spans(sizes)
        self._shapes = (ny, ny, int(na.max()) + 1), (ny, nu, int((nb + nk).max(initial=1)))

        blocks = np.array([(i, *block) for i, lags in enumerate(self.lags) for block in lags])
        self._output, self._signal, first, _ = blocks.repeat(blocks[:, 3], axis=0).T
        lag = first + np.concatenate([np.arange(size) for size in blocks[:, 3]])
        in_a = (self._output * ny + self._signal) * self._shapes[0][2]
        in_b = (self._output * nu + self._signal - ny) * self._shapes[1][2]
        self.signs = np.where(self._signal < ny, -1.0, 1.0)
        self._entries = lag + np.where(self.signs < 0, in_a, math.prod(self._shapes[0]) + in_b)
        self.order = self._entries.argsort()
        self.entries, self.ranks = self._entries[self.order], self.order.argsort()

    @staticmethod
    def of(record: Record, na: Any, nb: Any, nk: Any) -> "Structure":
        """From orders that are each an int, one for each signal, or a row for each output."""
        ny, nu = record.y.shape[1], record.u.shape[1]
        return _remembered(ny, nu, _key(na, ny, ny), _key(nb, ny, nu), _key(nk, ny, nu))

    def system(self, theta: Array) -> Polynomials:
        """The polynomials for the regression's coefficients."""
        (ny, _, a_lags), b_shape = self._shapes
        size = ny * ny * a_lags
        vector = np.zeros(size + math.prod(b_shape))
        vector[: size : (ny + 1) * a_lags] = 1
        vector[self._entries] = self.signs * theta
        return Polynomials.of(vector[size:].reshape(b_shape), a=vector[:size].reshape(ny, ny, -1))

    def units(self, scaling: Scaling) -> Array:
        """What turns θ into the user's a and b."""
        scales = np.concatenate([scaling.y_scale, scaling.u_scale])
        return self.signs * scales[self._output] / scales[self._signal]

    def quadratic(self, penalty: Penalty, scaling: Scaling) -> tuple[Array, Array]:
        """A user's penalty as a matrix and nominal values for θ."""
        (matrix, nominal), units = penalty.quadratic(len(self.order)), self.units(scaling)
        matrix = matrix[np.ix_(self.ranks, self.ranks)] * np.outer(units, units)
        return matrix, nominal[self.ranks] / units


def _key(order: Any, *shape: int) -> Any:
    return order if type(order) is int else tuple(map(tuple, np.full(shape, order).tolist()))


@lru_cache(32)
def _remembered(ny: int, nu: int, *orders: Any) -> Structure:
    """Making a structure takes longer than a small fit does, and fits often share one."""
    return Structure(*map(np.full, ((ny, ny), (ny, nu), (ny, nu)), orders, 3 * [np.int64]))
