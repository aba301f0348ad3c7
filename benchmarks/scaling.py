"""Time every estimator and model method as the record grows, with its peak memory.

python benchmarks/scaling.py [NAME...] [--channels 1 5] [--seconds S] [--seed N]

A row ends before a call that is expected to take over S seconds, and a call is cut off at 3 S.
Times are CPU times on one thread. The cut-off needs Unix.
"""

import argparse
import contextlib
import io
import signal
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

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
    "identify, nonlinear": lambda data: rs.identify(data, nonlinear=True),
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
    "free_run": lambda model, data: model.free_run(data),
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
# These take no record.
OTHERS = {
    "linear gain, poles, zeros": lambda model: (model.gain_std, model.poles, model.zeros),
    "linear covariance": lambda model: model.covariance,
    "linear polynomials": lambda model: model.polynomials,
    "linear reduce": lambda model: model.reduce(2),
    "linear to_scipy": lambda model: model.to_scipy(),
    "linear to_control": lambda model: model.to_control(),
    "linear to_continuous": lambda model: model.to_continuous(),
    "linear describe": lambda model: model.describe(),
    "linear save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
    "kernel linearize": lambda model: model.linearize(),
    "kernel save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
    "block linearize": lambda model: model.linearize(),
    "block curve": lambda model: model.curve(),
    "block save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
}
COMMANDS = ["inspect {}", "fit {}", "simulate model.json {}", "compare model.json --data {}"]
KINDS = {"linear": "state_space", "kernel": "narx", "block": "block_oriented"}


@cache
def fitted(kind, channels, seed):
    return ESTIMATORS[KINDS[kind]](record(300, channels, seed))


def command(words, data, seed):
    """A call of the command on a CSV file of the record, without the start of Python."""
    names = [*data.inputs, *data.outputs]
    file = f"{len(data)}x{len(names)}.csv"
    if not Path(file).exists():
        np.savetxt(file, np.c_[data.u, data.y], "%.5f", ",", header=",".join(names), comments="")
    fitted("linear", len(data.inputs), seed).save("model.json")
    columns = [f"--input={n}" for n in data.inputs] + [f"--output={n}" for n in data.outputs]

    def call():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main([*words.format(file).split(), *columns * words.startswith("fit")]):
                raise rs.RegsysidError

    return call


def floor(data):
    return lambda: lfilter([1], [1, -0.9, 0.2], data.u, 0)


def cases(seed):
    """By name, a function that takes a record and gives the call to time."""
    yield "floor: one `lfilter` a channel", floor
    for name, fit in ESTIMATORS.items():
        yield name, lambda data, fit=fit: lambda: fit(data)
    for kind in KINDS:
        for name, use in (METHODS | RESPONSES if kind == "linear" else METHODS).items():

            def bound(data, kind=kind, use=use):
                model = fitted(kind, len(data.inputs), seed)
                return lambda: use(model, data)

            yield f"{kind} {name}", bound

    def ensemble(data):
        one = fitted("block", len(data.inputs), seed)
        common = one.signals, one.u0, one.y0, one.noise_covariance, one.report
        return partial(rs.EnsembleModel(*common, (one,) * 3).simulate, data.u)

    yield "ensemble of three, simulate", ensemble
    for words in COMMANDS:
        yield f"regsysid {words.split()[0]}", lambda data, words=words: command(words, data, seed)


def cpu_seconds(call):
    """Results are kept, so that short ones too are written to fresh memory, as long ones are."""
    times, results = [], []
    while len(times) < 9 and sum(times) < 0.04:
        began = time.process_time()
        results.append(call())
        times.append(time.process_time() - began)
    return min(times)


def megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


class CutOff(BaseException):
    """A call has used up its time. No handler of errors in the library catches it."""


@contextlib.contextmanager
def cut_off(seconds):
    end = time.process_time() + seconds

    def check(*_):
        if time.process_time() > end:
            raise CutOff

    # A timer on CPU time would make Linux's CPU clock coarse.
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def rounded(value):
    """To two significant digits."""
    return f"{float(f'{value:.2g}'):,g}"


@cache
def floor_seconds(samples, channels, seed):
    return cpu_seconds(floor(record(samples, channels, seed)))


def row(prepare, channels, seconds, seed):
    """Milliseconds at each size, their worst growth, the ratio to the floor, and peak memory."""
    cells, times, records = dict.fromkeys(SIZES, ""), [], []
    for samples in SIZES:
        data = record(samples, channels, seed)
        try:
            call = prepare(data)
            if not times:
                with cut_off(5 * seconds):
                    call()  # imports and compiles
            with cut_off(3 * seconds):
                times.append(cpu_seconds(call))
        except rs.RegsysidError:
            cells[samples] = "refused"
            continue
        except CutOff:
            cells[samples] = f"> {rounded(3e3 * seconds)}"
            break
        records.append(data)
        cells[samples] = rounded(1e3 * times[-1])
        # A straight line through the last two times gives the next.
        if len(times) > 1 and times[-1] + 10 * max(times[-1] - times[-2], 0) > seconds:
            break
    floors = rounded(times[-1] / floor_seconds(len(records[-1]), channels, seed)) if times else ""
    if len(times) < 2:
        return [*cells.values(), "", floors, "", ""]
    growth = max(after / before for before, after in pairwise(times))
    small, large = (megabytes(prepare(data)) for data in records[-2:])
    return [*cells.values(), f"{growth:.1f}", floors, rounded(large), f"{large / small:.1f}"]


def without_record(name, channels, seed):
    """Milliseconds of a method, on a copy of the model that has cached nothing."""
    model = fitted(name.split()[0], channels, seed)
    try:
        OTHERS[name](model)
    except rs.RegsysidError:
        return "refused"
    return rounded(1e3 * cpu_seconds(lambda: OTHERS[name](replace(model))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the rows that start with one of these.")
    parser.add_argument("--channels", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rs.FitWarning)
    wanted, seed = tuple(arguments.names) or ("",), arguments.seed
    header = [*(f"{size:,}" for size in SIZES), "Time, ×", "Floors", "Peak MB", "Memory, ×"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), threadpool_limits(1):
        for n in arguments.channels:
            chosen = ((name, case) for name, case in cases(seed) if name.startswith(wanted))
            rows = ([name, *row(case, n, arguments.seconds, seed)] for name, case in chosen)
            print_table([f"{n} × {n}", *header], rows)
            print()
        if names := [name for name in OTHERS if name.startswith(wanted)]:
            rows = ([k, *(without_record(k, n, seed) for n in arguments.channels)] for k in names)
            print_table(["Method", *(f"{n} × {n}, ms" for n in arguments.channels)], rows)
