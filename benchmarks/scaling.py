"""Time every operation as the record grows, with its peak memory, beside a floor and the peers.

python benchmarks/scaling.py [NAME...] [--without NAME...] [--peers] [--channels 1 5] [--seconds S]

A row ends before a call that is expected to take over S seconds, and a call is cut off at 3 S.
Times are CPU times with one BLAS thread. The cut-off needs Unix.
"""

import argparse
import contextlib
import signal
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from functools import cache
from itertools import pairwise

from harness import print_table, silenced
from operations import WITHOUT_RECORD, fitted, floor, operations, record
from threadpoolctl import threadpool_limits

import regsysid as rs

SIZES = [10**power for power in range(2, 7)]
PEER_SECONDS = 8
SLOW = 20
"""A call that is expected to take more seconds is made once, for its time and its memory."""


def cpu_seconds(call):
    """Results are kept, so that short ones too are written to fresh memory, as long ones are."""
    times, results = [], []
    while len(times) < 15 and sum(times) < 0.4:
        began = time.process_time()
        results.append(call())
        times.append(time.process_time() - began)
    return min(times)


def traced(call):
    """The CPU seconds and the peak megabytes of one call."""
    tracemalloc.start()
    try:
        began = time.process_time()
        call()
        return time.process_time() - began, tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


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


def seconds_by_size(prepare, records, limit, refusal=rs.RegsysidError):
    """The time on each record that is reached, or why there is none; and any peak memory."""
    found, peaks, times, expected = {}, {}, [], 0
    for data in records:
        try:
            call = prepare(data)
            if not times:
                with cut_off(5 * limit + 60):
                    call()  # imports and compiles
            with cut_off(3 * limit):
                if expected > SLOW:
                    seconds, peaks[len(data)] = traced(call)
                times.append(seconds if expected > SLOW else cpu_seconds(call))
        except refusal:
            found[len(data)] = "refused"
            continue
        except CutOff:
            found[len(data)] = f"> {rounded(3e3 * limit)}"
            break
        found[len(data)] = times[-1]
        # A straight line through the last two times gives the next.
        if len(times) > 1 and (expected := times[-1] + 10 * max(times[-1] - times[-2], 0)) > limit:
            break
    return found, peaks


def numbers(found):
    return {size: time for size, time in found.items() if not isinstance(time, str)}


@cache
def floor_seconds(data):
    return cpu_seconds(floor(data))


def own_row(prepare, records, found, peaks):
    """Milliseconds at each size, their worst growth, the ratio to the floor, and peak memory."""
    times = numbers(found)
    cells = [rounded(1e3 * times[n]) if n in times else found.get(n, "") for n in SIZES]
    cells = [cell + "†" * (n in peaks) for cell, n in zip(cells, SIZES, strict=True)]
    if len(reached := [data for data in records if len(data) in times]) < 2:
        return [*cells, *[""] * 4]
    growth = max(after / before for before, after in pairwise(times.values()))
    floors = times[len(reached[-1])] / floor_seconds(reached[-1])
    small, large = (peaks.get(len(data)) or traced(prepare(data))[1] for data in reached[-2:])
    return [*cells, f"{growth:.1f}", rounded(floors), rounded(large), f"{large / small:.1f}"]


def peer_row(libraries, records, ours):
    """At each size, how many times as long as ours the fastest other library takes."""
    times = {
        library: numbers(seconds_by_size(prepare, records, PEER_SECONDS, Exception)[0])
        for library, prepare in libraries.items()
    }
    best = {n: min(((t[n], k) for k, t in times.items() if n in t), default=None) for n in ours}
    names = dict.fromkeys(pair[1] for pair in best.values() if pair)
    cells = [f"{rounded(best[n][0] / ours[n])}×" if best.get(n) else "" for n in SIZES]
    return [f"↳ {', '.join(names)}", *cells, *[""] * 4]


def rows(channels, options):
    records = [record(size, channels, options.seed) for size in SIZES]
    for name, prepare in operations(options.seed):
        if name.startswith(options.names) and name not in options.without:
            found, peaks = seconds_by_size(prepare, records, options.seconds)
            yield name, *own_row(prepare, records, found, peaks)
            if options.peers:
                from peers import peers

                if libraries := peers(name, fitted("linear", channels, options.seed)):
                    with silenced():
                        row = peer_row(libraries, records, numbers(found))
                    yield row


def without_record(name, channels, seed):
    """Milliseconds of a method, on a copy of the model that has cached nothing."""
    model = fitted(name.split()[0], channels, seed)
    try:
        WITHOUT_RECORD[name](model)
    except rs.RegsysidError:
        return "refused"
    return rounded(1e3 * cpu_seconds(lambda: WITHOUT_RECORD[name](replace(model))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only the rows that start with one of these.")
    parser.add_argument("--without", nargs="+", default=[], help="Leave out these rows.")
    parser.add_argument("--peers", action="store_true", help="Time other libraries too.")
    parser.add_argument("--channels", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--seconds", type=float, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.names = tuple(options.names) or ("",)
    warnings.simplefilter("ignore")
    header = [*(f"{size:,}" for size in SIZES), "Time, ×", "Floors", "Peak MB", "Memory, ×"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), threadpool_limits(1):
        for n in options.channels:
            print_table([f"{n} × {n}", *header], rows(n, options))
            print()
        if names := [name for name in WITHOUT_RECORD if name.startswith(options.names)]:
            table = (
                [name, *(without_record(name, n, options.seed) for n in options.channels)]
                for name in names
            )
            print_table(["Method", *(f"{n} × {n}, ms" for n in options.channels)], table)
