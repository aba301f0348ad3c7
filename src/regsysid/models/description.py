"""What a model says about itself, at the prompt, in a notebook and in the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from regsysid._text import uncertain


@dataclass(frozen=True)
class Quantity:
    """A figure that an engineer would quote, with its standard deviation if that is known."""

    name: str
    value: float
    std: float | None = None
    unit: str = ""

    def __str__(self) -> str:
        return uncertain(self.value, self.std, self.unit)


@dataclass(frozen=True)
class Description:
    """A model in words.

    Attributes:
        title: Its kind and size, such as "Process model P1D".
        equations: Lines of plain text, which are shown in a fixed-width font.
        quantities: Figures of its own, such as physical parameters.
    """

    title: str
    equations: Sequence[str] = ()
    quantities: Sequence[Quantity] = ()
