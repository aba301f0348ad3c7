"""Everything that users can call, as functions that take a record and give the call to time."""

import contextlib
import io
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy.signal import lfilter

import regsysid as rs
from regsysid.cli.main import main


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


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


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
    "data plot": lambda data: drawn(data.plot()),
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
LINEAR_METHODS = {
    "compare, plot": lambda model, data: drawn(rs.compare(data, model).plot()),
    "impulse": lambda model, data: model.impulse(len(data)),
    "step": lambda model, data: model.step(len(data)),
    "bode": lambda model, data: model.bode(np.linspace(0.01, 3, len(data))),
}
WITHOUT_RECORD = {
    "linear gain, poles, zeros": lambda model: (model.gain_std, model.poles, model.zeros),
    "linear covariance": lambda model: model.covariance,
    "linear polynomials": lambda model: model.polynomials,
    "linear reduce": lambda model: model.reduce(2),
    "linear to_scipy": lambda model: model.to_scipy(),
    "linear to_control": lambda model: model.to_control(),
    "linear to_continuous": lambda model: model.to_continuous(),
    "linear describe": lambda model: model.describe(),
    "linear step, plot": lambda model: drawn(model.step().plot()),
    "linear bode, plot": lambda model: drawn(model.bode().plot()),
    "linear save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
    "kernel linearize": lambda model: model.linearize(),
    "kernel save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
    "block linearize": lambda model: model.linearize(),
    "block curve": lambda model: model.curve(),
    "block save and load": lambda model: (model.save("m.json"), rs.load("m.json")),
}
KINDS = {"linear": "state_space", "kernel": "narx", "block": "block_oriented"}
COMMANDS = {
    "inspect": "inspect {file}",
    "simulate": "simulate model.json {file}",
    "compare": "compare model.json --data {file}",
    "fit": "fit {file} {columns}",
    **{
        f"fit {words.split()[0]}": "fit {file} {columns} --model " + words
        for words in [
            "fir",
            "arx",
            "oe --nb 2 --nf 2 --nk 1",
            "armax --na 2 --nb 2 --nc 2 --nk 1",
            "bj --nb 2 --nc 1 --nd 1 --nf 2 --nk 1",
            "state-space --order {three} --nk 1",
            "narx --na 2 --nb 2 --nk 1",
            "block-oriented --structure wiener --order {two} --nk 1",
            "s3i --order 7",
        ]
    },
    "fit P1D": "fit {file} {inputs} --output {first} --model P1D",
}


@cache
def fitted(kind, channels, seed):
    return ESTIMATORS[KINDS[kind]](record(300, channels, seed))


def command(words, data, seed):
    """A call of the command on a CSV file of the record, without the start of Python."""
    names, count = [*data.inputs, *data.outputs], len(data.inputs)
    file = f"{len(data)}x{count}.csv"
    if not Path(file).exists():
        pl.DataFrame(np.c_[data.u, data.y], names).write_csv(file, float_precision=5)
    fitted("linear", count, seed).save("model.json")
    inputs = " ".join(f"--input={name}" for name in data.inputs)
    columns = " ".join([inputs, *(f"--output={name}" for name in data.outputs)])
    sizes = {"two": 2 * count, "three": 3 * count}
    line = words.format(file=file, inputs=inputs, columns=columns, first=data.outputs[0], **sizes)

    def call():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main(line.split()):
                raise rs.RegsysidError

    return call


def floor(data):
    return lambda: lfilter([1], [1, -0.9, 0.2], data.u, 0)


def operations(seed):
    """Each one's name, and the function that prepares its call."""
    yield "floor: one `lfilter` a channel", floor
    for name, fit in ESTIMATORS.items():
        yield name, lambda data, fit=fit: partial(fit, data)
    for kind in KINDS:
        for name, use in (METHODS | LINEAR_METHODS if kind == "linear" else METHODS).items():

            def bound(data, kind=kind, use=use):
                return partial(use, fitted(kind, len(data.inputs), seed), data)

            yield f"{kind} {name}", bound

    def ensemble(data):
        one = fitted("block", len(data.inputs), seed)
        common = one.signals, one.u0, one.y0, one.noise_covariance, one.report
        return partial(rs.EnsembleModel(*common, (one,) * 3).simulate, data.u)

    yield "ensemble of three, simulate", ensemble
    for name, words in COMMANDS.items():
        yield f"regsysid {name}", lambda data, words=words: command(words, data, seed)
