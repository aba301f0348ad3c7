"""Time every estimator and model method as the record grows, with its peak memory.

python benchmarks/scaling.py [NAME...] [--channels 1 5] [--seconds S] [--seed N]

A row stops growing once a call takes a tenth of S. Times are CPU seconds on one thread.
"""

import argparse
import contextlib
import io
import tempfile
import time
import tracemalloc
import warnings
from functools import cache
from itertools import pairwise

import numpy as np
from harness import print_table
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import regsysid as rs
from regsysid.cli.main import main

SIZES = [10**power for power in range(2, 7)]


@cache
def record(samples, channels, seed):
    """Random steps, mixed into second-order lags, with coloured noise."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(channels) + 0.4 * rng.normal(size=(channels, channels))
    poles = rng.uniform([0.7, 0.2], [0.9, 0.6], (channels, 2))
    u = np.repeat(rng.normal(size=(samples // 2, channels)), 2, axis=0)
    lags = [lfilter([0, 1], np.poly(p), x) for p, x in zip(poles, mixing @ u.T, strict=True)]
    noise = lfilter([0.3], [1, -0.6], rng.normal(size=u.shape), axis=0)
    return rs.Data(u=u, y=np.transpose(lags) + noise, dt=1.0)


def lags(data):
    """A grey box: two lags in series on each output, behind a known mixing."""
    eye = np.eye(len(data.inputs))
    mixing = np.reshape(rs.arx(data[:1000], 2, 1, 1, prior=None).gain, eye.shape)

    def matrices(gain, slow, fast):
        A = np.kron([[-1 / slow, 1 / slow], [0, -1 / fast]], eye)
        return A, np.kron([[0], [gain / fast]], mixing), np.kron([[1, 0]], eye), 0 * eye

    return rs.greybox(data, matrices, {"gain": 1.0, "slow": 8.0, "fast": 0.7})


def first_output(data):
    return rs.Data(u=data.u, y=data.arrays[0][1][:, 0], dt=data.dt)


ESTIMATORS = {
    "identify": rs.identify,
    "fir": rs.fir,
    "arx": rs.arx,
    "arx, least squares": lambda data: rs.arx(data, 4, 4, 1, prior=None),
    "oe": lambda data: rs.oe(data, 2, 2, 1),
    "armax": lambda data: rs.armax(data, 2, 2, 2, 1),
    "bj": lambda data: rs.bj(data, 2, 1, 1, 2, 1),
    "state_space": lambda data: rs.state_space(data, 3 * len(data.outputs), 1),
    "state_space, subspace": lambda data: rs.state_space(
        data, 3 * len(data.outputs), 1, refine=False
    ),
    "process": lambda data: rs.process(first_output(data), "P1D"),
    "greybox": lags,
    "spectrum": rs.spectrum,
    "narx": lambda data: rs.narx(data, 2, 2, 1),
    "block_oriented": lambda data: rs.block_oriented(data, "wiener", 2 * len(data.outputs), 1),
    "s3i": lambda data: rs.s3i(data, 7),
}
METHODS = {
    "simulate": lambda model, data: model.simulate(data.u),
    "simulate, with std": lambda model, data: model.simulate(data.u, return_std=True),
    "predict": lambda model, data: model.predict(data),
    "predict, 10 steps": lambda model, data: model.predict(data, 10),
    "forecast": lambda model, data: model.forecast(
        data[: len(data) // 2], data.u[len(data) // 2 :]
    ),
    "compare": lambda model, data: rs.compare(data, model),
    "residuals": lambda model, data: rs.residuals(data, model),
}
RESPONSES = {
    "impulse": lambda model, data: model.impulse(len(data)),
    "step": lambda model, data: model.step(len(data)),
    "bode": lambda model, data: model.bode(np.linspace(0.01, 3, len(data))),
}
KINDS = {"linear": "state_space", "kernel": "narx", "block": "block_oriented"}


@cache
def fitted(kind, channels, seed):
    return ESTIMATORS[KINDS[kind]](record(300, channels, seed))


def command(words, data, seed):
    """A call of the command on a CSV file of the record, without the start of Python."""
    names = [*data.inputs, *data.outputs]
    np.savetxt("a.csv", np.c_[data.u, data.y], "%.5f", ",", header=",".join(names), comments="")
    fitted("linear", len(data.inputs), seed).save("model.json")
    columns = [f"--input={n}" for n in data.inputs] + [f"--output={n}" for n in data.outputs]

    def call():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main([*words.split(), *columns * words.startswith("fit")]):
                raise rs.RegsysidError

    return call


def cases(seed):
    """By name, a function that takes a record and gives the call to time."""
    yield "floor: one `lfilter` a channel", lambda d: lambda: lfilter([1], [1, -0.9, 0.2], d.u, 0)
    for name, fit in ESTIMATORS.items():
        yield name, lambda data, fit=fit: lambda: fit(data)
    for kind in KINDS:
        for name, use in (METHODS | RESPONSES if kind == "linear" else METHODS).items():

            def bound(data, kind=kind, use=use):
                model = fitted(kind, len(data.inputs), seed)
                return lambda: use(model, data)

            yield f"{kind} {name}", bound
    for words in ("fit a.csv", "simulate model.json a.csv", "compare model.json --data a.csv"):
        yield f"regsysid {words.split()[0]}", lambda data, words=words: command(words, data, seed)


def cpu_seconds(call):
    times = []
    while len(times) < 9 and sum(times) < 0.1:
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return min(times)


def megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(prepare, channels, arguments):
    """Milliseconds at each size, their worst growth, and the last peak memory with its growth."""
    cells, done = dict.fromkeys(SIZES, ""), []
    for samples in SIZES:
        try:
            data = record(samples, channels, arguments.seed)
            call = prepare(data)
            if not done:
                call()  # imports and compiles
            done.append((cpu_seconds(call), data))
        except rs.RegsysidError:
            cells[samples] = "refused"
            continue
        cells[samples] = f"{float(f'{1e3 * done[-1][0]:.2g}'):g}"
        if len(done) > 1 and done[-1][0] > arguments.seconds / 10:
            break
    if len(done) < 2:
        return [*cells.values(), "", "", ""]
    growth = max(after / before for (before, _), (after, _) in pairwise(done))
    small, large = (megabytes(prepare(data)) for _, data in done[-2:])
    return [*cells.values(), f"{growth:.1f}", f"{large:.1f}", f"{large / small:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the rows that start with one of these.")
    parser.add_argument("--channels", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    wanted = tuple(arguments.names) or ("",)
    header = [*(f"{size:,}" for size in SIZES), "Time, ×", "Peak MB", "Memory, ×"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), threadpool_limits(1):
        for n in arguments.channels:
            chosen = (
                (name, case) for name, case in cases(arguments.seed) if name.startswith(wanted)
            )
            print_table([f"{n} × {n}", *header], ([k, *row(c, n, arguments)] for k, c in chosen))
            print()
