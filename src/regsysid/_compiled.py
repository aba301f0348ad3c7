"""How recursions are compiled."""

from typing import Any

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
"""Cached, with sums kept in their order, and with NumPy's infinities in place of exceptions."""

summing = njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
"""The same, with sums in any order, so that they vectorize."""

FLOOR = 1e-100
"""Added in a recursion: a response that died away would go on in slow, subnormal numbers."""

ZERO: Any = np.int64(0)
"""A literal 0 would have each function that takes it compiled once more."""
