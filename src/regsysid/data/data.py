"""A measured record: inputs and outputs on an even time grid, in one or more experiments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._errors import DataError
from regsysid._limits import MAX_LOADED_BYTES, check_limit
from regsysid._text import escaped, printable
from regsysid._types import Array
from regsysid.data.runs import Run, as_runs, split_experiments
from regsysid.data.signals import Signals, as_interval, counted, squeeze

if TYPE_CHECKING:
    from regsysid._charts import Chart

Names = str | Sequence[str] | None


class Data:
    """Inputs and outputs, sampled together at a fixed interval. It can't be changed once made.

    Args:
        u: The inputs, (samples,) or (samples, channels). A list of arrays is several experiments.
            Dask arrays stay unloaded. Without ``y``, it may be a dataframe, from which ``inputs``
            and ``outputs`` choose columns as in ``read``.
        y: The outputs, likewise. NaN marks a missing sample, in either.
        dt: The time between samples, in seconds. Without it, time is counted in samples.
        inputs: The names of the inputs; by default those of pandas columns, or u1, u2, ….
        outputs: The names of the outputs.
        input_units: The units of the inputs.
        output_units: The units of the outputs.
        time: A dataframe's time column, if it isn't found.
    """

    __slots__ = ("_notes", "_runs", "_signals")
    _runs: tuple[Run, ...]
    _signals: Signals
    _notes: tuple[str, ...]

    def __init__(
        self,
        u: Any,
        y: Any = None,
        dt: float | None = None,
        inputs: Names = None,
        outputs: Names = None,
        input_units: Names = None,
        output_units: Names = None,
        *,
        time: str | None = None,
    ) -> None:
        us, ys = split_experiments(u), split_experiments(y)
        if y is None and outputs is not None and us and hasattr(us[0], "columns"):
            from regsysid.data.reading import read

            table = read(us, inputs, outputs, time=time, dt=dt)
            self._runs, self._notes = table._runs, table._notes
            self._signals = replace(
                table.signals,
                input_units=_labels(input_units, "input_units", table.signals.input_units),
                output_units=_labels(output_units, "output_units", table.signals.output_units),
            )
            return
        if time is not None:
            raise DataError(
                "time= names a dataframe's column. For arrays with time stamps, use "
                "read({'t': t, 'u': u, 'y': y}, 'u', 'y', time='t')."
            )
        if y is None or u is None:
            us, ys = us or [None] * len(ys), ys or [None] * len(us)
        if len(us) != len(ys) or not us:
            raise DataError(
                f"u holds {counted(len(us), 'experiment')} and y holds {len(ys)}. A list of arrays "
                "is several experiments; pass one array, (samples, channels), for a single one."
            )
        self._runs, self._notes = as_runs(zip(us, ys, strict=True)), ()
        nu, ny = self._runs[0].u.shape[1], self._runs[0].y.shape[1]
        self._signals = Signals(
            _labels(inputs, "inputs", _own_names(us[0], "u", nu)),
            _labels(outputs, "outputs", _own_names(ys[0], "y", ny)),
            _labels(input_units, "input_units", ("",) * nu),
            _labels(output_units, "output_units", ("",) * ny),
            1.0 if dt is None else as_interval(dt),
            "samples" if dt is None else "s",
        )

    @classmethod
    def _of(cls, runs: Iterable[Run], signals: Signals, notes: Iterable[str]) -> "Data":
        """A record from parts that are already checked."""
        data = object.__new__(cls)
        data._runs, data._signals, data._notes = tuple(runs), signals, tuple(notes)
        return data

    @property
    def u(self) -> Any:
        """The inputs: 1-D for one channel, and a list for several experiments."""
        return _one_or_list([squeeze(u) for u, _ in self.arrays])

    @property
    def y(self) -> Any:
        """The outputs: 1-D for one channel, and a list for several experiments."""
        return _one_or_list([squeeze(y) for _, y in self.arrays])

    @property
    def time(self) -> Any:
        """The time of each sample, and a list for several experiments. A window keeps its times."""
        return _one_or_list([run.start + self.dt * np.arange(len(run)) for run in self._runs])

    @property
    def dt(self) -> float:
        """The time between samples, in seconds; 1 when it isn't known."""
        return self._signals.dt

    @property
    def signals(self) -> Signals:
        """The names and units of the channels, and the sampling."""
        return self._signals

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs."""
        return self._signals.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs."""
        return self._signals.outputs

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the file or table to make this record, in sentences."""
        return self._notes

    @property
    def arrays(self) -> tuple[tuple[Array, Array], ...]:
        """(u, y) of each experiment: read-only, C-contiguous and always (samples, channels)."""
        if self.lazy:
            size = 8 * len(self) * (len(self.inputs) + len(self.outputs))
            remedy = "Use fir or arx, which work in chunks, or take a window, data[a:b]."
            check_limit("The record's size in bytes", size, MAX_LOADED_BYTES, remedy, DataError)
        return tuple(run.load() for run in self._runs)

    @property
    def lazy(self) -> bool:
        """Whether the samples are in Dask arrays or a large file, and are read each time."""
        return any(run.lazy for run in self._runs)

    def chunks(self) -> Iterator[tuple[int, Array, Array]]:
        """(experiment's index, u, y) for one stretch of samples after another, without overlap."""
        for index, run in enumerate(self._runs):
            for u, y in run.chunks():
                yield index, u, y

    @property
    def experiments(self) -> tuple["Data", ...]:
        """Each experiment as a record of its own."""
        return tuple(self._with([run]) for run in self._runs)

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __getitem__(self, window: slice) -> "Data":
        """Samples a to b, counted through the experiments one after another."""
        if not isinstance(window, slice) or window.step not in (None, 1):
            raise DataError("Take a window as data[a:b], and every k-th sample by decimate(k).")
        try:
            first, last, _ = window.indices(len(self))
        except TypeError:
            raise DataError("data[a:b] counts samples. For times, use between(a, b).") from None
        offsets = np.cumsum([0, *map(len, self._runs[:-1])])
        return self._cut((first - offset, last - offset) for offset in offsets)

    def between(self, start: float | None = None, stop: float | None = None) -> "Data":
        """The samples whose time, as in ``data.time``, is from ``start`` to ``stop`` inclusive."""
        for time in (start, stop):
            if time is not None and (not isinstance(time, Real) or np.isnan(float(time))):
                raise DataError(f"The time {time!r} is no number. Give seconds, as in data.time.")
        times = np.array([-np.inf if start is None else start, np.inf if stop is None else stop])
        places = [(times - run.start) / self.dt for run in self._runs]
        return self._cut((np.ceil(a - 1e-6), np.floor(b + 1e-6) + 1) for a, b in places)

    def split(self, fraction: float = 0.7) -> tuple["Data", "Data"]:
        """The first ``fraction`` of the samples, and the rest.

        A cut that would leave a sliver of an experiment moves to that experiment's edge.
        """
        if not isinstance(fraction, Real) or not 0 < fraction < 1:
            raise DataError(f"The share to split at is {fraction!r}. Give one between 0 and 1.")
        cut = round(fraction * len(self))
        edges = np.cumsum([0, *map(len, self._runs)])
        if len(edges) > 2:
            nearest = edges[1:-1][np.argmin(abs(edges[1:-1] - cut))]
            length = np.diff(edges)[max(np.searchsorted(edges, cut) - 1, 0)]
            cut = int(nearest) if abs(nearest - cut) <= 0.2 * length else cut
        return self[:cut], self[cut:]

    def decimate(self, factor: int) -> "Data":
        """Every ``factor``-th sample, after one low-pass filter on inputs and outputs alike."""
        if not isinstance(factor, Integral) or factor < 1:
            raise DataError(f"The factor to decimate by is {factor!r}. Give a whole number from 1.")
        if factor == 1:
            return self
        from regsysid.data.decimation import decimate

        dt = self.dt * int(factor)
        runs = [
            Run(decimate(u, int(factor)), decimate(y, int(factor)), run.start)
            for run, (u, y) in zip(self._runs, self.arrays, strict=True)
        ]
        note = f"Filtered and decimated by {factor}, to dt = {dt:.6g} {self._signals.time_unit}."
        return self._of(runs, replace(self._signals, dt=dt), (*self._notes, note))

    def with_arrays(self, arrays: Iterable[tuple[Array, Array]]) -> "Data":
        """A record with the same names, dt and notes, from one (u, y) an experiment."""
        runs = as_runs(arrays, len(self.inputs), len(self.outputs))
        if len(runs) == len(self._runs):
            runs = tuple(replace(a, start=b.start) for a, b in zip(runs, self._runs, strict=True))
        return self._with(runs)

    def chart(self) -> "Chart":
        """What ``plot`` draws."""
        from regsysid.data.plots import record_chart

        return record_chart(self)

    def plot(self, axes: Any = None) -> Any:
        """Draw each signal against time, and return the Matplotlib figure."""
        return self.chart().plot(axes)

    def _with(self, runs: Iterable[Run]) -> "Data":
        return self._of(runs, self._signals, self._notes)

    def _cut(self, windows: Iterable[tuple[float, float]]) -> "Data":
        runs = []
        for run, window in zip(self._runs, windows, strict=True):
            a, b = (int(np.clip(edge, 0, len(run))) for edge in window)
            if a < b:
                runs.append(Run(run.u[a:b], run.y[a:b], run.start + a * self.dt))
        if not runs:
            start = min(run.start for run in self._runs)
            stop = max(run.start + (len(run) - 1) * self.dt for run in self._runs)
            raise DataError(
                f"The window holds no samples. The record has {len(self):,}, "
                f"from {start:.10g} to {stop:.10g} {self._signals.time_unit}."
            )
        return self._with(runs)

    def _summary(self) -> list[tuple[str, str]]:
        signals = self._signals
        size = counted(len(self), "sample")
        if len(self._runs) > 1:
            size += f" in {len(self._runs)} experiments"
        if signals.time_unit == "s" or self.dt != 1:
            size += f", dt = {self.dt:.6g} {signals.time_unit}"
        return [
            ("Data", size),
            ("Inputs", _listed(signals.inputs, signals.input_units)),
            ("Outputs", _listed(signals.outputs, signals.output_units)),
            *(("Note", note) for note in self._notes),
        ]

    def __repr__(self) -> str:
        text = [f"{label + ':':9}{value}" for label, value in self._summary()]
        return "\n".join(map(printable, text))

    def _repr_html_(self) -> str:
        row = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
        return f"<table>{''.join(row.format(k, escaped(v)) for k, v in self._summary())}</table>"


def _own_names(x: Any, letter: str, channels: int) -> tuple[str, ...]:
    """The names that a dataframe's columns bring, or else u, or u1, u2, …."""
    names = tuple(getattr(x, "columns", [getattr(x, "name", None)]))
    if len(names) == channels and all(isinstance(name, str) and name for name in names):
        return names
    return (letter,) if channels == 1 else tuple(f"{letter}{k + 1}" for k in range(channels))


def _labels(given: Names, what: str, default: tuple[str, ...]) -> tuple[str, ...]:
    if given is None:
        return default
    labels = (given,) if isinstance(given, str) else tuple(map(str, given))
    if len(labels) != len(default):
        raise DataError(
            f"{what} lists {len(labels)}, for {counted(len(default), 'channel')}. Give one each."
        )
    return labels


def _one_or_list(items: list[Array]) -> Any:
    return items[0] if len(items) == 1 else items


def _listed(names: Sequence[str], units: Sequence[str]) -> str:
    labels = [f"{name} [{unit}]" if unit else name for name, unit in zip(names, units, strict=True)]
    return ", ".join(labels) or "none"
