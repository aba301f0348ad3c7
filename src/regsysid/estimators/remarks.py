"""What the reports of several estimators say in the same way."""

from typing import Any

import numpy as np


def plain_order(order: Any) -> Any:
    """An order with a row for each output: one number if all agree, or lists as users give them."""
    order = np.asarray(order)
    if len(values := set(order.ravel().tolist())) == 1:
        return int(values.pop())
    return order[0].tolist() if len(order) == 1 else order.tolist()


def no_effect(outputs: str) -> str:
    """The warning for outputs that the inputs don't explain."""
    return (
        f"The inputs have no effect on {outputs} that stands out from the noise. Check the columns "
        "and the delay, or use a record in which the inputs move more."
    )


def not_converged(subject: str, steps: int) -> str:
    """The warning for a search that ended short of a minimum."""
    return (
        f"The search for {subject} did not converge in {steps} steps. There may be more parameters "
        "than the data can determine: try a simpler model or a prior, and check the delay."
    )
