"""The best model of a record, with no orders asked."""

from regsysid.data.data import Data
from regsysid.estimators.arx import arx
from regsysid.models.linear import LinearModel
from regsysid.models.model import Model


def identify(data: Data, nonlinear: bool = False, *, outliers: str = "auto") -> Model:
    """Fit the best model of a record."""

    def fit_linear(part: Data) -> LinearModel:
        return arx(part, outliers=outliers)

    if not nonlinear:
        return fit_linear(data)
    from regsysid.selection.nonlinear import identify_nonlinear

    return identify_nonlinear(data, fit_linear, outliers)
