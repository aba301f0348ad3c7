"""The compiled filter on errors and their Jacobian."""

from numba import njit

from regsysid._types import Array

compiled = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")

FLOOR = 1e-100
"""Added in every recursion: a response that died away would go on in slow, subnormal numbers."""


@compiled
def filter_rows(numerator: Array, denominator: Array, block: Array, state: Array) -> None:
    """Filter each row in place, and carry on its state, which is as long as the polynomials."""
    for i in range(len(block)):
        row, memory = block[i], state[i]
        for t in range(len(row)):
            given = row[t] + FLOOR
            out = row[t] = memory[0] + numerator[0] * given
            for k in range(1, len(numerator)):
                memory[k - 1] = memory[k] + numerator[k] * given - denominator[k] * out
