"""What every candidate needs to know of a record: its time scale, its delays, and any feedback."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from regsysid._errors import EstimationError
from regsysid.data.record import Record
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.search.delay import find_delays, is_doubtful
from regsysid.search.feedback import has_feedback, hides_feedback
from regsysid.search.ladder import bic, climb
from regsysid.selection.linear.integrators import diverges

_ROWS = 1000
"""A slow record is averaged down to about so many rows for the modal average."""
_SEARCHED = 20_000
"""Orders and weights are chosen on at most so many of those rows."""
_SMOOTH = 0.05
_MARGIN = {False: 30.0, True: 4.0}
"""The gain in BIC that shows a plant to be unstable, without and with feedback."""


class Survey:
    """A first look at a record whose scaling is none.

    Attributes:
        record: The part of it on which candidates are compared.
        is_part: Whether that is less than all of it.
        stride: How many samples can be averaged into one at little loss.
        feedback: Whether the inputs follow the outputs.
        delays: The first lag of each channel, (outputs, inputs).
    """

    def __init__(self, whole: Record) -> None:
        self.stride = _stride(whole)
        self.record = whole.liveliest(_SEARCHED * self.stride)
        self.is_part = self.record is not whole
        self.feedback, self.delays = has_feedback(self.record), find_delays(self.record)
        self._fits: dict[str, list[PolynomialFit]] = {}
        # Among many channels, these closer looks would find something by chance.
        if self.delays.size == 1 and not self.feedback:
            with suppress(EstimationError):
                if is_doubtful(self.record, self.delays.item()):
                    self.delays = np.ones_like(self.delays)
                (fit,) = self.fits("BJ")
                if hides_feedback(self.record, fit.system, fit.noise):
                    self.feedback, self.delays, self._fits = True, np.maximum(self.delays, 1), {}

    def fits(self, structure: str) -> list[PolynomialFit]:
        """Each output's best model of a polynomial structure."""
        if structure not in self._fits:
            self._fits[structure] = climb(self.record, structure, self.delays, self.feedback)
        return self._fits[structure]

    @cached_property
    def is_unstable(self) -> bool:
        """Whether an unstable model predicts an output far better than the best stable one."""
        with suppress(EstimationError):
            return any(
                diverges(one.system.plant(), len(self.record))
                and bic(one) + _MARGIN[self.feedback] < bic(other)
                for one, other in zip(self.fits("ARMAX"), self.fits("BJ"), strict=True)
            )
        return False


def _stride(record: Record) -> int:
    """Double for as long as the outputs' steps from row to row are small, or mostly white noise."""
    stride, coarse = 1, record
    steps = np.diff(coarse.y, axis=0).var(axis=0)
    while len(coarse) > 1.5 * _ROWS and np.diff(coarse.bounds).min() >= 100:
        coarse = coarse.coarse(2)
        before, steps = steps, np.diff(coarse.y, axis=0).var(axis=0)
        noisy = (steps < 0.6 * before) & (steps < coarse.y.var(axis=0))
        if not ((steps < _SMOOTH) | noisy).all():
            break
        stride *= 2
    return stride
