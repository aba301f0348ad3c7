"""Workbooks, MATLAB files, Parquet, dataframes, and the records of other people's loggers."""

import json
from dataclasses import asdict
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

import regsysid as rs

U, Y = np.array([1.234, -2.5, 1e-9, 4.0] * 5), np.arange(20) / 8
DATES = [datetime(2024, 1, 2, 23, 59, 55) + timedelta(seconds=k / 2) for k in range(20)]


def assert_is_the_record(data):
    assert data.dt == 0.5
    assert_array_equal(data.u, U)
    assert_array_equal(data.y, Y)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "clock",
    [DATES, [d.time() for d in DATES], [d - DATES[0] for d in DATES], np.arange(20) / 2],
    ids=[datetime.__name__, time.__name__, timedelta.__name__, "seconds"],
)
def test_a_workbook_is_read_from_the_sheet_with_those_columns(tmp_path, clock):
    texts = [str(y).replace(".", ",") for y in Y]
    rows = [[None, *row] for row in zip(clock, U, texts, strict=True)]
    sheet = [["Step test"], [], [None, "Time", "u", "y"], *rows, [None, "Total", 1, 2]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Gain", 2], ["Rate", 3]], Log=sheet)
    assert_is_the_record(rs.read(path, "u", "y"))


def test_a_csv_file_in_a_sheets_first_column_is_split(tmp_path):
    rows = [["t,u,y"], *([f"{k / 2},{U[k]},{Y[k]}"] for k in range(20))]
    assert_is_the_record(rs.read(workbook(tmp_path / "a.xlsx", Log=rows), "u", "y"))


def test_a_dataframes_levels_of_names_and_index_of_times():
    frame = pd.DataFrame({("u", "W"): U, ("y", "K"): Y}, index=np.arange(20) / 2)
    assert_is_the_record(rs.read(frame, "u", "y"))


def test_a_sheet_can_be_chosen_and_its_errors_are_missing(tmp_path):
    first, second = [["u"], [1], [2], [3]], [["u"], [4], ["#DIV/0!"], [6]]
    path = workbook(tmp_path / "a.xlsx", One=first, Two=second)
    assert "sheet=" in rs.read(path, "u").notes[0]
    assert_array_equal(rs.read(path, "u", sheet="two").u, [4, np.nan, 6])
    with pytest.raises(rs.DataError, match="'One', 'Two'"):
        rs.read(path, "u", sheet="Three")


@pytest.mark.parametrize(
    ("variables", "names", "options"),
    [
        ({"t": np.arange(20) / 2, "u": U, "y": Y[:, None], "gain": 3}, ("u", "y"), {}),
        ({"Ts": 0.5, "u": U, "y": Y, "other": np.ones(7)}, ("u", "y"), {}),
        ({"u": {"time": np.arange(20) / 2, "signals": {"values": U}}, "y": Y}, ("u", "y"), {}),
        ({"fs": 2, "m": np.c_[U, Y]}, ("m(1)", "m(2)"), {}),
        ({"m": np.array([np.arange(20) / 2, U, Y])}, (2, 3), {"variable": "m"}),
        ({"log": {"time": np.arange(20) / 2, "u": U, "y": Y}}, ("u", "log.y"), {}),
        ({"z": {"InputData": U, "OutputData": Y, "Ts": 500, "TimeUnit": "milliseconds"}}, (), {}),
    ],
)
def test_matlab_variables(tmp_path, variables, names, options):
    savemat(tmp_path / "a.mat", variables)
    assert_is_the_record(rs.read(tmp_path / "a.mat", *names, **options))


def cell(*entries):
    array = np.empty(len(entries), dtype=object)
    array[:] = entries
    return array


def test_an_iddata_brings_its_names_units_and_experiments(tmp_path):
    record = {
        "InputData": cell(np.c_[U, Y], np.c_[U, Y][:9]),
        "OutputData": cell(Y, Y[:9]),
        "InputName": cell("Valve", "Fan"),
        "OutputUnit": cell("K"),
        "Ts": cell(0.5, 0.5),
    }
    savemat(tmp_path / "a.mat", {"one": record, "two": record})
    with pytest.raises(rs.DataError, match=r"'one', 'two'\. Choose one with variable="):
        rs.read(tmp_path / "a.mat", "Valve", "y1")
    data = rs.read(tmp_path / "a.mat", variable="two")
    assert (data.inputs, data.signals.output_units, data.dt) == (("Valve", "Fan"), ("K",), 0.5)
    assert [u.shape for u in data.u] == [(20, 2), (9, 2)]


def test_matlab_vectors_of_unequal_length_are_refused(tmp_path):
    savemat(tmp_path / "a.mat", {"u": U, "y": Y[:9]})
    with pytest.raises(rs.DataError, match="'u' has 20 samples and 'y' has 9"):
        rs.read(tmp_path / "a.mat", "u", "y")


def test_parquet_and_polars(tmp_path):
    frame = pl.DataFrame({"when": DATES, "u": U, "y": Y, "tags": [[1]] * 20})
    frame.write_parquet(tmp_path / "a [1].parquet")
    assert_is_the_record(rs.read(tmp_path / "a [1].parquet", "u", "y"))
    assert_is_the_record(rs.read(frame, "u", "y"))
    assert [column.kind for column in rs.inspect(frame).columns][:3] == ["time", "number", "number"]


@pytest.mark.parametrize("suffix", ["xlsx", "mat", "parquet"])
@pytest.mark.parametrize("share", [0.2, 0.9])
def test_a_binary_file_cut_short_is_refused(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    write = {
        "xlsx": lambda: workbook(path, Log=[["u", "y"], [1, 2]]),
        "mat": lambda: savemat(path, {"u": U, "y": Y}),
        "parquet": lambda: pl.DataFrame({"u": U, "y": Y}).write_parquet(path),
    }
    write[suffix]()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(rs.DataError, match=f"a.{suffix} can't be read"):
        rs.read(path, "u", "y")


def test_inspection_shows_columns_sampling_and_faults(tmp_path):
    rows = [f"{k},{k % 2},{20 - k % 2},5,{'oops' if k == 3 else k},ok" for k in range(30) if k != 9]
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["Time (min),A\x1b[0m,B,C,D,Mode", *rows]))
    found = rs.inspect(path)
    assert (found.rows, found.time, found.dt) == (29, "Time", 60)
    assert [column.remark for column in found.columns[1:4]] == ["2 levels", "2 levels", "constant"]
    assert "Marked 1 sample" in found.notes[0]
    assert "line 5: 'D' holds 'oops'" in found.problems[0]
    assert "move together" in found.problems[1]
    assert "\x1b" not in str(found)
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["columns"][2]["high"] == 20


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "samples", "dt", "missing"),
    [
        ("data_step_test.csv", "2", "3", 571, 1.004, 0),
        ("mimo_energy_balance_data.txt", "Heater 1", "Temperature 2", 599, 1.0015, 0),
        ("Flujo_delta_60a80.csv", "2", "3", 912, 0.0265, 0),
        ("FRAC2.csv", "FIC-2001", "AI-2020", 5820, 60, 91),
        ("scope_1.csv", "1", "2", 2000, 0.0025, 0),
        ("swept1-0-10hz.txt", "u", "v", 2000, 0.002, 0),
        ("14_drone_seq_20260529_195254.csv", "u_pct", "angulo_deg", 6061, 0.01002, 22),
        ("lab6_4.mat", "u1", "y1", 182, 0.08914, 0),
    ],
)
def test_public_logs(records, name, inputs, outputs, samples, dt, missing):
    variable = "id" if name.endswith(".mat") else None
    data = rs.read(records / "logs" / name, inputs, outputs, variable=variable)
    assert (len(data), np.isnan(data.y).sum()) == (samples, missing)
    assert data.dt == pytest.approx(dt, rel=1e-3)
