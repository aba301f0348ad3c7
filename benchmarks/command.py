"""Time the command: one fit beside two imports, and a fleet on one worker and on two.

python benchmarks/command.py [--files N] [--samples N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, timed

import regsysid as rs


def write(folder, samples, seed):
    data, path = rs.example(samples, seed), folder / f"heater-{samples}-{seed}.csv"
    table = np.c_[data.time, data.u, data.y]
    np.savetxt(path, table, "%.3f", ",", header="Time (s),u,y", comments="")
    return path


def seconds(*command, repeats):
    def run():
        subprocess.run(command, check=True, capture_output=True)

    return timed(run, seconds=np.inf, repeats=repeats)[1]


def rows(folder, files, samples):
    regsysid = Path(sys.executable).with_name("regsysid")
    fit = [regsysid, "fit", "--input", "u", "--output", "y", "--out", folder / "out"]
    one = write(folder, 1000, 0)
    seconds(*fit, one, repeats=1)  # compiles, if this is the first run
    imports = seconds(sys.executable, "-c", "import scipy.signal, matplotlib.pyplot", repeats=3)
    warm = seconds(*fit, one, repeats=3)
    yield "import scipy.signal, matplotlib.pyplot", f"{imports:.2f}", ""
    yield "regsysid fit, 1,000 samples", f"{warm:.2f}", f"{warm / imports:.2f}× the imports"

    fleet = [write(folder, samples, seed) for seed in range(files)]
    alone, two = (seconds(*fit, *fleet, "--jobs", jobs, repeats=1) for jobs in "12")
    yield f"{files} files of {samples:,} samples, --jobs 1", f"{alone:.1f}", ""
    yield "the same, --jobs 2", f"{two:.1f}", f"{alone / two:.2f}× as fast"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--samples", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = rows(Path(scratch), arguments.files, arguments.samples)
        print_table(("Command", "Seconds", "Ratio"), found)
