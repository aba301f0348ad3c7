"""What the linearizations of all nonlinear models share."""

from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.record import Record, Scaling
from regsysid.data.signals import Signals


def empty_record(signals: Signals, mean: Array, scale: Array) -> Record:
    """A record with no samples, in a model's scaling: that of its outputs, then its inputs."""
    ny = len(signals.outputs)
    u, y = np.empty((0, len(signals.inputs))), np.empty((0, ny))
    scaling = Scaling(mean[ny:], scale[ny:], mean[:ny], scale[:ny])
    return Record(u, y, y, np.zeros(1, np.int64), scaling, signals)


def checked_point(value: Any, name: str, count: int) -> Array:
    """The user's value of each channel at an operating point."""
    point = np.ravel(value)
    if point.shape != (count,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        raise DataError(
            f"{name} is {value!r}. Give one finite number for each of {count} channels."
        )
    return point.astype(float)
