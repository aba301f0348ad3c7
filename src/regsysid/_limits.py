"""The sizes past which a request is refused, before any memory is taken."""

from regsysid._errors import EstimationError, RegsysidError

MAX_CHANNELS = 100
"""Inputs, and outputs, of one record."""
MAX_LAGS = 5_000
"""Lags of one signal in a regression, and samples of delay."""
MAX_COEFFICIENTS = 10_000
"""Coefficients that are estimated together."""
MAX_ORDER = 200
"""States, or the degree of a polynomial, in a prediction-error model."""
MAX_STATES = 60
"""States of a state-space model whose matrices are all estimated."""
MAX_FREQUENCIES = 100_000
"""Frequencies of a spectral estimate."""
MAX_EXACT_KERNEL = 5_000
"""Points of a kernel model that is solved exactly."""
MAX_KERNEL_REGRESSORS = 200
"""Lagged outputs and inputs of a kernel model."""
MAX_S3I_POINTS = 50_000
"""Points of S³I: the measured regressors, their copies and the unlabelled ones."""
MAX_S3I_TUNED = 2_500
"""Those that S³I is tuned on, which for the full graph are all."""
MAX_BLOCK_ORDER = 20
"""States of a model with hidden signals."""
MAX_BLOCK_CHANNELS = 16
"""Inputs and outputs, together, of a model with hidden signals."""
MAX_FILE_BYTES = 2 * 2**30
"""A text file, workbook or MATLAB file, which is read into memory whole."""
MAX_LOADED_BYTES = 4 * 2**30
"""The samples, as floats, that are loaded from Parquet, MATLAB variables or Dask arrays."""
MAX_COLUMNS = 20_000
"""Columns of a file."""
MAX_RUNS = 100_000
"""Monte Carlo runs of a study."""
MAX_RESPONSE = 10_000_000
"""Points of an impulse, step or frequency response."""


def check_limit(
    what: str, value: int, limit: int, remedy: str, error: type[RegsysidError] = EstimationError
) -> None:
    """Refuse a size past its limit. ``what`` reads like "The number of lags"."""
    if value > limit:
        raise error(f"{what} is {value:,}, and the limit is {limit:,}. {remedy}")
