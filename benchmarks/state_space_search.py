"""State-space, process and grey-box models: local minima, exact recovery and standard errors.

python benchmarks/state_space_search.py [minima] [exact] [spread] [--runs N] [--seed FIRST]
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_table

import regsysid as rs
from regsysid.dynamics.continuous import Continuous
from regsysid.dynamics.process import ProcessCode
from regsysid.dynamics.statespace import StateSpace
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.state_space.black_box import refine
from regsysid.prediction_error.state_space.descent import minimize, started
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.prediction_error.state_space.process import ProcessFamily
from regsysid.search.state_space.process import fit_process

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from state_space_systems import random_system, record_of

CODES = ["P1D", "P2D", "P2DU", "P2DZ", "P2DUZ", "P3D", "P1ID"]


def black_box(rng, noises=(0.1, 0.3, 1)):
    order, (inputs, outputs) = int(rng.integers(1, 7)), rng.integers(1, 3, 2)
    system = random_system(rng, order, inputs, outputs)
    return system, record_of(rng, system, *map(rng.choice, ([500, 1000], noises, [0, 0.8])))


def process_plant(rng, noises=(0.02, 0.1, 0.3)):
    """A random structure and its parameters, under one step or a PRBS."""
    code, slow = ProcessCode.parse(str(rng.choice(CODES))), 10 ** rng.uniform(0.5, 1.6)
    values = {"Kp": rng.normal(), "Tp1": slow, "Tw": slow / 3, "Zeta": rng.uniform(0.1, 0.9)}
    values |= {"Tp2": slow * rng.uniform(0.3, 0.7), "Tp3": slow * rng.uniform(0.1, 0.25)}
    values |= {"Td": slow * rng.uniform(0.05, 1.5), "Tz": slow * rng.uniform(-1, 0.2)}
    values = {name: values[name] for name in code.names}
    step = np.arange(int(12 * slow)) >= slow
    u = 1.0 * step if rng.random() < 0.4 else rs.prbs(800, hold=int(slow), seed=rng.integers(99))
    plant = Continuous(*code.continuous(values), np.array([values["Td"]])).sampled(1.0)
    y = plant.run(u[:, None])[:, 0]
    y += rng.choice(noises) * y.std() * rng.normal(size=len(y))
    return code, values, rs.Data(u=u + 3, y=y - 5)


def two_masses(m1, m2, k1, k2, c):
    """A force on the first of two masses in a chain, and the position of the second."""
    A = [[0, 1, 0, 0], [-k1 - k2, -c, k2, 0], [0, 0, 0, 1], [k2, 0, -k2, -c]]
    return A / np.c_[[1, m1, 1, m2]], [0, 1 / m1, 0, 0], [0, 0, 1, 0], 0


def chain(rng, noises=(0.02, 0.1, 0.3)):
    """The record of a random chain, and a call that fits it from a guess up to 3 times off."""
    values = dict(zip(["m1", "m2", "k1", "k2"], 2 ** rng.uniform(-1, 1, 4), strict=True))
    values["c"] = rng.uniform(0.1, 0.6)
    A, B, C, _ = two_masses(**values)
    plant = Continuous(A, np.c_[B], np.array([C], float), np.zeros((1, 1)), np.zeros(1))
    data = record_of(rng, plant.sampled(0.5), 600, 0)
    y = data.y + rng.choice(noises) * data.y.std() * rng.normal(size=600)
    options = {"fixed": {"m2": values.pop("m2")}, "bounds": dict.fromkeys(values, (1e-3, None))}
    guess = {name: value * 3 ** rng.uniform(-1, 1) for name, value in values.items()}
    return values, guess, partial(rs.greybox, rs.Data(data.u, y, dt=0.5), two_masses, **options)


def state_space_excess(rng, free_run=False):
    system, data = black_box(rng)
    model = rs.state_space(data, system.order, 1, free_run=free_run, outliers="keep")
    record = prepare(data, outliers="keep")
    u_scale, y_scale = record.scaling.u_scale, record.scaling.y_scale
    start = system.rescaled(1 / u_scale, 1 / y_scale)
    best = refine(Innovations(record), start, free_run=free_run, radius=np.inf if free_run else 1)
    return model.report.scores["loss"] / np.prod(best.variance * y_scale**2)


def process_excess(rng):
    code, values, data = process_plant(rng)
    record = prepare(data, outliers="keep")
    values["Kp"] *= (record.scaling.u_scale / record.scaling.y_scale).item()
    fit = fit_process(record, code)
    truth = np.array(list(values.values()))
    best = minimize(started(fit.errors, ProcessFamily(record, code), truth))
    return fit.variance / best.variance


def greybox_excess(rng):
    values, guess, fit = chain(rng)
    return fit(guess).report.scores["loss"] / fit(values).report.scores["loss"]


def minima(seeds):
    """How often the loss is within 0.1 % of that of a search from the true system."""
    cases = {
        "`state_space`": state_space_excess,
        "`state_space(free_run=True)`": partial(state_space_excess, free_run=True),
        "`process`": process_excess,
        "`greybox`": greybox_excess,
    }

    def row(name):
        began = time.process_time()
        good = sum(cases[name](np.random.default_rng(seed)) <= 1.001 for seed in seeds)
        return name, f"{good} of {len(seeds)}", f"{(time.process_time() - began) / len(seeds):.2f}"

    print_table(["Model", "As good as from the truth", "CPU seconds, both"], map(row, cases))


def state_space_miss(rng, refine=True):
    system, data = black_box(rng, [0])
    truth = system.impulse(100)
    found = rs.state_space(data, system.order, refine=refine).plant.impulse(100)
    return np.abs(found - truth).max() / np.abs(truth).max()


def process_miss(rng):
    code, values, data = process_plant(rng, [0])
    found = rs.process(data, str(code)).parameters
    return max(abs(found[name] / values[name] - 1) for name in values)


def greybox_miss(rng):
    values, guess, fit = chain(rng, [0])
    found = fit(guess).parameters
    return max(abs(found[name] / values[name] - 1) for name in values)


def exact(seeds):
    """The relative error of the impulse response, or of the parameters, without noise."""
    cases = {
        "`state_space`": state_space_miss,
        "`state_space(refine=False)`": partial(state_space_miss, refine=False),
        "`process`": process_miss,
        "`greybox`": greybox_miss,
    }

    def row(name):
        misses = np.array([cases[name](np.random.default_rng(seed)) for seed in seeds])
        return name, f"{np.sum(misses < 1e-6)} of {len(seeds)}", f"{np.median(misses):.0e}"

    print_table(["Model", "Within 1e-6", "Median error"], map(row, cases))


def spring(m, k, c):
    return [[0, 1], [-k / m, -c / m]], [0, 1 / m], [1, 0], 0


def beside_noise(A, B, C, delay, pole):
    """A sampled plant beside first-order noise."""
    g = Continuous(*map(np.array, (A, B, C, [[0.0]], [delay]))).sampled(0.5)
    last = np.r_[np.zeros(g.order), pole]
    A, B = np.pad(g.A, (0, 1)) + np.diag(last), np.pad(g.B, ((0, 1), (0, 0)))
    return StateSpace(A, B, np.c_[g.C, 1], g.D, last[:, None], g.lags)


def spread(seeds):
    """The spread of estimates over records, divided by the standard error that they report."""
    lag = partial(beside_noise, [[-0.25]], [[0.5]], [[1.0]], 1.3)
    mass = partial(beside_noise, [[0, 1], [-1.0, -0.3]], [[0], [0.5]], [[1.0, 0]], 0.0)
    square = random_system(np.random.default_rng(3), 3, 2, 2)
    third = partial(rs.state_space, order=3, nk=1)
    grey = partial(rs.greybox, matrices=spring, parameters={"m": 1, "k": 1, "c": 1})
    cases = {
        "state space, 2 × 2": (square, third),
        "the same, `free_run=True`": (square, partial(third, free_run=True)),
        "the same, `refine=False`": (square, partial(third, refine=False)),
        "P1D, white noise": (lag(0), rs.process),
        "P1D, coloured noise": (lag(0.8), rs.process),
        "P1D, coloured noise, `focus=(0, 1)`": (lag(0.8), partial(rs.process, focus=(0, 1))),
        "grey box, white noise": (mass(0), grey),
        "grey box, coloured noise": (mass(0.8), grey),
    }

    def estimates(system, estimator, seed):
        data = record_of(np.random.default_rng(seed), system, 800, 0.1, 0.8)
        model = estimator(rs.Data(u=data.u, y=data.y, dt=0.5))
        if system is not square:
            return list(model.parameters.values()), list(model.standard_errors.values())
        step, lags = model.step(21), [1, 2, 5, 20]
        return step.value[lags].ravel(), step.std[lags].ravel()

    def row(name):
        values, errors = zip(*(estimates(*cases[name], seed) for seed in seeds), strict=True)
        ratio = np.std(values, axis=0, ddof=1) / np.sqrt(np.mean(np.square(errors), axis=0))
        return name, len(ratio), f"{ratio.min():.2f} to {ratio.max():.2f}"

    print_table(["Model", "Quantities", "Spread / standard error"], map(row, cases))


if __name__ == "__main__":
    parts = {"minima": minima, "exact": exact, "spread": spread}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=5000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    for part in arguments.parts:
        parts[part](range(arguments.seed, arguments.seed + arguments.runs))
