"""Time the command: its start, a fleet and a study on one worker and on two, and BLAS threads.

python benchmarks/command.py start | fleet [--files N] [--samples N] | study [--runs N] | threads
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import chdir

import numpy as np
from harness import print_table, timed

import regsysid as rs

STUDY = [sys.executable, "-m", "regsysid", "study", "ljung-fir"]
FIT = [sys.executable, "-m", "regsysid", "fit", "--input", "u", "--output", "y"]
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def write(samples, seed=0):
    data, path = rs.example(samples, seed), f"heater-{samples}-{seed}.csv"
    table = np.c_[data.time, data.u, data.y]
    np.savetxt(path, table, "%.3f", ",", header="Time (s),u,y", comments="")
    return path


def seconds(*command, repeats=3, threads=None):
    environment = {name: value for name, value in os.environ.items() if name not in THREADS}
    environment |= dict.fromkeys(THREADS, threads) if threads else {}

    def run():
        subprocess.run(command, check=True, capture_output=True, env=environment)

    return timed(run, seconds=np.inf, repeats=repeats)[1]


def beside(base, base_seconds, other, other_seconds):
    yield base, f"{base_seconds:.2f}", ""
    yield other, f"{other_seconds:.2f}", f"{other_seconds / base_seconds:.2f}"


def start(_):
    def python(code):
        return f"`{code}`", seconds(sys.executable, "-c", code)

    yield from beside(*python("import scipy.signal"), *python("import regsysid"))
    fit = "`regsysid fit`, 1,000 samples", seconds(*FIT, write(1000))
    yield from beside(*python("import scipy.signal, matplotlib.pyplot"), *fit)


def fleet(arguments):
    files = [write(arguments.samples, seed) for seed in range(arguments.files)]
    one, two = (seconds(*FIT, *files, "--jobs", jobs, repeats=1) for jobs in "12")
    name = f"{arguments.files} files of {arguments.samples:,} samples"
    yield from beside(f"{name}, `--jobs 2`", two, "The same, `--jobs 1`", one)


def study(arguments):
    def run(runs, jobs):
        options = f"--runs {runs} --jobs {jobs} --out study-{runs}-{jobs}"
        return seconds(*STUDY, *options.split(), repeats=1)

    run(1, 1)  # compiles
    name, runs = f"`ljung-fir`, {arguments.runs} runs", arguments.runs
    yield from beside(f"{name}, `--jobs 2`", run(runs, 2), "The same, `--jobs 1`", run(runs, 1))


def threads(_):
    for samples in (1000, 100_000):
        file = write(samples)
        one, default = (seconds(*FIT, file, threads=count) for count in ("1", None))
        name = f"`regsysid fit`, {samples:,} samples, one thread"
        yield from beside(name, one, "The same, default threads", default)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, fleet, study, threads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--files", type=int, default=40)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=600)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        seconds(*FIT, write(1000), repeats=1)  # compiles, if this is the first run
        print_table(("Command", "Seconds", "Ratio"), parts[arguments.part](arguments))
