"""What nonlinear models share: they run on scaled signals, and linearize at an operating point."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.record import Record, Scaling
from regsysid.dynamics.form import Form
from regsysid.models.fit_report import FitReport
from regsysid.models.model import Model

if TYPE_CHECKING:
    from regsysid.models.linear import LinearModel


@dataclass(frozen=True, eq=False, repr=False)
class ScaledModel(Model):
    """A model whose system takes and gives signals of about unit variance.

    Attributes:
        mean: What is taken off each signal to scale it: the outputs, then the inputs.
        scale: What each is then divided by.
    """

    mean: Array
    scale: Array

    @staticmethod
    def _fields(record: Record) -> dict[str, Any]:
        """Those that a record decides. The operating point is at its means."""
        units = record.scaling
        mean, scale = np.r_[units.y_mean, units.u_mean], np.r_[units.y_scale, units.u_scale]
        point = {"u0": units.u_mean.copy(), "y0": units.y_mean.copy()}
        return {"signals": record.signals, "mean": mean, "scale": scale, **point}

    @property
    def _units(self) -> Scaling:
        ny = len(self.y0)
        return Scaling(self.mean[ny:], self.scale[ny:], self.mean[:ny], self.scale[:ny])

    def _scaled_u(self, u: Array) -> Array:
        return (u - self._units.u_mean) / self._units.u_scale

    def _scaled_y(self, y: Array) -> Array:
        return (y - self._units.y_mean) / self._units.y_scale

    def _unscaled_y(self, y: Array) -> Array:
        return self._units.y_mean + self._units.y_scale * y

    def _scaled_noise(self, covariance: Array) -> Array:
        return covariance / np.outer(self._units.y_scale, self._units.y_scale)

    def _linear(self, form: Form, orders: dict[str, Any], **scaled: Any) -> "LinearModel":
        """A linearization, from ``linear_model``'s arguments in this model's scaling."""
        from regsysid.models.building import linear_model

        u, y = np.empty((0, len(self.u0))), np.empty((0, len(self.y0)))
        record = Record(u, y, y, np.zeros(1, np.int64), self._units, self.signals)
        report = FitReport(f"Linearized {self.report.method}", self.report.samples, orders)
        return linear_model(record, form, report, **scaled)


def checked_point(value: Any, name: str, count: int) -> Array:
    """The user's value of each channel at an operating point."""
    point = np.ravel(value)
    if point.shape != (count,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        raise DataError(
            f"{name} is {value!r}. Give one finite number for each of {count} channels."
        )
    return point.astype(float)
