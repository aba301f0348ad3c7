"""State-space and process models: speed beside llsi and SIPPY, and public records.

python benchmarks/state_space.py [subspace] [records] [--full]
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import fit_percent, print_table, records, timed

import regsysid as rs
from regsysid.dynamics.statespace import StateSpace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from state_space_systems import random_system, record_of


def subspace(full):
    """The whole call with refine=False against the peers' N4SID, on fourth-order systems."""
    import llsi
    from sippy_unipi import system_identification

    def ours(u, y):
        return rs.state_space(rs.Data(u=u, y=y), 4, refine=False)

    def with_covariance(u, y):
        model = ours(u, y)
        assert model.covariance.size
        return model

    def by_llsi(u, y):
        return llsi.sysid(llsi.SysIdData(Ts=1.0, u=u, y=y), "y", "u", 4, method="n4sid")

    def by_sippy(u, y):
        return system_identification(y, u, "N4SID", SS_fixed_order=4)

    def trial(samples, seed):
        rng = np.random.default_rng(seed)
        system = random_system(rng, 4)
        data = record_of(rng, system, samples, pole=0.8 * (seed % 2))
        u, y = data.u - data.u.mean(), data.y - data.y.mean()
        for method in (ours, with_covariance, by_llsi, by_sippy):
            model, seconds = timed(partial(method, u, y), 0.05, 5)
            found = StateSpace.of(model.A, model.B, model.C, model.D).impulse(200)
            yield 1e3 * seconds, fit_percent(system.impulse(200).ravel(), found.ravel())

    def rows(samples, count):
        results = np.array([list(trial(samples, 100 + seed)) for seed in range(count)])
        for k, name in enumerate(["regsysid", "with its covariance", "llsi", "SIPPY"]):
            times, fits = results[:, k].T
            ratios = times / results[:, 0, 0]
            slower = f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})" * (k > 0)
            yield f"{samples:,}", name, f"{np.median(times):.1f}", slower, f"{fits.mean():.1f}"

    list(trial(1000, 0))
    counts = {100: 20, 1000: 20, 10_000: 20, 100_000: 5}
    table = [row for size, count in counts.items() for row in rows(size, count if full else 1)]
    print_table(["Samples", "Tool", "Median ms", "Times as long", "Mean fit, %"], table)


LINEAR = {
    "dryer": ([0], [1]),
    "exchanger": ([1], [2]),
    "robot_arm": ([0], [1]),
    "glassfurnace": ([1, 2, 3], [4, 5, 6, 7, 8, 9]),
    "cstr": ([1], [2, 3]),
    "winding": ([0, 1, 2, 3, 4], [5, 6]),
}


def real_records(_):
    """Free-run fit on the second half after fitting the first, and process models of step tests."""

    def linear(name):
        table = np.loadtxt(records() / "linear" / f"{name}.dat")
        data = rs.Data(*(table[:, columns] for columns in LINEAR[name]))
        half, cells = len(data) // 2, [name]
        for options in ({"refine": False}, {}, {"free_run": True}):
            model = rs.state_space(data[:half], **options)
            fit = fit_percent(data.y[half:], model.simulate(data.u)[half:])
            cells.append(f"{fit:.1f} ({model.order})")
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


if __name__ == "__main__":
    parts = {"subspace": subspace, "records": real_records}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    for part in arguments.parts:
        parts[part](arguments.full)
