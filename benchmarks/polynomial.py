"""Output error, ARMAX and Box–Jenkins: speed, local minima, covariances and order search.

python benchmarks/polynomial.py {speed,exact,minima,spread,orders} [--runs N]
"""

import argparse
import sys
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from harness import fit_percent, print_table, silenced, timed

import regsysid as rs
from regsysid.dynamics.stability import is_stable

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from polynomial_systems import KINDS, System, errors_of, estimates, random_system


def with_pysib(system, data):
    import pysib

    orders = [int(np.ravel(order)[0]) for order in system.orders.values()]
    return system.at(getattr(pysib, system.kind)(data.u, data.y, *orders)[0])


def with_sippy(system, data):
    from sippy_unipi import system_identification

    name, orders = system.kind.upper(), [int(np.ravel(n)[0]) for n in system.orders.values()]
    orders[-1] -= 1  # SIPPY counts the delay from one sample.
    found = system_identification(data.y, data.u, name, **{f"{name}_orders": orders})
    b, f, c, d = (np.ravel(p) for G in (found.G, found.H) for p in (G.num[0][0], G.den[0][0]))
    return System.of("bj", np.r_[np.zeros(len(f) - len(b)), b], f, c, d)


def speed(runs, kinds, sizes):
    """The whole call with its defaults, against each peer with its own, on records from rest."""

    def row(kind, order, samples):
        times, losses = [], []
        for seed in range(runs):
            rng = np.random.default_rng([1000 + order, seed])
            system = random_system(rng, kind, order)
            data = system.record(rng, samples, settling=0)
            if not seed:
                system.fit(data)
            model, seconds = timed(partial(system.fit, data), 0.03, 9)
            results = [(system.at(estimates(model)), seconds)]
            with silenced():
                results += [timed(partial(peer, system, data), 0.03, 3) for peer in peers]
            times.append([1e3 * seconds for _, seconds in results])
            losses.append([found.loss(data) for found, _ in results])
        times, losses = np.median(times, axis=0), np.array(losses)
        good = np.sum(losses <= 1.001 * np.nanmin(losses, axis=1, keepdims=True), axis=0)
        cells = *(f"{t:,.1f}" for t in times), f"{times[1:].min() / times[0]:.1f}"
        return kind, order, f"{samples:,}", *cells, " / ".join(map(str, good)) + f" of {runs}"

    import pysib  # noqa: F401
    import sippy_unipi  # noqa: F401

    peers = with_pysib, with_sippy
    header = ["Model", "Order", "Samples", "regsysid, ms", "pysib, ms", "SIPPY, ms", "Ratio"]
    cases = product(kinds, (2, 4), sizes or (1000, 10_000))
    print_table([*header, "Lowest loss"], (row(*case) for case in cases))


def drawn(kind, seed, highest=6):
    """A random system, and a generator that goes on from there."""
    rng = np.random.default_rng(5000 + seed)
    return random_system(
        rng, kind, int(rng.integers(1, highest + 1)), rng.choice([1, 1, 1, 2])
    ), rng


def exact(runs, kinds, sizes):
    """The largest error in A, B and F, from noise-free records that start mid-run."""

    def error(kind, seed):
        system, rng = drawn(kind, seed)
        data = system.record(rng, 500, noise=0, pole=rng.choice([0, 0.8]))
        found = system.at(estimates(system.fit(data)))
        plants = (np.hstack([each.a, *each.b, *each.f]) for each in (found, system))
        return np.abs(np.subtract(*plants)).max()

    def row(kind):
        errors = np.array([error(kind, seed) for seed in range(runs)])
        return (
            kind,
            f"{np.sum(errors < 1e-6)} of {runs}",
            f"{np.median(errors):.0e}",
            f"{errors.max():.0e}",
        )

    print_table(["Model", "Within 1e-6", "Median error", "Largest"], map(row, kinds))


def minima(runs, kinds, sizes):
    """How often the loss is within 0.1 % of that of SciPy's search from the true system."""

    def outcome(kind, samples, offset, seed):
        system, rng = drawn(kind, seed + samples)
        options = {"noise": rng.choice([0.1, 0.3, 1]), "pole": rng.choice([0, 0.8]), "settling": 0}
        data, fresh = (system.record(rng, n, **options) for n in (samples, 3000))
        best = system.refined(data, offset)
        found = system.at(estimates(system.fit(data, offset=offset)))
        as_low = found.loss(data, offset) < 1.001 * best.loss(data, offset)
        at_edge = not all(is_stable(p, 0.999) for p in (best.c, *best.f))
        ratio = found.loss(fresh) / best.loss(fresh)
        return as_low, at_edge and not as_low, ratio < 1 / 1.05, ratio > 1.05

    def row(samples, offset, kind):
        counts = np.sum([outcome(kind, samples, offset, seed) for seed in range(runs)], axis=0)
        return kind, f"{samples:,}", "yes" if offset else "no", *counts

    counted = ["Loss as low", "Lost to the edge", "5 % better on new data", "5 % worse"]
    cases = product(sizes or (1000, 300), (True, False), kinds)
    print_table(["Model", "Samples", "Offset", *counted], (row(*case) for case in cases))


def spread(runs, kinds, sizes):
    """The spread of estimates over records, divided by the standard error that they report."""

    def system(kind, poles=(1, -1.5, 0.7)):
        return System.of(kind, [0, 1, 0.5], poles, c=[1, 0.5], d=[1, -0.85])

    def open_loop(kind, missing=0.0):
        def record(rng):
            data = system(kind).record(rng, 1000, pole=0.5)
            return rs.Data(u=data.u, y=np.where(rng.random(1000) < missing, np.nan, data.y))

        return record

    def pieces(rng):
        parts = [system("bj").record(rng, 100) for _ in range(10)]
        return rs.Data(u=[p.u for p in parts], y=[p.y for p in parts])

    unstable = System.of("armax", [0, 0.5], [1, -1.2], c=[1, 0.5])
    cases = {
        **{kind: (open_loop(kind), system(kind).fit) for kind in KINDS},
        "oe, coloured noise": (open_loop("bj"), system("oe").fit),
        "oe, with a focus": (open_loop("bj"), partial(system("oe").fit, focus=(0, 0.8))),
        "armax, 20 % missing": (open_loop("armax", 0.2), system("armax").fit),
        "bj, 10 experiments": (pieces, system("bj").fit),
        "bj, closed loop": (partial(system("bj").loop, samples=1000, gain=0.2), system("bj").fit),
        "armax, unstable plant": (partial(unstable.loop, samples=1000, gain=1.5), unstable.fit),
    }

    def row(name):
        record, fit = cases[name]
        models = [fit(record(np.random.default_rng(1000 + seed))) for seed in range(runs)]
        reported = np.sqrt(np.mean([errors_of(model) ** 2 for model in models], axis=0))
        ratio = np.std([estimates(model) for model in models], axis=0, ddof=1) / reported
        return name, f"{ratio.min():.2f} to {ratio.max():.2f}"

    print_table(["Case", "Spread / standard error"], map(row, cases))


def orders(runs, kinds, sizes):
    """The fit to the true impulse response, when the orders are known, searched or too high."""

    def fits(kind, seed):
        system, rng = drawn(kind, seed, highest=4)
        data, truth = system.record(rng, 300, pole=0.5), np.eye(80)[0]
        truth = np.transpose(
            [system.free_run(np.outer(truth, one)) for one in np.eye(len(system.b))]
        )
        search, high = getattr(rs, kind), {"nb": 8, "na" if kind == "armax" else "nf": 8}
        models = [
            system.fit(data),
            *(search(data, criterion=criterion) for criterion in ("bic", "aic", "cv")),
            *(system.fit(data, **high, prior=prior) for prior in (None, "TC")),
        ]
        return [fit_percent(truth.ravel(), model.impulse(80).value.ravel()) for model in models]

    def row(kind):
        return kind, *(f"{x:.1f}" for x in np.mean([fits(kind, s) for s in range(runs)], axis=0))

    header = ["Model", "True orders", "BIC", "AIC", "CV", "Order 8", "Order 8 with TC"]
    print_table(header, map(row, kinds))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, exact, minima, spread, orders)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--sizes", nargs="+", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[arguments.part](arguments.runs, arguments.kinds, arguments.sizes)
