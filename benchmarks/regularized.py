"""Speed, accuracy and bands of rs.fir and rs.arx: python benchmarks/regularized.py [PART...]

The parts "impulseest", "least-squares" and "running" need the peers.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import harness
import numpy as np
from banks import BANKS, case
from harness import fit_percent, print_table, records
from scipy.signal import butter, correlate, lfilter
from threadpoolctl import threadpool_limits

import regsysid as rs
from regsysid.studies.systems import random_system

timed = partial(harness.timed, repeats=200, clock=time.process_time)


def signals(samples, seed=0):
    """A record in mid-run, with a white input and a tenth of the output's power in noise."""
    rng = np.random.default_rng([samples, seed])
    truth = random_system(rng, 30, ("disc", "low")[seed % 2]).impulse(200)
    u = rng.normal(size=samples + 199)
    return u[199:], np.convolve(u, truth, "valid") + np.sqrt(0.1) * rng.normal(size=samples), truth


def low_pass(samples, seed):
    """The same for a second-order Butterworth filter."""
    truth = lfilter(*butter(2, 0.2), np.eye(1, 200)[0])
    u, e = np.random.default_rng([samples, seed]).normal(size=(2, samples + 199))
    y = np.convolve(u, truth, "valid")
    return u[199:], y + np.sqrt(0.1) * y.std() * e[199:], truth


def ours(estimator, u, y, *orders, **options):
    """A call that includes making the record."""
    return lambda: estimator(rs.Data(u, y), *orders, **options)


def ms(seconds):
    return f"{1e3 * seconds:,.{sum(seconds < edge for edge in (1e-4, 0.01, 0.1))}f}"


def impulseest():
    from impulseest import impulseest as peer

    def row(samples, n, kind, systems):
        found = []
        for seed in range(systems):
            u, y, truth = {"order 30": signals, "Butterworth": low_pass}[kind](samples, seed)
            fit = ours(rs.fir, u, y, nb=n, nk=0)
            model, own = timed(fit, 0.05)
            full = timed(lambda fit=fit: fit().covariance, 0.05)[1]
            response, other = timed(partial(peer, u, y, n, "TC"), repeats=1)
            fits = [fit_percent(truth[:n], g) for g in (model.b, np.ravel(response))]
            found.append([own, full, other, *fits])
        own, full, other, *fits = np.mean(found, axis=0)
        sizes = f"{samples:,}", n, kind, systems
        times = ms(own), ms(full), ms(other), f"{other / own:,.0f}×"
        return *sizes, *times, *(f"{f:.2f}" for f in fits)

    header = "Samples", "n", "System", "Records", "Ours, ms", "With covariance", "Peer, ms"
    header += "Ratio", "Fit", "Its fit"
    rs.fir(rs.Data(*signals(210)[:2]))  # The first call loads the compiled loops.
    sizes = [(210, 60, "Butterworth", 20), (210, 60, "order 30", 20)]
    sizes += [(1000, 100, "order 30", 10), (10**5, 100, "order 30", 2)]
    print_table(header, (row(*size) for size in sizes))


def least_squares():
    import llsi
    import pysib
    from sippy_unipi import system_identification

    def row(samples, n):
        u, y, _ = signals(samples)
        calls = [
            ours(rs.arx, u, y, n, n, 1, prior=None),
            partial(pysib.arx, u, y, n, n, 1),
            lambda: llsi.sysid(llsi.SysIdData(Ts=1.0, u=u, y=y), "y", "u", (n, n, 1), method="arx"),
            partial(system_identification, y, u, "ARX", ARX_orders=[n, n, 0]),
        ]
        own, *others = (timed(call, 0.1)[1] for call in calls[: 4 if samples < 10**6 else 3])
        times = [*map(ms, [own, *others]), ""][:4]
        return f"{samples:,}", n, *times, f"{min(others) / own:.2f}×"

    header = "Samples", "na = nb", "Ours, ms", "pysib", "llsi", "SIPPY", "Ratio to the fastest"
    row(100, 4)  # The peers import on their first call.
    print_table(header, (row(10**k, n) for n in (4, 30) for k in (3, 4, 5, 6)))


def running():
    import pysib

    def row(samples, n):
        model = rs.arx(rs.Data(*signals(1000)[:2]), n, n, 1, prior=None, offset=False)
        u, y, _ = signals(samples, seed=2)
        data, one = rs.Data(u, y), np.ones(1)
        peer = {"A": model.a, "B": model.b, "C": one, "D": one, "F": one}
        calls = [
            partial(model.simulate, u),
            partial(pysib.simulate, u, peer),
            partial(lfilter, model.b, model.a, u),
            partial(model.predict, data),
            partial(pysib.predict, u, y, peer),
        ]
        results, times = zip(*(timed(call, 0.1) for call in calls), strict=True)
        assert np.allclose(results[0][-9:], results[1][-9:], atol=1e-4)
        assert np.allclose(results[3][-9:], results[4][-9:])
        return f"{samples:,}", n, *map(ms, times)

    header = "Samples", "na = nb", "`simulate`", "pysib", "`lfilter`", "`predict`", "pysib"
    row(10**4, 4)
    print_table(header, (row(10**k, n) for n in (4, 30) for k in (3, 4, 5, 6)))


def long():
    u, y, _ = signals(10**7)
    own = timed(ours(rs.fir, u, y, 100, 0), 1)[1]
    floor = timed(lambda: (correlate(u, u), correlate(y, u)), 3)[1]
    header = "`fir`, ms", "Two `correlate` calls, ms", "Share"
    print_table(header, [(ms(own), ms(floor), f"{own / floor:.2f}")])


def _block(number, size=10**6):
    u, e = np.random.default_rng(number).standard_normal((2, size))
    return np.column_stack([u, lfilter([0, 0.2], [1, -0.8], u) + 0.1 * e])


def _out_of_memory(kind, data):
    began = time.perf_counter()
    model = rs.fir(data(), 100, 0)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row = kind, f"{model.report.samples:,}", f"{seconds:.1f}", peak // 1024, f"{model.gain:.4f}"
    print_table(("Source", "Samples", "Seconds", "Peak, MB", "Gain (truth 1)"), [row])


def dask():
    import dask.array as da
    from dask import delayed

    x = da.concatenate([da.from_delayed(delayed(_block)(k), (10**6, 2), float) for k in range(100)])
    _out_of_memory("Dask", lambda: rs.Data(x[:, 0], x[:, 1]))


def parquet():
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.parquet"
        blocks = [pl.DataFrame(_block(0), ["u", "y"]).lazy()] * 100
        pl.concat(blocks).sink_parquet(path, compression="uncompressed")
        _out_of_memory("Parquet", lambda: rs.read(path, "u", "y"))


def bands(runs=100):
    def row(bank, pole):
        cases = [case(bank, run, seed=2, noise_pole=pole) for run in range(runs)]
        cells = []
        for estimator in rs.fir, rs.arx:
            pairs = [(each, estimator(each.data)) for each in cases]
            fit, *held = np.mean([(c.fit(m), *c.coverage(m)) for c, m in pairs], axis=0)
            cells += [f"{fit:.1f}", " / ".join(f"{100 * share:.1f}" for share in held)]
        return *bank, "coloured" if pole else "white", *cells

    header = "Poles", "SNR", "Input", "Noise", "`fir` fit", "held", "`arx` fit", "held"
    print_table(header, (row(bank, pole) for pole in (0.0, 0.8) for bank in BANKS))


def matlab():
    from scipy.io import loadmat

    def stored(name):
        found = loadmat(records() / "matlab" / name, squeeze_me=True)
        return found, rs.Data(found["u_estimation"], found["y_estimation"])

    (one, first), (two, second) = map(
        stored, ["arx_example_part_one.mat", "additional_example1_fir.mat"]
    )
    plain, truth = rs.arx(first, 2, 3, 0, None, offset=False), two["g_true"]
    misses = {
        "ARX(2, 3) from MATLAB's": np.r_[plain.a - one["a_ML"], plain.b - one["b_ML"]],
        "FIR(13) from MATLAB's": rs.fir(second, 13, 0, None, offset=False).b - two["b_ML0"],
        "TC-FIR(35) from the truth": rs.fir(second, 35, 0).impulse(len(truth)).value - truth,
    }
    print_table(("Case", "2-norm"), [(k, f"{np.linalg.norm(v):.3g}") for k, v in misses.items()])


PARTS = impulseest, least_squares, running, long, dask, parquet, bands, matlab

if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in PARTS}
    for name in sys.argv[1:] or [name for name in parts if name not in ("dask", "parquet")]:
        with threadpool_limits(1):
            parts[name]()
        print()
