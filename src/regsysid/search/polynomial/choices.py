"""The orders and delays that a search tries, from those that the user gave."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regsysid._limits import MAX_LAGS
from regsysid.data.record import Record
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.delay import find_delays
from regsysid.search.feedback import fed_back
from regsysid.search.orders import by_channel, channel_names, order_choices

_HIGHEST = 12
_EACH_INPUT = ("nb", "nf", "nk")
_DELAY_REACH = 6
"""How far past the first estimate of a delay the search may go."""


def choices_of(
    record: Record, given: Mapping[str, Any]
) -> tuple[dict[str, Sequence[int]], dict[str, int]]:
    """The values to try for each order, and those that a walk starts from."""
    inputs = record.u.shape[1]
    delays = by_channel("nk", given["nk"], inputs)
    first = least = [0] * inputs
    if any(nk is None for nk in delays.values()):
        first = find_delays(record)[0].tolist()
        # With no delay, an input that is fed back would be fitted by the controller's inverse.
        least = np.minimum(first, fed_back(record)).tolist()
    choices: dict[str, Sequence[int]] = {}
    for order in (order for order in given if order != "nk"):
        usual, value = range(order not in ("nc", "nd"), _HIGHEST + 1), given[order]
        values = by_channel(order, value, inputs) if order in _EACH_INPUT else {order: value}
        for name, each in values.items():
            choices[name] = order_choices(name, each, usual, least=int(order == "nb"))
    start = dict.fromkeys(choices, 1) | dict(zip(delays, first, strict=True))
    for (name, nk), low in zip(delays.items(), least, strict=True):
        usual = range(low, start[name] + _DELAY_REACH)
        choices[name] = order_choices(name, nk, usual, limit=MAX_LAGS)
    return choices, start


def named_orders(named: Mapping[str, int], inputs: int) -> Orders:
    """The orders of a candidate; those that it doesn't name are zero."""
    nb, nf, nk = (
        tuple(named.get(name, 0) for name in channel_names(order, inputs)) for order in _EACH_INPUT
    )
    return Orders(named.get("na", 0), nb, named.get("nc", 0), named.get("nd", 0), nf, nk)


def moves(inputs: int, given: Mapping[str, Any]) -> list[dict[str, int]]:
    """Orders that tend to rise together, and those that trade against B's length."""
    names = list(zip(*(channel_names(order, inputs) for order in _EACH_INPUT), strict=True))
    delays = [{nb: -1, nk: 1} for nb, _, nk in names]
    if "na" in given:
        plant = {"na": 1, **{nb: 1 for nb, _, _ in names}}
        return [{**plant, "nc": 1}, *delays, plant, {"na": 1, "nc": 1}]
    plants = [{nb: 1, nf: 1} for nb, nf, _ in names]
    return [*plants, {"nc": 1, "nd": 1}, *delays, *({nb: -1, nf: 1} for nb, nf, _ in names)]
