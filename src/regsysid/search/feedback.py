"""Whether a record was taken in closed loop."""

import numpy as np
from scipy.special import chdtri

from regsysid._types import Array, Mask
from regsysid.data.record import Record
from regsysid.regression.lagged import arx_lags, full_rows, regressors, with_ones

_ROWS = 4000
_LEVEL = 1e-3


def has_feedback(record: Record) -> bool:
    """Whether any input follows the outputs."""
    return bool(fed_back(record).any())


def fed_back(record: Record) -> Mask:
    """For each input, whether past outputs help to predict it beyond what past inputs do (Granger).

    The score test allows for uneven variance, so a few steps that happen to come at peaks of the
    output don't count as feedback.
    """
    nu, ny = record.u.shape[1], record.y.shape[1]
    length = int(np.diff(record.bounds).max())
    nb = int(np.clip(min(len(record) // (8 * nu), length // 4), 1, max(40 // nu, 10)))
    na = min(nb, 3)
    rows = full_rows(record.bounds, nb)
    rows = rows[:: -(-len(rows) // _ROWS) or 1]
    if len(rows) < 2 * (nu * nb + ny * na + 1):
        return np.zeros(nu, bool)
    past = regressors([*record.y.T, *record.u.T], arx_lags(ny, nu, na, nb, 1), rows)
    known, tested = with_ones(past[:, ny * na :]), np.hstack([record.u[rows], past[:, : ny * na]])
    left = tested - known @ np.linalg.lstsq(known, tested, rcond=1e-10)[0]
    left *= left.std(axis=0) > 1e-7
    limit = chdtri(ny * na, _LEVEL / nu)
    return np.array([_score(left[:, [j]] * left[:, nu:]) > limit for j in range(nu)])


def _score(products: Array) -> float:
    """A statistic that is χ² if the columns have mean zero."""
    total = products.sum(axis=0)
    return float(total @ np.linalg.pinv(products.T @ products, hermitian=True) @ total)
