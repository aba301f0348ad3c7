"""Impulse, step and frequency responses, with their uncertainty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from regsysid._types import Array, Complex
from regsysid.data.signals import Signals

if TYPE_CHECKING:
    from regsysid._charts import Chart


@dataclass(frozen=True, eq=False)
class Response:
    """A response in time: (n,) for one input and output, else (n, outputs, inputs).

    Attributes:
        kind: "impulse" or "step".
        time: Of each sample, from zero, in seconds.
        value: The response.
        std: Its standard deviation. The 95 % band is 1.96 of them on each side.
        signals: The channels. The inputs of a noise model are its innovations.
        noise: Whether it is a response of the noise model H.
    """

    kind: str
    time: Array
    value: Array
    std: Array
    signals: Signals
    noise: bool = False

    def chart(self) -> "Chart":
        """What ``plot`` draws."""
        from regsysid.models import plots

        return plots.response_chart(self)

    def plot(self, axes: Any = None) -> Any:
        """Draw it with its 95 % band, and return the Matplotlib figure."""
        return self.chart().plot(axes)


@dataclass(frozen=True, eq=False)
class FrequencyResponse:
    """A response in frequency: (n,) for one input and output, else (n, outputs, inputs).

    Attributes:
        frequency: In rad/s.
        value: The complex response.
        magnitude_std: The standard deviation of its magnitude.
        phase_std: The standard deviation of its phase, in radians.
        signals: The channels. The inputs of a noise model are its innovations.
        noise: Whether it is a response of the noise model H.
    """

    frequency: Array
    value: Complex
    magnitude_std: Array
    phase_std: Array
    signals: Signals
    noise: bool = False

    @property
    def magnitude(self) -> Array:
        """The absolute value."""
        return np.abs(self.value)

    @property
    def phase(self) -> Array:
        """The angle in radians, unwrapped along the frequencies."""
        return np.unwrap(np.angle(self.value), axis=0)

    @property
    def std(self) -> Array:
        """The root mean square of the complex error."""
        return np.hypot(self.magnitude_std, self.magnitude * self.phase_std)

    def chart(self, spectrum: Any = None) -> "Chart":
        """What ``plot`` draws."""
        from regsysid.models import plots

        return plots.bode_chart(self, spectrum)

    def plot(self, spectrum: Any = None, axes: Any = None) -> Any:
        """Draw a Bode plot with 95 % bands, and return the Matplotlib figure.

        Args:
            spectrum: The result of ``regsysid.spectrum``, to draw behind it as a check.
            axes: One Matplotlib axes for each panel; a new figure by default.
        """
        return self.chart(spectrum).plot(axes)
