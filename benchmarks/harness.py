"""What every benchmark shares: the records, a timer, a score and a table."""

import contextlib
import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np


def records():
    """The folder of public records. Without one, the benchmark is skipped."""
    if not os.environ.get("REGSYSID_DATA"):
        print("Skipped: set REGSYSID_DATA to the folder of public records.")
        sys.exit(0)
    return Path(os.environ["REGSYSID_DATA"])


def timed(call, seconds=0.2, repeats=25, clock=time.perf_counter):
    """The result of a call and its median time, over repeats that fit in the given seconds."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        began = clock()
        result = call()
        times.append(clock() - began)
    return result, float(np.median(times))


@contextlib.contextmanager
def silenced():
    """Some peers print as they go, one of them from C."""
    sys.stdout.flush()
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
        os.dup2(nowhere.fileno(), 1)
        yield
        ctypes.CDLL(None).fflush(None)
    os.dup2(kept, 1)
    os.close(kept)


def fit_percent(truth, estimate):
    """100·(1 − ‖truth − estimate‖ / ‖truth − its mean‖), averaged over channels."""
    miss = np.linalg.norm(truth - estimate, axis=0)
    return float(np.mean(100 * (1 - miss / np.linalg.norm(truth - truth.mean(axis=0), axis=0))))


def print_table(header, rows):
    """Print a Markdown table, row by row as the rows are computed."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
