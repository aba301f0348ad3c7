"""Time rs.read beside pandas, which has to be told each file's layout, and measure its memory.

python benchmarks/reading.py [ROWS [FILE...]]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import print_table, timed

import regsysid as rs

DAY_FIRST = "%d/%m/%Y %H:%M:%S"
PEAK = """
import re, sys, regsysid as rs
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
read, before = rs.read, peak()
read(sys.argv[1], "u", "y")
print((peak() - before) * 1024)
"""


def cases(rows):
    """For each kind of file: its table, how Polars writes it, and what pandas must be told."""
    generator = np.random.default_rng(0)
    u, y = generator.standard_normal((2, rows)).round(5)
    plain = pl.DataFrame({"Time": np.arange(rows) / 100, "u": u, "y": y})
    dated = plain.with_columns(Time=np.datetime64("2024-01-01", "ms") + 1000 * np.arange(rows))
    rough = plain.with_columns((pl.col("Time") + generator.normal(0, 5e-4, rows)).round(4))
    holed = plain.with_columns(plain["u"].clone().scatter(rows // 2, None))
    return {
        "Commas": (plain, {}, {}),
        "Semicolons, decimal commas": (
            plain,
            {"separator": ";", "decimal_comma": True},
            {"sep": ";", "decimal": ","},
        ),
        "Every cell quoted": (plain, {"quote_style": "always"}, {}),
        "ISO dates": (dated, {}, {"parse_dates": ["Time"]}),
        "Day-first dates": (
            dated,
            {"datetime_format": DAY_FIRST},
            {"parse_dates": ["Time"], "date_format": DAY_FIRST},
        ),
        "Jitter, 0.1% of rows lost": (rough.filter(generator.random(rows) > 1e-3), {}, {}),
        "One `Bad Input`": (holed, {"null_value": "Bad Input"}, {"na_values": "Bad Input"}),
        "A blank line after each row": (plain, {"line_terminator": "\n\n"}, {}),
        "A comment after each row": (plain, {"line_terminator": "\n# ok\n"}, {"comment": "#"}),
    }


def measure(path, rows, names):
    kinds = cases(rows)
    for name in names or kinds:
        table, writing, telling = kinds[name]
        table.write_csv(path, **writing)
        data, ours = timed(partial(rs.read, path, "u", "y"), 9, 5, time.process_time)
        _, theirs = timed(partial(pd.read_csv, path, **telling), 9, 5, time.process_time)
        assert np.array_equal(data.y[~np.isnan(data.y)], table["y"])
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
        sizes = (f"{size / 1e6:.0f}" for size in (path.stat().st_size, peak))
        yield name, f"{ours:.3f}", f"{theirs:.3f}", *sizes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = int(float(sys.argv[1])) if sys.argv[1:] else 1_000_000
        header = ["File", "`rs.read`, s", "`pandas.read_csv`, s", "File, MB", "Memory, MB"]
        print_table(header, measure(Path(folder) / "log.csv", rows, sys.argv[2:]))
