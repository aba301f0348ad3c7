"""The dead time from each input to each output."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv

from regsysid._compiled import summing
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.regression.arx import fit_arx
from regsysid.regression.lagged import Lags, lag_sums
from regsysid.search.feedback import without_direct_term

_ROWS = 30_000
_SHORTER = 0.2
"""The prior's preference for each sample less of delay, on the scale of 2·ln(odds)."""
_UNUSUAL = np.array([4.5, 0.0, 2.0, 3.5, 4.5])
"""What it adds for delays of 0, 1, 2, 3 and more samples, as one sample is usual."""


def find_delays(record: Record) -> Ints:
    """The first lag at which each input acts on each output, (outputs, inputs).

    A short ARX window slides along each input's lags to where it explains most. From its end,
    earlier lags are then added for as long as the evidence favours them. Where the data can't tell,
    the shorter delay is taken, as that costs a model less.

    An effect at lag zero doesn't count where it is taken for a controller's.
    """
    record = record.liveliest(_ROWS)
    inputs, outputs = record.u.shape[1], record.y.shape[1]
    length = int(np.diff(record.bounds).max())
    width = int(np.clip(len(record) // (12 * (inputs + 1)), 1, 5))
    reach = max(min(length // 2, 100 + length // 10, 400, 2000 // inputs), 2) + width
    lags = [Lags(i, 0, width + 1) for i in range(outputs)]
    lags += [Lags(outputs + j, 0, reach) for j in range(inputs)]
    sums = np.zeros((outputs * (width + 1) + inputs * reach + 1,) * 2)
    for rows in record.experiments:
        held = np.pad(np.hstack([record.y[rows], record.u[rows]]), ((reach, 0), (0, 0)), "edge")
        sums += lag_sums(held.T, lags, reach + width, len(held))
    places = outputs * (width + 1) + np.arange(inputs * reach).reshape(inputs, reach)
    scans = [_Scan(sums, i * (width + 1), width, places) for i in range(outputs)]
    delays = np.array([scan.delays([0] * inputs) for scan in scans])
    if not delays.all():
        least = without_direct_term(record, delays.min(axis=0) == 0).astype(int).tolist()
        if any(least):
            delays = np.array([scan.delays(least) for scan in scans])
    return delays


def is_doubtful(record: Record, delay: int) -> bool:
    """Whether one channel's short delay may be only a slow rise: too long a one costs far more."""
    if not 1 < delay <= 15:
        return False
    reach = min(len(record), 120) + delay
    found, usual = (fit_arx(record, 0, reach - nk, nk, "TC").evidence for nk in (delay, 1))
    return usual < found + 8


class _Scan:
    """One output's regression on its own past and on windows of the inputs' lags."""

    def __init__(self, sums: Array, target: int, width: int, places: Ints) -> None:
        self.sums, self.target, self.width, self.places = sums, target, width, places
        self.always = np.r_[target + 1 : target + width + 1, len(sums) - 1]
        self.rows = max(sums[-1, -1], 1)
        self.floor = 1e-10 * self.rows

    def delays(self, lowest: list[int]) -> list[int]:
        """Each input's window is placed in turn, given the others', for up to three rounds."""
        windows = [np.empty(0, np.int64)] * len(self.places)
        delays = [1] * len(windows)
        for _ in range(min(len(windows), 3)):
            before = np.concatenate(windows)
            for j, least in enumerate(lowest):
                others = np.concatenate([self.always, *windows[:j], *windows[j + 1 :]])
                first, last = self._window(self.places[j, least:], others)
                windows[j] = self.places[j, least + first : least + last]
                delays[j] = least + first if last else 1
            if np.array_equal(before, np.concatenate(windows)):
                break
        return delays

    def _window(self, lags: Ints, others: Ints) -> tuple[int, int]:
        """The span of lags that matters, given the other regressors; empty if none does."""
        rows, at = self.sums[others], slice(lags[0], lags[-1] + 1)
        known = np.linalg.cholesky(rows[:, others] + self.floor * np.eye(len(others)))
        # The others explain shared·sharedᵀ of the sums among the lags and the target.
        shared = dtrsm(1.0, known.T, np.column_stack([rows[:, at], rows[:, self.target]]).T, side=1)
        raw, shared, own = self.sums[at, at], np.ascontiguousarray(shared[:-1]), shared[-1]
        moment = self.sums[self.target, at] - shared @ own
        energy = self.sums[self.target, self.target] - own @ own

        gains = _gains(raw, shared, moment, self.width, self.floor)
        losses = np.maximum(energy - gains, self.floor)
        scores = self.rows * np.log(losses) + 4 * np.log1p(np.arange(len(gains)))
        best = int(np.argmin(scores))
        if scores[best] + 2 * self.width + 2 > self.rows * np.log(max(energy, self.floor)):
            return 0, 0

        # In reverse order, each pivot of a Cholesky factor tests one lag given all the later ones.
        last = min(best + 2 * self.width, len(lags))
        noise = losses[best] / max(self.rows - len(others) - self.width, 1)
        gram = raw[:last, :last] - shared[:last] @ shared[:last].T
        power = gram.diagonal()[best : best + self.width].sum() + self.width * self.floor
        ridge = max(noise * power / gains[best], self.floor)
        root = np.linalg.cholesky(gram[::-1, ::-1] + ridge * np.eye(last))
        explained = dtrsv(root.T, moment[:last][::-1], trans=1) ** 2
        rest = np.maximum(energy - np.cumsum(explained), self.floor)
        costs = (self.rows * np.log(rest) + np.cumsum(np.log(root.diagonal() ** 2 / ridge)))[::-1]
        delays = np.arange(last) + self.places.shape[1] - len(lags)
        costs += _SHORTER * delays + _UNUSUAL.take(delays, mode="clip")
        return int(np.argmin(costs[: best + self.width])), last


@summing
def _gains(raw: Array, shared: Array, moment: Array, width: int, floor: float) -> Array:
    """mᵀ(G + floor·I)⁻¹m for each window of ``width`` lags, where G = raw − shared·sharedᵀ."""
    band, gains = np.zeros((len(raw), width)), np.zeros(len(raw) - width + 1)
    for k in range(len(raw)):
        for step in range(min(width, len(raw) - k)):
            total = raw[k, k + step] + floor * (step == 0)
            for other in range(shared.shape[1]):
                total -= shared[k, other] * shared[k + step, other]
            band[k, step] = total
    system = np.zeros((width, width + 1))
    for start in range(len(gains)):
        for i in range(width):
            system[i, width] = moment[start + i]
            for j in range(i, width):
                system[i, j] = band[start + i, j - i]
        for pivot in range(width):  # Gaussian elimination, on the upper triangle.
            gains[start] += system[pivot, width] ** 2 / system[pivot, pivot]
            for i in range(pivot + 1, width):
                for j in range(i, width + 1):
                    system[i, j] -= system[pivot, i] / system[pivot, pivot] * system[pivot, j]
    return gains
