"""Unstable plants: ARMAX keeps one only if the data call for it, and B/F can't predict one."""

from regsysid._errors import EstimationError
from regsysid.dynamics.stability import is_stable, stabilized
from regsysid.prediction_error.driver import gauss_newton
from regsysid.prediction_error.polynomial.edge import slide
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.feedback import has_feedback
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.race import fit_polynomial

_REACH = {False: 15.0, True: 1.0}
"""By how many standard deviations an estimate may move to be stable, without and with feedback."""
_CLEAR = 3.0
"""From how many standard deviations on a plant is clearly unstable."""
_CLEAN = 1e-9
"""A pilot's variance under which the record has no noise, so that feedback can't be tested."""


def made_stable(fit: PolynomialFit, reach: float | None = None) -> PolynomialFit:
    """An ARMAX fit with a stable A, unless that is more than ``reach`` deviations away."""
    errors, solution, orders = fit.errors, fit.solution, fit.orders
    a, at = orders.monic(solution.theta, "a"), orders.places["a"][0]
    if is_stable(a):
        return fit
    theta = solution.theta.copy()
    theta[at] = stabilized(a)[1:]
    start = gauss_newton(errors, theta, penalty=solution.penalty, iterations=0)
    found = slide(errors, start, [at, *errors.denominators], iterations=100)
    allowed = (reach or _REACH[has_feedback(errors.record)]) ** 2 * solution.noise_variance()
    if found.objective > solution.objective + allowed:
        return fit
    return PolynomialFit(errors, found.after(solution))


def check_stable_plant(fit: PolynomialFit, pilot: Pilot) -> None:
    """Refuse a fit of B/F that an unstable model beats, under feedback or without noise."""
    if not pilot.diverges or not (pilot.variance < _CLEAN or has_feedback(fit.errors.record)):
        return
    orders = range(1, max(fit.orders.nf) + 1)
    if pilot.beats(fit.noise, fit.errors.samples) or any(_armax_beats(fit, n) for n in orders):
        raise EstimationError(
            "The record seems to be of an unstable plant in closed loop, which B/F can't predict. "
            "Use rs.armax, whose noise shares the plant's poles, or rs.state_space."
        )


def _armax_beats(fit: PolynomialFit, order: int) -> bool:
    """Whether a clearly unstable ARMAX model has a lower BIC.

    Poles of F and D that meet on the unit circle can pass for an unstable one, and predict as well
    as the long pilot. But they need more parameters.
    """
    orders, rows = Orders.of(fit.orders.nk, na=order, nb=order, nc=order), fit.errors.rows
    try:
        rival = made_stable(fit_polynomial(fit.errors.record, orders, thorough=False), _CLEAR)
    except EstimationError:
        return False
    margin = rows ** ((fit.orders.count - orders.count) / rows)
    return rival.variance < margin * fit.variance and not is_stable(rival.system.a[0, 0])
