"""From an estimate in a record's scaled units to a linear model in the user's."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.linalg.lapack import dgesv

from regsysid._deferred import Deferred, resolved
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.form import Form
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.models.uncertainty import Spread
from regsysid.regression.penalty import Penalty

Kind = TypeVar("Kind", bound=LinearModel)


def linear_model(
    record: Record,
    system: Form,
    report: FitReport,
    *,
    noise: Array | float,
    offset: Array | float = 0.0,
    input_offset: Array | float = 0.0,
    offset_std: Array | float | None = None,
    entries: Ints | None = None,
    factor: Deferred[Array] | None = None,
    sources: Sequence[Spread] = (),
    penalty: Deferred[Penalty | None] = None,
    kind: type[Kind] = LinearModel,  # type: ignore[assignment]
    **fields: Any,
) -> Kind:
    """The model y − offset = G (u − input_offset) + H e. All but ``penalty`` is in scaled units.

    Args:
        record: What it was fitted on.
        system: G and H.
        report: How it was fitted.
        noise: The covariance of e, or its variances.
        offset: The outputs at the operating point.
        input_offset: The inputs there.
        offset_std: The uncertainty of ``offset``; by default that of a mean of the noise H e.
        entries: The places in ``system.vector`` that are parameters; by default those not zero.
        factor: F with FFᵀ their covariance. Like ``penalty``, it may be a function, which is
            called when the model first needs it.
        sources: Instead of a factor, the estimates that the system was made from.
        penalty: The prior, in the user's units.
        kind: A subclass of ``LinearModel`` to build, with its own ``fields``.
    """
    scaling, outputs = record.scaling, record.y.shape[1]
    covariance = np.asarray(noise) if np.ndim(noise) == 2 else noise * np.eye(outputs)
    entries = np.flatnonzero(system.vector) if entries is None else np.asarray(entries, np.int64)
    if offset_std is None and not record.offset:
        offset_std = 0.0

    def y0_std() -> Array:
        std = _mean_std(system, covariance, report.samples) if offset_std is None else offset_std
        return scaling.y_scale * std

    def users_factor() -> Array | None:
        if factor is None:
            return None
        return resolved(factor) * system.units(scaling.u_scale, scaling.y_scale)[entries, None]

    fields |= {"y0_std": y0_std, "factor": users_factor, "penalty": penalty}
    return kind(
        signals=record.signals,
        u0=scaling.u_mean + scaling.u_scale * input_offset,
        y0=scaling.y_mean + scaling.y_scale * offset,
        noise_covariance=covariance * (scaling.y_scale * scaling.y_scale[:, None]),
        report=report,
        system=system.rescaled(scaling.u_scale, scaling.y_scale),
        entries=entries,
        sources=tuple(source.rescaled(scaling.u_scale, scaling.y_scale) for source in sources),
        u_scale=scaling.u_scale,
        y_scale=scaling.y_scale,
        **fields,
    )


def operating_point(a_sum: Array, b_sum: Array, constant: Array) -> tuple[Array, Array]:
    """The ``offset`` and ``input_offset`` of A y = B u + constant, from A(1) and B(1).

    The inputs stay at their means, unless the system all but integrates. Then no output nearby is
    at rest there, and the nearest point of rest is taken.
    """
    *_, offset, singular = dgesv(a_sum, constant)
    if not singular and np.abs(offset).max() < 3:
        return offset, np.zeros(b_sum.shape[1])
    both = np.linalg.lstsq(np.hstack([a_sum, -b_sum]), constant, rcond=1e-14)[0]
    return both[: len(a_sum)], both[len(a_sum) :]


def _mean_std(system: Form, noise: Array, samples: int) -> Array:
    """The deviation of the mean of H e over a record, from H at the record's lowest frequency."""
    samples = max(samples, 1)
    h = system.frequency(np.array([1 + 1j / samples]))[0, :, system.shape[1] :]
    return np.minimum(np.sqrt(np.abs((h @ noise * h.conj()).sum(axis=1)) / samples), 1.0)
