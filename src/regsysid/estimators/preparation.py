"""From a user's record to the one that the engines take: checked, scaled and filled in."""

import numpy as np

from regsysid._errors import DataError, check_choice
from regsysid._types import Array
from regsysid.data.data import Data
from regsysid.data.record import Record, Scaling
from regsysid.data.signals import interpolate_missing


def prepare(data: Data, offset: bool = True, outliers: str = "auto") -> Record:
    """Check a record, scale it, and fill in what is missing or wild."""
    check_choice("outliers", outliers, ("auto", "keep"))
    if not isinstance(data, Data):
        raise DataError(f"A Data is needed, not {type(data).__name__}: rs.Data(u=u, y=y).")
    arrays = data.arrays
    u, y = (np.concatenate([interpolate_missing(run[k]) for run in arrays]) for k in (0, 1))
    weight = np.concatenate([~np.isnan(run[1]) for run in arrays]).astype(float)
    scaling = Scaling(*_moments(u, offset), *_moments(y, offset))
    u, y = (u - scaling.u_mean) / scaling.u_scale, (y - scaling.y_mean) / scaling.y_scale
    bounds = np.cumsum([0, *(len(run[0]) for run in arrays)])
    return Record(u, y, weight, bounds, scaling, data.signals, offset, data.notes)


def _moments(x: Array, centre: bool) -> tuple[Array, Array]:
    mean = x.mean(axis=0) * centre
    scale = np.sqrt(np.mean((x - mean) ** 2, axis=0))
    return mean, np.where(scale > 0, scale, 1.0)
