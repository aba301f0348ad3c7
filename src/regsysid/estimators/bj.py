"""Box–Jenkins models."""

from typing import Any

from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.estimators.polynomial import InputOrder, Order, estimate
from regsysid.models.linear import LinearModel
from regsysid.models.model import warned


@single_threaded
def bj(
    data: Data,
    nb: InputOrder = None,
    nc: Order = None,
    nd: Order = None,
    nf: InputOrder = None,
    nk: InputOrder = None,
    prior: Any = None,
    *,
    tuning: str = "evidence",
    criterion: str = "bic",
    focus: tuple[float, float] | None = None,
    offset: bool = True,
    outliers: str = "auto",
) -> LinearModel:
    """Fit y(t) = (B(q) / F(q)) u(t − nk) + (C(q) / D(q)) e(t), on the one-step error.

    The plant and the noise have poles of their own, and F and C are kept stable. Each output gets
    a model of its own. Orders are given as for ``oe``.

    Args:
        data: The record.
        nb: The coefficients of B.
        nc: The coefficients of C after the leading one.
        nd: Those of D.
        nf: Those of F.
        nk: The delay, in samples.
        prior: A fixed ``rs.Penalty``; or a prior to tune on each polynomial, such as "TC", "ridge"
            or an object from ``rs.priors``.
        tuning: How its hyperparameters are chosen: "evidence", "gcv" or "cv".
        criterion: How orders are chosen: "aic", "aicc", "bic", "fpe" or "cv".
        focus: The band (low, high), in rad/s, in which the fit should be best.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """
    orders = {"nb": nb, "nc": nc, "nd": nd, "nf": nf, "nk": nk}
    model = estimate("BJ", data, orders, prior, tuning, criterion, focus, offset, outliers)
    return warned(model)
