"""rs.narx: accuracy on few samples, speed beside scikit-learn, long records, and public ones.

python benchmarks/narx.py paper|families|peer NAME [ard]|long|public
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from harness import fit_percent, print_table, records, timed
from kernel_systems import DESIGN, UNSEEN, case, past

import regsysid as rs
from regsysid.studies.systems import equation_27

FIRST_SEED = 100_000
"""The kernel was designed on seeds below this."""


def nmae(model, u, y):
    """Of a free run, after its first 20 samples."""
    return np.abs(y - model.simulate(u))[20:].mean() / np.abs(y - y.mean())[20:].mean()


def paper(runs=200):
    """30 samples of equation 27 at noise variance 0.2, with a noisy test record."""

    def score(seed, orders, kernel):
        u, e = np.random.default_rng(FIRST_SEED + seed).normal(size=(2, 2050))
        y = equation_27(u) + np.sqrt(0.2) * e
        return nmae(rs.narx(rs.Data(u[20:50], y[20:50]), *orders, kernel=kernel), u[50:], y[50:])

    def row(label, orders, kernel):
        scores = [score(seed, orders, kernel) for seed in range(runs)]
        return label, kernel, *np.quantile(scores, [0.5, 0.25, 0.75]).round(3)

    settings = [
        ("na=0, nb=7, nk=1", (0, 7, 1), "auto"),
        ("na=0, nb=7, nk=1", (0, 7, 1), "gaussian"),
        ("na=0, nk=1", (0, None, 1), "auto"),
        ("none", (), "auto"),
    ]
    print_table(["Orders given", "Kernel", "Median", "Q1", "Q3"], (row(*s) for s in settings))


def families(runs=40):
    """Median NMAE on random systems, of the default kernel / the Gaussian one (and the wins)."""

    def cell(family, samples):
        scores = []
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            system, train, test = case(family, seed, samples, 500)
            orders = system.na, system.nb, 1
            models = (rs.narx(rs.Data(*train), *orders, kernel=k) for k in ("auto", "gaussian"))
            scores.append([nmae(model, *test) for model in models])
        default, gaussian = np.array(scores).T
        return f"{np.median(default):.3f} / {np.median(gaussian):.3f} ({sum(default < gaussian)})"

    rows = ((f.__name__, cell(f, 30), cell(f, 100)) for f in (*UNSEEN, *DESIGN))
    print_table(["Family", "30 samples", "100 samples"], rows)


STEPS = {
    "rational": lambda y1, y2, u1, u2, u3: (
        y1 * y2 * (y1 + 2.5) / (1 + y1**2 + y2**2) / 2 + u1 + 0.3 * u2 * u3
    ),
    "saturating": lambda y1, y2, u1, u2, u3: (
        0.9 * y1 - 0.3 * y2 + np.tanh(1.5 * u1 + 0.8 * u2 - 0.5 * u3)
    ),
}


def disturbed(name, samples, noise, seed):
    """A system of STEPS under a uniform input, with noise in its equation."""
    rng, step, y = np.random.default_rng(seed), STEPS[name], [0.0] * 3
    u = rng.uniform(-1.5, 1.5, samples).tolist()
    for t, e in enumerate((noise * rng.normal(size=samples - 3)).tolist(), 3):
        y.append(step(y[-1], y[-2], u[t - 1], u[t - 2], u[t - 3]) + e)
    return rs.Data(np.array(u), np.array(y))


def peer(name, ard=""):
    """2,000 samples to fit and 10,000 to run free, beside scikit-learn's Gaussian process."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    train, test = disturbed(name, 2000, 0.1, FIRST_SEED), disturbed(name, 10_003, 0, FIRST_SEED + 1)
    x = np.hstack([past(train.y, 2), past(train.u, 3)])[3:]
    kernel = ConstantKernel() * RBF(np.ones(5) if ard else 1.0) + WhiteKernel(0.1)

    def run_peer(process):
        y, u = [*test.y[:3]], test.u
        for t in range(3, len(u)):
            y.append(process.predict(np.array([[y[-1], y[-2], u[t - 1], u[t - 2], u[t - 3]]]))[0])
        return y[3:]

    def run_own(model):
        return model.forecast(test[:3], test.u[3:])

    def row(label, fit, run):
        model, fitting = timed(fit, 1)
        y, running = timed(lambda: run(model))
        error = np.sqrt(np.mean((y - test.y[3:]) ** 2))
        return name, label, f"{fitting:.3g}", f"{1e3 * running:.3g}", f"{error:.4f}"

    run_own(rs.narx(train[:50], 2, 3, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    rows = [
        row("rs.narx", lambda: rs.narx(train, 2, 3, 1), run_own),
        row("rs.narx, gaussian", lambda: rs.narx(train, 2, 3, 1, kernel="gaussian"), run_own),
        row(f"scikit-learn {ard}", lambda: process.fit(x, train.y[3:]), run_peer),
    ]
    print_table(["System", "Method", "Fit, s", "Free run, ms", "RMSE"], rows)


def long():
    """Time and peak memory against the length of the record."""
    whole = disturbed("saturating", 10**6, 0.1, FIRST_SEED)
    test = disturbed("saturating", 5000, 0, FIRST_SEED + 1)

    def row(samples):
        tracemalloc.start()
        began = time.perf_counter()
        model = rs.narx(whole[:samples], 2, 3, 1)
        seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        error = np.std(model.forecast(test[:3], test.u[3:]) - test.y[3:])
        centres = len(model.system.expansions[0].basis)
        return f"{samples:,}", f"{seconds:.2g}", f"{peak / 1e6:.0f}", centres, f"{error:.4f}"

    rs.narx(whole[:50], 2, 3, 1).simulate(test.u)
    print_table(["Samples", "Fit, s", "Peak, MB", "Centres", "RMSE"], map(row, 10 ** np.r_[2:7]))


def public():
    """rs.narx(train), with nothing given, in free run on the official test records."""
    folder = records() / "nonlinear"
    silverbox = rs.read(folder / "SNLS80mV.mat", inputs=["V1"], outputs=["V2"])
    table = np.genfromtxt(folder / "dataBenchmark.csv", delimiter=",", skip_header=1)
    drives = rs.read(folder / "DATAUNIF.csv", inputs=["u11"], outputs=["z11"])
    splits = [
        ("Silverbox, V", silverbox[40650:105712], silverbox[105712:127400], 50),
        ("Cascaded Tanks, V", rs.Data(*table[:, [0, 2]].T), rs.Data(*table[:, [1, 3]].T), 50),
        ("Coupled Electric Drives, first", drives[:400], drives[400:], 10),
    ]

    def row(name, train, test, state):
        began = time.process_time()
        model = rs.narx(train)
        seconds, y = time.process_time() - began, model.forecast(test[:state], test.u[state:])
        error, fit = np.sqrt(np.mean((y - test.y[state:]) ** 2)), fit_percent(test.y[state:], y)
        orders = ", ".join(map(str, model.report.orders.values()))
        return name, orders, f"{error:.3g}", f"{fit:.1f}", f"{seconds:.2g}"

    print_table(["Record", "na, nb, nk", "RMSE", "Fit, %", "CPU, s"], (row(*s) for s in splits))


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.FitWarning)
    parts = {part.__name__: part for part in (paper, families, peer, long, public)}
    parts[sys.argv[1]](*sys.argv[2:])
