"""rs.identify(nonlinear=True) beside SysIdentPy, on the records of nonlinearbenchmark.org.

python benchmarks/nonlinear.py [RECORD...] [--save FOLDER]
"""

import argparse
import itertools
import math
import resource
import time
import warnings
from pathlib import Path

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


def theirs(model, test, state):
    run = test[state - model.max_lag :]
    simulated = model.predict(X=run[:, :1], y=run[: model.max_lag, 1:])
    return rmse((run[:, 1:] - simulated)[model.max_lag :])


def frols(train):
    """Polynomial NARX, with the lags, degree and size that run best on held-back samples."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def fit(x, lags, degree, terms):
        terms = min(terms, math.comb(2 * lags + degree, degree))
        basis = Polynomial(degree=degree)
        model = FROLS(
            ylag=lags,
            xlag=lags,
            order_selection=False,
            n_terms=terms,
            basis_function=basis,
            estimator=LeastSquares(),
        )
        return model.fit(X=x[:, :1], y=x[:, 1:])

    x = np.concatenate(train)
    head, tail = np.split(x[:8000], [len(x[:8000]) * 3 // 4])
    shapes = [(2, 2), (2, 3), (4, 2), (4, 3), (9, 2)]
    choices = [(*shape, terms) for shape, terms in itertools.product(shapes, (8, 24))]
    return fit(x, *min(choices, key=lambda choice: theirs(fit(head, *choice), tail, 10)))


def cpu_timed(call):
    began = time.process_time()
    return call(), f"{time.process_time() - began:.0f}"


def row(name, folder):
    train, tests, state = RECORDS[name](records() / "nonlinear")
    data = rs.Data(u=[x[:, 0] for x in train], y=[x[:, 1] for x in train])
    model, seconds = cpu_timed(lambda: rs.identify(data, nonlinear=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    if folder:
        model.save(folder / f"{name}.json")
    peer, peer_seconds = cpu_timed(lambda: frols(train))
    own, other = (
        " / ".join(f"{score(fitted, test, state):.3g}" for test in tests)
        for score, fitted in ((ours, model), (theirs, peer))
    )
    return name, model.describe().title, own, seconds, peak, other, peer_seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RECORDS), help=", ".join(RECORDS))
    parser.add_argument("--save", type=Path, help="a folder for the models")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header = "Record", "Model", "RMSE", "CPU s", "Peak MB so far", "SysIdentPy", "CPU s"
    print_table(header, (row(name, options.save) for name in options.names))
