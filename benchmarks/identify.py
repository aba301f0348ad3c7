"""``rs.identify`` with its defaults: accuracy, the bands' coverage, and speed.

python benchmarks/identify.py records | banks | loops | plants | speed [--runs N] [--seed N]
"""

import argparse
import time
import warnings
from contextlib import suppress

import banks
import numpy as np
import plants
from harness import fit_percent, print_table, records, timed

import regsysid as rs

RECORDS = {
    "dryer.dat": ([1], [2], 85.9),
    "exchanger.dat": ([2], [3], 50.8),
    "robot_arm.dat": ([1], [2], 95.9),
    "glassfurnace.dat": ([2, 3, 4], [5, 6, 7, 8, 9, 10], 55.1),
    "cstr.dat": ([2], [3, 4], 88.0),
    "winding.dat": ([1, 2, 3, 4, 5], [6, 7], 60.5),
    "gas_furnace.csv": (["InputGasRate"], ["CO2"], 55.2),
}
"""Inputs, outputs, and the best fit in hindsight of least-squares ARX and of SIPPY's N4SID."""


def with_mean(rows, formats):
    """Rows of a name and numbers, formatted, and then their mean."""
    seen = []
    for name, *numbers in rows:
        seen.append(numbers)
        yield name, *map(format, numbers, formats)
    yield "mean", *map(format, np.mean(seen, axis=0), formats)


def real_records(_):
    def row(name, inputs, outputs, hindsight):
        data = rs.read(records() / "linear" / name, [*map(str, inputs)], [*map(str, outputs)])
        half = len(data) // 2
        model = rs.identify(data[:half])
        fit = fit_percent(data.y[half:], model.simulate(data.u)[half:])
        return name.split(".")[0], fit, hindsight, model.order

    rows = (row(name, *rest) for name, rest in RECORDS.items())
    print_table(
        ["Record", "identify", "Hindsight", "Order"], with_mean(rows, [".1f", ".1f", ".0f"])
    )


def oracle(case):
    """The best fit of any output-error model up to order 14, picked by the truth."""
    fits = []
    for order in range(1, 15):
        with suppress(rs.EstimationError):
            fits.append(case.fit(rs.oe(case.data, nb=order, nf=order, nk=1)))
    return max(fits)


def random_banks(options):
    def scores(bank, run):
        case, coloured = (banks.case(bank, run, options.seed, pole) for pole in (0, 0.8))
        model, plain = rs.identify(case.data), rs.fir(case.data, nb=banks.LAGS, nk=1)
        held = *case.coverage(model), *coloured.coverage(rs.identify(coloured.data))
        return case.fit(model), oracle(case), case.fit(plain), model.order, *held

    rows = (
        (
            "{} poles, SNR {}, {} input".format(*bank),
            *np.mean([scores(bank, run) for run in range(options.runs)], axis=0),
        )
        for bank in banks.BANKS
    )
    header = ["Bank", "identify", "OE, oracle's order", "TC", "Order", "Impulse held"]
    header += ["Magnitude held", "Impulse held, coloured", "Magnitude held, coloured"]
    print_table(header, with_mean(rows, [".1f"] * 4 + [".1%"] * 4))


def closed_loops(options):
    def row(stable):
        cases = [plants.closed_loop(stable, run, options.seed) for run in range(options.runs)]
        fits = np.array([[c.fit(rs.identify(c.data)), c.fit(c.informed())] for c in cases])
        numbers = *fits.mean(axis=0), *np.median(fits, axis=0)
        return "stable" if stable else "unstable", *(f"{number:.1f}" for number in numbers)

    header = [
        "Plant",
        "identify, mean",
        "True orders, mean",
        "identify, median",
        "True orders, median",
    ]
    print_table(header, map(row, (True, False)))


def simple_plants(options):
    def scores(kind, run):
        case = plants.open_loop(kind, run, options.seed)
        model, gain = rs.identify(case.data), case.b.sum() / case.a.sum()
        held = abs(model.gain - gain) < 1.96 * model.gain_std
        orders = model.order, len(case.a) - 1
        return (
            case.fit(model),
            case.fit(rs.arx(case.data)),
            *orders,
            abs(model.gain / gain - 1),
            held,
        )

    rows = (
        (kind, *np.mean([scores(kind, run) for run in range(options.runs)], axis=0))
        for kind in ("white", "coloured", "drift")
    )
    header = ["Noise", "identify", "arx", "Order", "True order", "Gain's error", "Gain held"]
    print_table(header, with_mean(rows, [".1f"] * 4 + [".1%", ".0%"]))


def speed(options):
    from impulseest import impulseest

    from regsysid.studies.systems import random_system

    def times(samples, run):
        rng = np.random.default_rng([options.seed, run])
        u = rng.normal(size=samples)
        y = random_system(rng, (2, 8, 30)[run % 3]).run(u) + 0.3 * rng.normal(size=samples)
        calls = [lambda: rs.identify(rs.Data(u, y))]
        calls += [lambda: impulseest(u, y, n=100, RegularizationKernel="TC")] * (samples <= 10_000)
        return [timed(call, repeats=1, clock=time.process_time)[1] for call in calls]

    def row(samples, runs):
        seconds = np.transpose([times(samples, run) for run in range(runs)])
        spans = [f"{each.mean():.2f} ({each.min():.2f} to {each.max():.2f})" for each in seconds]
        return f"{samples:,}", runs, *spans, *[""] * (2 - len(spans))

    for run in range(3):
        times(1000, run)
    sizes = map(row, (1000, 10_000, 100_000, 1_000_000), (15, 3, 3, 3))
    print_table(["Samples", "Records", "identify, s", "impulseest, s"], sizes)


if __name__ == "__main__":
    parts = {"records": real_records, "banks": random_banks, "loops": closed_loops}
    parts |= {"plants": simple_plants, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    parts[options.part](options)
