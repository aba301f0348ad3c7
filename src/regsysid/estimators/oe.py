"""Output-error models."""

from typing import Any

from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.estimators.polynomial import InputOrder, estimate
from regsysid.models.linear import LinearModel
from regsysid.models.model import warned


@single_threaded
def oe(
    data: Data,
    nb: InputOrder = None,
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
    """Fit y(t) = (B(q) / F(q)) u(t − nk) + e(t), by least squares on the free-run error.

    No starting guess is needed, and F is kept stable. The covariance allows for coloured noise.
    The record must be taken in open loop. Each output gets a model of its own.

    An order is a number, a range to search, or None to have it chosen. ``nb``, ``nf`` and ``nk``
    may also be a list with one of those for each input.

    Args:
        data: The record.
        nb: The coefficients of B.
        nf: The coefficients of F after the leading one.
        nk: The delay, in samples.
        prior: A fixed ``rs.Penalty``; or a prior to tune on each polynomial, such as "TC", "ridge"
            or an object from ``rs.priors``.
        tuning: How its hyperparameters are chosen: "evidence", "gcv" or "cv".
        criterion: How orders are chosen: "aic", "aicc", "bic", "fpe" or "cv".
        focus: The band (low, high), in rad/s, in which the fit should be best.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """
    orders = {"nb": nb, "nf": nf, "nk": nk}
    model = estimate("OE", data, orders, prior, tuning, criterion, focus, offset, outliers)
    return warned(model)
