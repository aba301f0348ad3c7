"""FIR and ARX models of a record, A(q) y = B(q) u + constant + e, in its scaled units.

One pass over the record gives its ``sums``. Each output's ``equation`` takes its columns of them,
and is solved by ``least_squares`` or is ``regularized``. The ``fitter`` joins these steps.
"""

from regsysid.regression.arx.fit import ArxFit
from regsysid.regression.arx.fitter import Fitter, fit_arx

__all__ = ["ArxFit", "Fitter", "fit_arx"]
