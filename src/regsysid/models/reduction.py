"""Models of lower order, which keep the uncertainty of what they were made from."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid.dynamics.balancing import Balanced, with_noise
from regsysid.dynamics.kalman import with_stable_predictor
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.linear import LinearModel


def reduced(model: LinearModel, order: int) -> LinearModel:
    """The balanced truncation of a model's G, with each channel weighed by its typical size."""
    whole = model.innovations_form.rescaled(1 / model.u_scale, 1 / model.y_scale)
    balanced = Balanced(whole)
    if order < balanced.kept.order:
        raise EstimationError(
            f"The model has {balanced.kept.order} poles on or outside the unit circle, which a "
            "reduction keeps. Ask for at least that order."
        )
    system = with_stable_predictor(with_noise(balanced.truncated(order), whole))
    kept = min(order, balanced.order)
    note = f"Reduced from order {model.order} to {kept} by balanced truncation."
    report = replace(
        model.report,
        method=f"reduced {model.report.method}",
        orders={"order": kept},
        notes=(*model.report.notes, note),
    )
    return replace(derived(model, system.rescaled(model.u_scale, model.y_scale)), report=report)


def derived(model: LinearModel, system: StateSpace) -> LinearModel:
    """A plain linear model with another system, whose uncertainty is that of ``model``."""
    shared = {field.name: getattr(model, field.name) for field in fields(LinearModel)}
    changes: dict[str, Any] = {
        "system": system,
        "entries": np.flatnonzero(system.vector),
        "penalty": None,
    }
    changes |= {"factor": None, "sources": model.bands.spreads}
    return LinearModel(**shared | changes)
