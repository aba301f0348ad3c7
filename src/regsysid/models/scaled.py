"""What nonlinear models share: they run on scaled signals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from regsysid._types import Array
from regsysid.data.record import Record, Scaling
from regsysid.models.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class ScaledModel(Model):
    """A model whose system takes and gives signals of about unit variance.

    Attributes:
        mean: What is taken off each signal to scale it: the outputs, then the inputs.
        scale: What each is then divided by.
    """

    mean: Array
    scale: Array

    @classmethod
    def of(cls, record: Record, noise: Array, **fields: Any) -> Self:
        """In a record's scaling, which the noise covariance is in too, and about its means."""
        units = record.scaling
        mean, scale = np.r_[units.y_mean, units.u_mean], np.r_[units.y_scale, units.u_scale]
        common = units.u_mean.copy(), units.y_mean.copy(), noise * np.outer(*[units.y_scale] * 2)
        return cls(record.signals, *common, mean=mean, scale=scale, **fields)

    @cached_property
    def scaling(self) -> Scaling:
        """The same means and scales, by kind of signal."""
        ny = len(self.y0)
        return Scaling(self.mean[ny:], self.scale[ny:], self.mean[:ny], self.scale[:ny])

    def scaled_u(self, u: Array) -> Array:
        return (u - self.scaling.u_mean) / self.scaling.u_scale

    def scaled_y(self, y: Array) -> Array:
        return (y - self.scaling.y_mean) / self.scaling.y_scale

    def unscaled_y(self, y: Array) -> Array:
        return self.scaling.y_mean + self.scaling.y_scale * y

    def scaled_noise(self, covariance: Array) -> Array:
        return covariance / np.outer(self.scaling.y_scale, self.scaling.y_scale)
