"""State-space, process and grey-box models: speed, local minima, covariances and real records.

python benchmarks/state_space.py [subspace] [minima] [spread] [scaling] [records] [--runs N]
"""

import argparse
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from harness import fit_percent, print_table, records, timed

import regsysid as rs
from regsysid.dynamics.continuous import Continuous
from regsysid.dynamics.statespace import StateSpace
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.black_box import refine
from regsysid.prediction_error.innovations import Innovations

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from state_space_systems import random_system, record_of


def subspace(runs):
    """The whole call with refine=False against llsi's N4SID, on fourth-order systems."""
    import llsi

    def row(samples, count):
        results = []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            system = random_system(rng, 4)
            data = record_of(rng, system, samples, pole=0.8 * (seed % 2))
            u, y = data.u - data.u.mean(), data.y - data.y.mean()
            ours, fast = timed(lambda u=u, y=y: rs.state_space(rs.Data(u=u, y=y), 4, refine=False), 0.05, 5)
            theirs, slow = timed(lambda u=u, y=y: llsi.sysid(llsi.SysIdData(Ts=1.0, u=u, y=y), "y", "u", 4, method="n4sid"), 0.05, 5)
            impulses = ours.plant.impulse(200), StateSpace.of(theirs.A, theirs.B, theirs.C, theirs.D).impulse(200)
            fits = [fit_percent(system.impulse(200).ravel(), g.ravel()) for g in impulses]
            results.append((1e3 * fast, 1e3 * slow, slow / fast, *fits))
        return f"{samples:,}", count, *(f"{x:.2f}" for x in np.median(results, axis=0))

    header = ["Samples", "Systems", "regsysid, ms", "llsi, ms", "Ratio", "Fit, %", "llsi's fit, %"]
    print_table(header, (row(10_000, min(runs, 40)), row(100_000, min(runs, 10))))


def minima(runs, first=1000):
    """How often the loss is within 0.1 % of that of a search from the true system."""

    def row(free_run):
        good, began = 0, time.process_time()
        for seed in range(first, first + runs):
            rng = np.random.default_rng(seed)
            order, (inputs, outputs) = int(rng.integers(1, 7)), rng.integers(1, 3, 2)
            system = random_system(rng, order, inputs, outputs)
            data = record_of(rng, system, *map(rng.choice, ([500, 1000], [0.1, 0.3, 1], [0, 0.8])))
            model = rs.state_space(data, order, 1, free_run=free_run, outliers="keep")
            record = prepare(data, outliers="keep")
            scales = record.scaling.u_scale, record.scaling.y_scale
            start = system.rescaled(1 / scales[0], 1 / scales[1])
            best = refine(Innovations(record), start, free_run=free_run, stable=True)
            good += model.report.scores["loss"] <= 1.001 * best.variance**outputs * np.prod(scales[1] ** 2)
        seconds = (time.process_time() - began) / runs
        return "free run" if free_run else "one step", f"{good} of {runs}", f"{seconds:.2f}"

    print_table(["Error", "As good as from the truth", "Seconds a system"], map(row, (False, True)))


def spring(m, k, c):
    return [[0, 1], [-k / m, -c / m]], [0, 1 / m], [1, 0], 0


def spread(runs):
    """The spread of estimates over records, divided by the standard error that they report."""

    def plant(A, B, C, delay=0.0, pole=0.0):
        """A sampled plant beside AR(1) noise."""
        g = Continuous(*map(np.array, (A, B, C, [[0.0]], [delay]))).sampled(0.5)
        A = np.pad(g.A, (0, 1)) + np.diag([0] * g.order + [pole])
        K = np.c_[[0] * g.order + [pole]] * 1.0
        return StateSpace(A, np.pad(g.B, ((0, 1), (0, 0))), np.c_[g.C, 1], g.D, K, g.lags)

    def by_name(model):
        return list(model.parameters.values()), np.sqrt(model.covariance.diagonal())

    def by_response(model):
        g = model.step(21)
        return g.value[[1, 2, 5, 20]].ravel(), g.std[[1, 2, 5, 20]].ravel()

    lag, mass = ([[-0.25]], [[0.5]], [[1.0]], 1.3), ([[0, 1], [-1.0, -0.3]], [[0], [0.5]], [[1.0, 0]], 0.0)
    square = random_system(np.random.default_rng(3), 3, 2, 2)
    guess = {"m": 1, "k": 1, "c": 1}
    cases = {
        "state space, 2 × 2": (square, lambda d: by_response(rs.state_space(d, 3, 1))),
        "the same, free run": (square, lambda d: by_response(rs.state_space(d, 3, 1, free_run=True))),
        "P1D, white noise": (plant(*lag), lambda d: by_name(rs.process(d))),
        "P1D, coloured noise": (plant(*lag, 0.8), lambda d: by_name(rs.process(d))),
        "P1D, with a focus": (plant(*lag, 0.8), lambda d: by_name(rs.process(d, focus=(0, 1)))),
        "grey box, coloured noise": (plant(*mass, 0.8), lambda d: by_name(rs.greybox(d, spring, guess))),
    }

    def row(name):
        system, estimate = cases[name]
        sets = (record_of(np.random.default_rng(seed), system, 800, 0.1, 0.8) for seed in range(runs))
        values, errors = zip(*(estimate(rs.Data(u=d.u, y=d.y, dt=0.5)) for d in sets), strict=True)
        ratio = np.std(values, axis=0, ddof=1) / np.sqrt(np.mean(np.square(errors), axis=0))
        return name, len(ratio), f"{ratio.min():.2f} to {ratio.max():.2f}"

    print_table(["Model", "Quantities", "Spread / standard error"], map(row, cases))


def scaling(runs):
    """Time and memory against the length of the record and the number of channels."""

    def row(name, order, channels, samples, estimate):
        rng = np.random.default_rng(0)
        data = record_of(rng, random_system(rng, order, channels, channels), samples)
        estimate(data[:500])
        began = time.process_time()
        estimate(data)
        seconds = time.process_time() - began
        tracemalloc.start()
        estimate(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return name, f"{channels} × {channels}", f"{samples:,}", f"{seconds:.2f}", round(peak / 1e6)

    cases = [
        ("state_space(order=4)", 4, 1, (10**4, 10**5, 10**6), lambda d: rs.state_space(d, 4)),
        ("state_space()", 4, 1, (10**3, 10**6), rs.state_space),
        ("state_space(order=10)", 10, 5, (10**4, 10**5), lambda d: rs.state_space(d, 10)),
        ("state_space()", 10, 5, (10**4,), rs.state_space),
        ('process("P1D")', 1, 1, (10**3, 10**6), rs.process),
        ("spectrum()", 4, 1, (10**3, 10**6), rs.spectrum),
    ]
    rows = (row(a, b, c, n, call) for a, b, c, sizes, call in cases for n in sizes if n <= 10**4 or runs >= 100)
    print_table(["Call", "Channels", "Samples", "Seconds", "Peak MB"], rows)


LINEAR = {
    "dryer": ([0], [1]),
    "exchanger": ([1], [2]),
    "robot_arm": ([0], [1]),
    "glassfurnace": ([1, 2, 3], [4, 5, 6, 7, 8, 9]),
    "cstr": ([1], [2, 3]),
    "winding": ([0, 1, 2, 3, 4], [5, 6]),
}


def real_records(runs):
    """Free-run fit on the second half after fitting the first, and process models of step tests."""

    def linear(name):
        table = np.loadtxt(records() / "linear" / f"{name}.dat")
        data = rs.Data(*(table[:, columns] for columns in LINEAR[name]))
        half, cells = len(data) // 2, [name]
        for options in ({"refine": False}, {}, {"free_run": True}):
            began = time.process_time()
            model = rs.state_space(data[:half], **options)
            seconds = time.process_time() - began
            fit = fit_percent(data.y[half:], model.simulate(data.u)[half:])
            cells.append(f"{fit:.1f} ({model.order}; {seconds:.2f} s)")
        return cells

    def step(name, code):
        data = rs.read(records() / "logs" / name, inputs="2", outputs="3", time="1")
        model = rs.process(data, code)
        found = ", ".join(f"{key} {value:.3g}" for key, value in model.parameters.items())
        return name, code, found, f"{fit_percent(data.y, model.free_run(data)):.1f}"

    print_table(["Record", "refine=False", "Default", "free_run=True"], map(linear, LINEAR))
    logs = "data_step_test.csv", "Flujo_delta_60a80.csv"
    rows = (step(name, code) for name in logs for code in ("P1D", "P2D"))
    print_table(["Record", "Model", "Parameters", "Fit, %"], rows)


PARTS = {"subspace": subspace, "minima": minima, "spread": spread, "scaling": scaling, "records": real_records}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    for part in arguments.parts:
        PARTS[part](arguments.runs)
