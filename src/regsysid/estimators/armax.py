"""ARMAX models."""

from typing import Any

from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.estimators.polynomial import InputOrder, Order, estimate
from regsysid.models.linear import LinearModel
from regsysid.models.model import warned


@single_threaded
def armax(
    data: Data,
    na: Order = None,
    nb: InputOrder = None,
    nc: Order = None,
    nk: InputOrder = None,
    prior: Any = None,
    *,
    tuning: str = "evidence",
    criterion: str = "bic",
    focus: tuple[float, float] | None = None,
    offset: bool = True,
    outliers: str = "auto",
) -> LinearModel:
    """Fit A(q) y(t) = B(q) u(t − nk) + C(q) e(t), by least squares on the one-step error.

    C is kept stable. A may be unstable where the data call for it, as for an unstable plant under
    feedback. Each output gets a model of its own. Orders are given as for ``oe``.

    Args:
        data: The record.
        na: The coefficients of A after the leading one.
        nb: The coefficients of B.
        nc: The coefficients of C after the leading one.
        nk: The delay, in samples.
        prior: A fixed ``rs.Penalty``; or a prior to tune on each polynomial, such as "TC", "ridge"
            or an object from ``rs.priors``.
        tuning: How its hyperparameters are chosen: "evidence", "gcv" or "cv".
        criterion: How orders are chosen: "aic", "aicc", "bic", "fpe" or "cv".
        focus: The band (low, high), in rad/s, in which the fit should be best.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """
    orders = {"na": na, "nb": nb, "nc": nc, "nk": nk}
    return warned(
        estimate("ARMAX", data, orders, prior, tuning, criterion, focus, offset, outliers)
    )
