"""Names for the array types that signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]
Inexact = NDArray[np.inexact[Any]]
"""Real or complex, as the roots and eigenvalues that NumPy gives."""
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
