"""What missing and wild outputs cost each estimator, on the banks of random systems.

python benchmarks/hard_data.py [RUNS_A_BANK] [ESTIMATOR...]
"""

import sys
import warnings
from functools import partial

import numpy as np
from banks import BANKS, case
from harness import print_table

import regsysid as rs

ESTIMATORS = {
    "identify": rs.identify,
    "fir": rs.fir,
    "arx": rs.arx,
    "oe": partial(rs.oe, nb=3, nf=3, nk=1),
    "armax": partial(rs.armax, na=3, nb=3, nc=3, nk=1),
    "bj": partial(rs.bj, nb=3, nc=1, nd=1, nf=3, nk=1),
    "state_space": partial(rs.state_space, order=3, nk=1),
}


def spoiled(data, generator):
    """The record with 5% of its outputs missing, and with 1% of them replaced by spikes."""
    missing, wild, samples = data.y.copy(), data.y.copy(), len(data)
    missing[generator.choice(samples, round(0.05 * samples), replace=False)] = np.nan
    spikes = generator.choice(samples, round(0.01 * samples), replace=False)
    wild[spikes] = data.y.mean() + 20 * data.y.std() * generator.choice([-1, 1], len(spikes))
    return rs.Data(data.u, missing), rs.Data(data.u, wild)


def measure(name, runs):
    generator, fits = np.random.default_rng(0), []
    for each in (case(bank, run) for bank in BANKS for run in range(runs)):
        records = (each.data, *spoiled(each.data, generator))
        fits.append([each.fit(ESTIMATORS[name](data)) for data in records])
    clean, *others = np.transpose(fits)
    drops = [clean - fit for fit in others]
    cells = [f"{drop.mean():.1f} ± {drop.std(ddof=1) / len(drop) ** 0.5:.1f}" for drop in drops]
    return f"`{name}`", f"{clean.mean():.1f}", *cells


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.FitWarning)
    runs = int(sys.argv[1]) if sys.argv[1:] else 10
    header = ["Estimator", "Mean fit, clean", "Drop, 5% missing", "Drop, 1% spikes"]
    print_table(header, (measure(name, runs) for name in sys.argv[2:] or ESTIMATORS))
