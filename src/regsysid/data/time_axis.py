"""Putting stamped rows on an even grid, and saying what that took.

Rows are put in order and split where the clock restarts or a long gap falls. Stamps that are even
but for jitter and lost samples keep their values. Others are resampled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regsysid._blocks import blocks
from regsysid._types import Array, Ints
from regsysid.data.signals import counted

LONG_GAP = 20
"""The steps past which a gap starts a new experiment, rather than being missing samples."""
REACH = 3.5
"""The longest interval, in steps, that resampling draws a line across."""
BATCH = 40
"""The most rows that are taken for one delivery of a buffer, rather than for an experiment."""
SLIVER = 5
"""The rows below which a stretch between long gaps is left out."""


@dataclass(frozen=True)
class Stretch:
    """Rows of one experiment: their times, and (rows, channels) values with the inputs first."""

    time: Array
    values: Array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | np.ndarray) -> "Stretch":
        return Stretch(self.time[rows], self.values[rows])

    def split(self, starts: Ints) -> list["Stretch"]:
        """The stretches that begin at row 0 and at each of these rows."""
        return [self[a:b] for a, b in pairwise([0, *starts, len(self)])]


def regularize(rows: Stretch, inputs: int, notes: list[str]) -> tuple[list[Stretch], float]:
    """Evenly sampled experiments and their interval, from rows with at least two distinct stamps.

    The first ``inputs`` channels are inputs. What was done is added to ``notes``.
    """
    rows = _stamped(rows, notes)
    if (dt := even_step(rows.time, 1e-3)) is not None:
        return [rows], dt
    parts = [_without_repeats(_batched(part), notes) for part in _in_order(rows, notes)]
    step = float(np.median(np.concatenate([np.diff(part.time) for part in parts])))
    parts = _split_at_gaps(parts, step, notes)
    places = [_places(part.time, step) for part in parts]
    if all(each is not None for each in places):
        return _snapped(parts, [each for each in places if each is not None], notes)
    steps = np.concatenate([np.diff(part.time) for part in parts])
    dt = float(f"{np.mean(steps[steps < 2 * REACH * step]):.3g}")
    notes.append(
        f"The stamps are uneven, with steps from {steps.min():.3g} to {steps.max():.3g} s. "
        f"Resampled to {dt:g} s, with inputs held and outputs interpolated between stamps."
    )
    return [_resampled(part, dt, inputs, notes) for part in parts], dt


def even_step(time: Array, tolerance: float) -> float | None:
    """The step of rising stamps that are all within ``tolerance`` steps of an even grid."""
    dt, scatter = _line(None, time)
    return rounded(dt, scatter / len(time)) if dt > 0 and scatter <= 2 * tolerance * dt else None


def rounded(dt: float, doubt: float) -> float:
    """The shortest decimal that is as close to an estimated step as the stamps can tell."""
    doubt = max(2 * doubt, 1e-12 * dt)
    return next(x for digits in range(1, 18) if abs((x := float(f"{dt:.{digits}g}")) - dt) <= doubt)


def _line(places: Ints | None, time: Array) -> tuple[float, float]:
    """The slope of time against place (by default the row), and the stamps' range about it."""
    middle = (len(time) - 1) / 2 if places is None else places.mean()

    def pieces() -> Iterator[tuple[Array, Array]]:
        for rows in blocks(len(time), 4):
            at = np.arange(rows.start, rows.stop, dtype=float) if places is None else places[rows]
            yield at - middle, time[rows] - time[0]

    rise, run = np.sum([(at @ elapsed, at @ at) for at, elapsed in pieces()], axis=0)
    slope = float(rise / max(run, 1e-300))
    misses = (elapsed - slope * at for at, elapsed in pieces())
    return slope, float(np.ptp([(miss.min(), miss.max()) for miss in misses]))


def _stamped(rows: Stretch, notes: list[str]) -> Stretch:
    """Give a row without a stamp the time between its neighbours if they leave room, or drop it."""
    lost = np.isnan(rows.time)
    if not lost.any():
        return rows
    known = np.flatnonzero(~lost)
    rates = np.diff(rows.time[known]) / np.diff(known)
    usual, holes = np.median(rates), np.flatnonzero(lost)
    before = np.clip(np.searchsorted(known, holes) - 1, 0, len(rates) - 1)
    fits = abs(rates[before] - usual) <= 0.25 * abs(usual)
    # Above the first stamp and below the last stand totals more often than samples.
    fits &= (known[0] < holes) & (holes < known[-1])
    time = rows.time.copy()
    time[holes[fits]] = (time[known[before]] + rates[before] * (holes - known[before]))[fits]
    if fits.any():
        notes.append(f"Timed {counted(fits.sum(), 'row')} without a stamp by the rows around.")
    if not fits.all():
        notes.append(f"Left out {counted((~fits).sum(), 'row')} without a time stamp.")
    return Stretch(time, rows.values)[~np.isnan(time)]


def _in_order(rows: Stretch, notes: list[str]) -> list[Stretch]:
    """Sort the rows, but part them where the clock went back and ran over the same times again."""
    steps = np.diff(rows.time)
    if not (steps < 0).any():
        return [rows]
    if np.sum(steps < 0) > 10 * np.sum(steps > 0):
        notes.append("The newest row came first, so the rows were reversed.")
        return _in_order(rows[::-1], notes)
    usual = np.median(steps[steps > 0])
    shuffled = np.mean(steps < 0) > 0.25
    jumps = np.flatnonzero(steps < -2.5 * usual) + 1
    parts = [rows]
    if len(jumps) and not shuffled:
        ordered = _sorted(rows)
        close = np.diff(ordered.time) < 0.5 * usual
        clashes = np.sum(close & _differ(ordered.values)) - np.sum(steps == 0)
        if clashes > 2 * len(jumps):
            parts = rows.split(jumps)
            notes.append(
                f"The clock goes back {counted(len(jumps), 'time')}, first from "
                f"{rows.time[jumps[0] - 1]:.10g} to {rows.time[jumps[0]]:.10g} s. "
                "A new experiment starts there."
            )
    if late := sum(int(np.sum(np.diff(part.time) < 0)) for part in parts):
        notes.append(f"Sorted the rows by time: {counted(late, 'stamp')} out of order.")
    return [_sorted(part) for part in parts]


def _sorted(rows: Stretch) -> Stretch:
    return rows[np.argsort(rows.time, kind="stable")]


def _differ(values: Array) -> np.ndarray:
    """Whether each row contradicts the one before. A missing value contradicts nothing."""
    return np.sum(abs(np.diff(values, axis=0)) > 0, axis=1) > 0


def _batched(rows: Stretch) -> Stretch:
    """Give one stamp to each batch, if rows were stamped as a buffer delivered them in bursts."""
    steps = np.diff(rows.time)
    pauses = steps > steps.sum() / max(len(steps), 1)
    many = pauses.sum() >= max(10, len(steps) / BATCH) and pauses.mean() <= 0.55
    if not many or steps[~pauses].sum() > 0.2 * steps.sum():
        return rows
    if np.mean(abs(steps[pauses] / np.median(steps[pauses]) - 1) < 0.5) < 0.9:
        return rows
    firsts = np.r_[True, pauses]
    return Stretch(rows.time[firsts][np.cumsum(firsts) - 1], rows.values)


def _without_repeats(rows: Stretch, notes: list[str]) -> Stretch:
    """Merge rows with one stamp, or spread them out if the clock is coarser than the sampling."""
    same = np.diff(rows.time) == 0
    if not same.any():
        return rows
    starts = np.flatnonzero(np.r_[True, ~same])
    coarse = np.mean(same) > 0.2 and np.sum(same & _differ(rows.values)) > 0.05 * np.sum(same)
    if not coarse or len(starts) < 3:
        notes.append(f"Merged {counted(same.sum(), 'row')} with a repeated stamp, by the mean.")
        return Stretch(rows.time[starts], _means(rows.values, starts))
    ticks, counts = rows.time[starts], np.diff(starts, append=len(rows))
    tick = np.median(np.diff(ticks))
    notes.append(f"The rows are stamped in batches, every {tick:.3g} s. Spread them out evenly.")
    step = tick / np.mean(counts[1:-1])
    # The first tick was joined late. After a gap, the rows keep the pace of the others.
    firsts = np.r_[ticks[0] + max(tick - counts[0] * step, 0), ticks[1:]]
    paces = np.minimum(step, np.diff(firsts, append=np.inf) / counts)
    within = np.arange(len(rows)) - np.repeat(starts, counts)
    time = np.repeat(firsts, counts) + within * np.repeat(paces, counts)
    spans = np.split(time, starts[1:][np.diff(ticks) > 2.5 * tick])
    return Stretch(np.concatenate([_straightened(span, step) for span in spans]), rows.values)


def _straightened(time: Array, step: float) -> Array:
    """Even stamps in place of these, if none has to move by more than two steps."""
    line = np.linspace(time[0], time[-1], len(time))
    return line if abs(line - time).max() <= 2 * step else time


def _means(values: Array, starts: np.ndarray) -> Array:
    known = ~np.isnan(values)
    counts = np.add.reduceat(known.astype(float), starts)
    return np.add.reduceat(np.where(known, values, 0), starts) / np.where(counts, counts, np.nan)


def _split_at_gaps(parts: list[Stretch], step: float, notes: list[str]) -> list[Stretch]:
    gaps = [np.flatnonzero(np.diff(part.time) > (LONG_GAP + 1.5) * step) + 1 for part in parts]
    pieces = [piece for part, at in zip(parts, gaps, strict=True) for piece in part.split(at)]
    if len(pieces) > len(parts):
        part, at = next((part, at[0]) for part, at in zip(parts, gaps, strict=True) if len(at))
        notes.append(
            f"Found {counted(len(pieces) - len(parts), 'long gap')}, the first from "
            f"{part.time[at - 1]:.10g} to {part.time[at]:.10g} s. "
            "A new experiment starts after each."
        )
    least = min(SLIVER, max(map(len, pieces)))
    if stray := sum(len(piece) for piece in pieces if len(piece) < least):
        notes.append(f"Left out {counted(stray, 'row')} far in time from all others.")
    return [piece for piece in pieces if len(piece) >= least]


def _places(time: Array, step: float) -> Ints | None:
    """Each stamp's place on an even grid, or None if the stamps follow no such grid."""
    dt = even_step(time, 0.45)
    steps = np.diff(time)
    if dt is not None and steps.max() < 1.9 * dt + 1e-9 * dt and abs(dt / step - 1) < 0.4:
        return np.arange(len(time))
    single = abs(steps / step - 1) < 0.5
    if not single.any():
        return None
    step = float(np.mean(steps[single]))
    places = _places_by_phase(time, step)
    return _places_by_step(steps / step) if places is None else places


def _places_by_phase(time: Array, step: float) -> Ints | None:
    """Places for a steady clock whose stamps scatter about it, up to 0.4 of a step."""
    elapsed = (time - time[0]) / step
    drift = np.convolve(np.exp(2j * np.pi * elapsed), np.ones(min(25, len(time))), "same")
    places = np.rint(elapsed - np.unwrap(np.angle(drift)) / (2 * np.pi)).astype(np.int64)
    dt, scatter = _line(places, time)
    return places - places[0] if scatter < 0.8 * dt and (np.diff(places) > 0).all() else None


def _places_by_step(steps: Array) -> Ints | None:
    """Places for a loop that waits a step after each sample, so that its errors add up."""
    counts = np.rint(steps).astype(np.int64)
    late = np.flatnonzero((counts[1:] == 0) & (counts[:-1] > 1))  # One stamp was taken late.
    counts[late] -= 1
    counts[late + 1] = 1
    spans = np.array_split(steps[counts == 1], max(min(8, len(steps) // 25), 1))
    steady = all(len(span) and abs(span.mean() - 1) < 0.03 for span in spans)
    if not steady or np.mean(abs(steps - counts) > 0.25) > 0.05:
        return None
    return np.r_[0, np.cumsum(counts)]


def _snapped(
    parts: list[Stretch], places: list[Ints], notes: list[str]
) -> tuple[list[Stretch], float]:
    """Each row at its place, with NaN where no row is."""
    slopes, scatters = np.transpose([_line(k, p.time) for p, k in zip(parts, places, strict=True)])
    spans = np.array([k[-1] for k in places])
    dt = rounded(float(np.average(slopes, weights=spans)), scatters.sum() / spans.sum())
    counts = np.concatenate([np.diff(k) for k in places])
    jitter = abs(np.concatenate([np.diff(part.time) for part in parts]) - counts * dt).max() / dt
    if jitter > 0.1:
        notes.append(f"Took the stamps as even. Their steps vary by up to {jitter:.0%} of dt.")
    if merged := np.sum(counts == 0):
        notes.append(
            f"Merged {counted(int(merged), 'row')} with a nearly repeated stamp, by the mean."
        )
    if (counts > 1).any():
        notes.append(
            f"Marked {counted(np.sum(counts[counts > 1] - 1), 'sample')} as missing, "
            f"in {counted(int(np.sum(counts > 1)), 'gap')} in the time stamps."
        )
    grids = []
    for part, place in zip(parts, places, strict=True):
        starts = np.flatnonzero(np.diff(place, prepend=-1))
        values = np.full((place[-1] + 1, part.values.shape[1]), np.nan)
        values[place[starts]] = _means(part.values, starts) if merged else part.values
        grids.append(Stretch(part.time[0] + dt * np.arange(len(values)), values))
    return grids, dt


def _resampled(rows: Stretch, dt: float, inputs: int, notes: list[str]) -> Stretch:
    """Outputs along straight lines, and inputs as the mean of their held value over each step."""
    elapsed = rows.time - rows.time[0]
    grid = dt * np.arange(int(elapsed[-1] / dt + 1e-9) + 1, dtype=np.float64)
    values = np.full((len(grid), rows.values.shape[1]), np.nan)
    for k, channel in enumerate(rows.values.T):
        time, known = elapsed[~np.isnan(channel)], channel[~np.isnan(channel)]
        if len(time) < 2:
            continue
        line = _held_means(grid, dt, time, known) if k < inputs else np.interp(grid, time, known)
        after = np.clip(np.searchsorted(time, grid), 1, len(time) - 1)
        before, ahead = grid - time[after - 1], time[after] - grid
        spanned = (before + ahead <= REACH * dt) & (before >= 0) & (ahead >= 0)
        reached = spanned | (np.minimum(abs(before), abs(ahead)) <= dt / 2)
        values[reached, k] = line[reached]
    if lost := int(np.isnan(values).all(axis=1).sum()):
        notes.append(f"Marked {counted(lost, 'sample')} as missing, in gaps in the time stamps.")
    return Stretch(rows.time[0] + grid, values)


def _held_means(grid: Array, dt: float, time: Array, known: Array) -> Array:
    edges, knots = np.append(grid, grid[-1] + dt), np.append(time, grid[-1] + 2 * dt)
    area = np.r_[0, np.cumsum((known - known[0]) * np.diff(knots))]
    means = known[0] + np.diff(np.interp(edges, knots, area)) / dt
    # Where the input didn't move, it keeps its value to the last bit.
    held = np.clip(np.searchsorted(time, edges, side="right") - 1, 0, None)
    moves = np.cumsum(np.diff(known, prepend=known[0]) != 0)[held]
    return np.where(np.diff(moves) == 0, known[held[:-1]], means)
