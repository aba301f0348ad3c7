"""From a fitted family of state-space systems to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regsysid._types import Array, Ints
from regsysid.estimators.remarks import not_converged
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.search.state_space.fits import SKETCH, quality


def model_of(
    fit: Fit,
    method: str,
    report: Mapping[str, Any] = {},
    entries: Ints | None = None,
    **fields: Any,
) -> Any:
    """The model in the user's units.

    Args:
        fit: The estimate.
        method: The name of the estimator.
        report: The estimator's own fields of the report.
        entries: The places in the system's vector that count as parameters; by default those that
            the family moves.
        fields: For ``linear_model``: a subclass and its fields.
    """
    record, unfinished = fit.errors.record, [not_converged("the model", fit.iterations)]
    entries = np.flatnonzero(fit.tangent.any(axis=1)) if entries is None else entries
    summary = FitReport.of(
        record,
        method,
        hyperparameters=fit.hyperparameters,
        scores=quality(fit).scores(record.scaling.log_variance),
        converged=fit.converged,
        iterations=fit.iterations,
        **{**report, "warnings": [*report.get("warnings", ()), *unfinished * (not fit.converged)]},
    )
    level, inputs = fit.unfiltered.point.level.mean(axis=0), record.u.shape[1]

    def factor() -> Array:
        return fit.tangent[entries] @ fit.factor

    return linear_model(
        record,
        fit.system,
        summary,
        noise=fit.noise,
        offset=level[inputs:],
        input_offset=level[:inputs],
        entries=entries,
        # Put off, it holds on to the record. After a search, it costs little beside a long one.
        factor=factor() if fit.solution and len(record) > SKETCH else factor,
        penalty=fit.penalty,
        **fields,
    )


def physical(fit: Fit, names: tuple[str, ...], values: Array, scale: Array) -> dict[str, Any]:
    """The fields of a ``PhysicalModel`` whose parameters move by ``scale`` times θ's first ones."""
    factor = scale[:, None] * fit.factor[: len(scale)]
    return {"parameter_names": names, "parameter_values": values, "parameter_factor": factor}
