"""rs.identify(nonlinear=True) beside SysIdentPy, on the records of nonlinearbenchmark.org.

python benchmarks/nonlinear.py [RECORD...] [--only LIBRARY]
"""

import argparse
import itertools
import math
import resource
import time
import warnings

import numpy as np
from harness import print_table, records
from scipy.io import loadmat

import regsysid as rs


def silverbox(folder):
    file = loadmat(folder / "SNLS80mV.mat")
    x = np.c_[file["V1"].ravel(), 1e3 * file["V2"].ravel()]
    return [x[40650:105712]], [x[105712:127400], x[100:40575], x[100:32100]], 50


def wiener_hammerstein(folder):
    file = loadmat(folder / "WienerHammerBenchMark.mat")
    x = np.c_[file["uBenchMark"].ravel(), 1e3 * file["yBenchMark"].ravel()]
    return [x[5200:105200]], [x[105200:184000]], 50


def emps(folder):
    files = (loadmat(folder / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    train, test = (np.c_[file["vir"].ravel(), 1e3 * file["qm"].ravel()] for file in files)
    return [train], [test], 20


def tanks(folder):
    x = np.genfromtxt(folder / "dataBenchmark.csv", delimiter=",", skip_header=1)
    return [x[:, [0, 2]]], [x[:, [1, 3]]], 50


def drives(folder):
    x = np.genfromtxt(folder / "DATAUNIF.csv", delimiter=",", skip_header=1)
    runs = x[:, [0, 2]], x[:, [1, 3]]
    return [run[:400] for run in runs], [run[400:] for run in runs], 10


# Each gives the training runs, the tests, and the samples of a test that set the state.
RECORDS = {load.__name__: load for load in (tanks, drives, emps, silverbox, wiener_hammerstein)}


def rmse(errors):
    return float(np.nan_to_num(np.sqrt(np.mean(errors**2)), nan=math.inf, posinf=math.inf))


def ours(model, test, state):
    past = rs.Data(u=test[:state, 0], y=test[:state, 1])
    return rmse(test[state:, 1] - model.simulate(test[state:, 0], start=past))


def advanced(x):
    """The input a sample early, because SysIdentPy's lags start at 1 and ours at 0."""
    return np.c_[np.r_[x[1:, 0], x[-1, 0]], x[:, 1]]


def theirs(model, test, state):
    run = advanced(test)[state - model.max_lag :]
    simulated = model.predict(X=run[:, :1], y=run[: model.max_lag, 1:])
    return rmse((run[:, 1:] - simulated)[model.max_lag :])


def frols(train):
    """Polynomial NARX, with the lags, degree and size that run best on held-back samples."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def fit(x, lags, degree, terms):
        model = FROLS(
            ylag=lags,
            xlag=lags + 1,
            order_selection=False,
            n_terms=min(terms, math.comb(2 * lags + 1 + degree, degree)),
            basis_function=Polynomial(degree=degree),
            estimator=LeastSquares(),
        )
        return model.fit(X=advanced(x)[:, :1], y=x[:, 1:])

    x = np.concatenate(train)
    head, tail = np.split(x[:8000], [len(x[:8000]) * 3 // 4])
    shapes = [*itertools.product((2, 3, 4, 6), (2, 3)), (9, 1), (9, 2)]
    choices = [(*shape, terms) for shape, terms in itertools.product(shapes, (6, 12, 24, 60))]
    best = min(choices, key=lambda choice: theirs(fit(head, *choice), tail, 10))
    whole = fit(x, *best)
    return whole if theirs(whole, tail, 10) < math.inf else fit(head, *best)


def identified(train):
    data = rs.Data(u=[x[:, 0] for x in train], y=[x[:, 1] for x in train])
    return rs.identify(data, nonlinear=True)


LIBRARIES = {"regsysid": (identified, ours), "SysIdentPy": (frols, theirs)}


def row(library, name):
    train, tests, state = RECORDS[name](records() / "nonlinear")
    (fit, score), began = LIBRARIES[library], time.process_time()
    model = fit(train)
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    errors = " / ".join(f"{score(model, test, state):.3g}" for test in tests)
    title = model.describe().title if library == "regsysid" else f"{model.n_terms} terms"
    return library, name, title, errors, f"{seconds:.0f}", peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RECORDS), help=", ".join(RECORDS))
    parser.add_argument("--only", choices=LIBRARIES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pairs = itertools.product([options.only] if options.only else LIBRARIES, options.names)
    header = "Library", "Record", "Model", "RMSE", "CPU s", "Peak MB so far"
    print_table(header, itertools.starmap(row, pairs))
