"""What every model offers: simulation, prediction, forecasts and saving."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from regsysid._errors import DataError, FitWarning, check_choice, whole_number
from regsysid._threads import single_threaded
from regsysid._types import Array
from regsysid.data.data import Data
from regsysid.data.signals import Signals, as_input, counted, squeeze
from regsysid.models.fit_report import FitReport

if TYPE_CHECKING:
    from regsysid.models.description import Description


class Past(NamedTuple):
    """The samples just before a run, each (samples, channels). Only ``y`` may hold NaN."""

    u: Array
    y: Array


Start = str | Past
"""How the state is set: "steady", "zero", "estimate" (from the measured outputs), or a past."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A dynamic model. It takes and returns the user's units, and can't be changed.

    Attributes:
        signals: The names and units of its channels, and its sampling.
        u0: The inputs at the operating point, (inputs,).
        y0: The outputs there, (outputs,).
        noise_covariance: Of the one-step prediction errors, (outputs, outputs).
        report: How it was fitted.
    """

    signals: Signals
    u0: Array
    y0: Array
    noise_covariance: Array
    report: FitReport

    def __post_init__(self) -> None:
        _freeze(self)

    @abstractmethod
    def _forward(self, u: Array, y: Array | None, start: Start, steps: int | None) -> Array:
        """The outputs of one experiment, (samples, outputs), ``steps`` ahead or (None) in free run.

        ``u`` has no NaN, and ``y`` may. It is None only in a free run that isn't to "estimate".
        BLAS's threads are not limited here, as that takes as long as a short linear run.
        """

    @abstractmethod
    def _std(self, u: Array, start: Start, noise: bool) -> Array:
        """The standard deviation of a free run: the model's own, with the noise if asked."""

    @abstractmethod
    def describe(self) -> "Description":
        """The model in words and equations."""

    @property
    def dt(self) -> float:
        """The time between samples, in seconds; 1 when it isn't known."""
        return self.signals.dt

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs."""
        return self.signals.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs."""
        return self.signals.outputs

    @property
    def noise_variance(self) -> Any:
        """The variance of the one-step prediction errors: a number, or one for each output."""
        variances = self.noise_covariance.diagonal()
        return float(variances[0]) if len(variances) == 1 else variances

    def simulate(self, u: Any, start: str | Data = "steady", return_std: bool = False) -> Any:
        """Run the model free, on inputs alone.

        Args:
            u: The inputs, or a ``Data``. A list of arrays is several experiments.
            start: "steady" starts in the steady state for ``u[0]``, or at the operating point if
                the model has none. "zero" starts at rest about ``u0`` and ``y0``, as an exported
                model does. A ``Data`` holds the samples just before ``u``, which set the state.
            return_std: Also return the standard deviation due to the model's uncertainty.
        """
        return self._run(u, self._start(start, "steady", "zero"), return_std, noise=False)

    def forecast(self, past: Data, u: Any, return_std: bool = False) -> Any:
        """The outputs that follow ``past`` under the future inputs ``u``.

        Args:
            past: The latest samples.
            u: The inputs from the next sample on.
            return_std: Also return the standard deviation due to the model and to the noise.
        """
        return self._run(u, self._past(past), return_std, noise=True)

    def predict(self, data: Data, steps: int = 1, start: str | Data = "steady") -> Any:
        """Predict each output from the inputs, and the outputs up to ``steps`` samples back.

        Args:
            data: The record. Missing outputs are predicted too.
            steps: How far ahead to predict.
            start: As for ``simulate``, or "estimate" to fit the first state to the record.
        """
        return self._follow(data, start, whole_number("steps", steps, 1))

    def free_run(self, data: Data, start: str | Data = "estimate") -> Any:
        """Simulate a record's inputs, by default from the first state that fits its outputs."""
        return self._follow(data, start, None)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which ``regsysid.load`` reads."""
        from regsysid.models.saving import save

        save(self, path)

    def to_json(self) -> str:
        """The text that ``save`` writes."""
        from regsysid.models.saving import dumps

        return dumps(self)

    def arrays(self, data: Data) -> list[tuple[Array, Array]]:
        """Each experiment's (u, y) with the channels in the model's order, and gaps in u filled."""
        if not isinstance(data, Data):
            raise DataError(f"A Data is needed, not {type(data).__name__}: rs.Data(u=u, y=y).")
        timed = data.signals.time_unit == self.signals.time_unit == "s"
        if timed and abs(data.dt / self.dt - 1) > 0.02:
            raise DataError(
                f"The data has dt = {data.dt:.6g} s and the model {self.dt:.6g} s. "
                "Resample the data, or fit a model at its rate."
            )
        inputs = _places(self.inputs, data.inputs, "input")
        outputs = _places(self.outputs, data.outputs, "output") if data.outputs else slice(None)
        return [(as_input(u[:, inputs], len(self.inputs)), y[:, outputs]) for u, y in data.arrays]

    def _run(self, u: Any, start: Start, return_std: bool, noise: bool) -> Any:
        several = isinstance(u, (list, tuple)) and all(getattr(x, "shape", ()) for x in u)
        if isinstance(u, Data):
            inputs = [u for u, _ in self.arrays(u)]
        else:
            inputs = [as_input(x, len(self.inputs)) for x in (u if several else [u])]
        if not inputs or not all(map(len, inputs)):
            raise DataError("u holds no samples.")
        y = as_returned([self._forward(u, None, start, None) for u in inputs])
        if not return_std:
            return y
        return y, as_returned([single_threaded(self._std)(u, start, noise) for u in inputs])

    def _follow(self, data: Data, start: str | Data, steps: int | None) -> Any:
        state = self._start(start, "steady", "zero", "estimate")
        return as_returned([self._forward(u, y, state, steps) for u, y in self._measured(data)])

    def _start(self, start: str | Data, *choices: str) -> Start:
        if isinstance(start, Data):
            return self._past(start)
        check_choice("start", start, choices)
        return start

    def _past(self, past: Data) -> Past:
        return Past(*self._measured(past)[-1])

    def _measured(self, data: Data) -> list[tuple[Array, Array]]:
        arrays = self.arrays(data)
        if not data.outputs:
            raise DataError("The data has no outputs. Use simulate to run on inputs alone.")
        return arrays

    def __repr__(self) -> str:
        from regsysid.models import display

        return display.text(self)

    def _repr_html_(self) -> str:
        from regsysid.models import display

        return display.html(self)


AnyModel = TypeVar("AnyModel", bound=Model)


def warned(model: AnyModel) -> AnyModel:
    """Issue the report's warnings at the caller of a public, single-threaded estimator."""
    for message in model.report.warnings:
        warnings.warn(message, FitWarning, stacklevel=4)
    return model


def _freeze(value: Any) -> None:
    """Make a dataclass's arrays read-only, without reading a field that is deferred."""
    for part in map(vars(value).get, value.__dataclass_fields__):
        if isinstance(part, np.ndarray):
            part.setflags(write=False)
        elif hasattr(part, "__dataclass_fields__") and not isinstance(part, (FitReport, Signals)):
            _freeze(part)


def _places(wanted: tuple[str, ...], given: tuple[str, ...], noun: str) -> slice | list[int]:
    """Channels go by name where the names are the same ones, and otherwise by position."""
    if len(given) != len(wanted):
        raise DataError(
            f"The data has {counted(len(given), noun)} and the model has {len(wanted)}: "
            f"{', '.join(wanted)}. Pass those."
        )
    if given != wanted and set(given) == set(wanted) and len(set(given)) == len(given):
        return [given.index(name) for name in wanted]
    return slice(None)


def as_returned(runs: list[Array]) -> Any:
    """One (samples, outputs) array an experiment, shaped like ``data.y``."""
    return squeeze(runs[0]) if len(runs) == 1 else [squeeze(run) for run in runs]


def per_experiment(y: Any) -> list[Array]:
    """The reverse of ``as_returned``."""
    return [run.reshape(len(run), -1) for run in (y if isinstance(y, list) else [y])]
