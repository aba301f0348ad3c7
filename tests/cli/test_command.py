import csv
import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regsysid as rs
from regsysid.cli import console
from regsysid.cli.methods import parse_order

FIT = "fit a.csv --input u --output y --out out "
ARX = "--model arx --na 4 --nb 4 --nk 5 --prior none "
PLANT = """
def matrices(gain, slow, fast):
    return [[-1 / slow, 1 / slow], [0, -1 / fast]], [[0], [gain / fast]], [[1, 0]], [[0]]
"""


def results():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_the_demo_finds_the_heater(command):
    run = command("demo")
    assert run.status == 0
    assert run.out.startswith("A good model")
    assert rs.load("regsysid-demo/model.json").gain == pytest.approx(0.6, abs=0.03)
    assert "held-back samples" in Path("regsysid-demo/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "orders"),
    [
        ("--model fir --nb 70 --nk 4 --prior DC --tuning gcv", {"nb": 70}),
        ("--model oe --nb 2 --nf 1:2 --nk 5 --criterion bic --focus 0 0.5", {"nb": 2}),
        ("--model armax --na 2 --nb 2 --nc 1 --nk 5", {"nc": 1}),
        ("--model bj --nb 2 --nc 1 --nd 1 --nf 2 --nk 5 --outliers keep", {"nd": 1}),
        ("--model state-space --order 3 --nk 5 --set refine=false", {"order": 3}),
        ("--model P2D", {}),
        ("--model narx --na 2 --nb 2 --nk 5 --kernel gaussian", {"na": 2}),
        ("--model s3i --order 8 --copies 1 --seed 1 --decimate 5", {}),
        (
            "--model greybox --matrices plant.py:matrices "
            "--parameter gain=1 --parameter slow=40 --parameter fast=10",
            {},
        ),
    ],
)
def test_every_kind_of_model_is_fitted_and_used(command, options, orders):
    Path("plant.py").write_text(PLANT)
    run = command(FIT + options + " --json")
    assert run.status == 0, run.err
    summary = json.loads(run.out)
    assert summary["orders"].items() >= orders.items()
    assert summary["scores"][0]["samples"] == "held back"
    assert Path(summary["report_file"]).exists()
    (score,) = json.loads(command("compare out/model.json --data b.csv --json").out)["scores"]
    assert score["fit"] > 40


def test_the_saved_model_is_fitted_on_the_whole_window(command):
    run = command(FIT + ARX + "--from 100 --to 500")
    expected = rs.arx(rs.read("a.csv", "u", "y")[50:251], na=4, nb=4, nk=5, prior=None)
    np.testing.assert_allclose(rs.load("out/model.json").b, expected.b)
    assert "from 100 to 500" in run.out


def test_files_as_experiments_of_one_model(command):
    assert "600 samples in 2 experiments" in command(FIT + ARX + "b.csv --experiments").out
    assert set(results()) == {"model.json", "report.html"}


def test_simulate_gives_what_python_gives(command):
    command(FIT + ARX)
    header, *rows = csv.reader(io.StringIO(command("simulate out/model.json b.csv --std").out))
    data = rs.example(300, 1)
    expected = np.c_[data.time, *rs.load("out/model.json").simulate(data.u, return_std=True)]
    assert header == ["Time (s)", "y", "y std"]
    np.testing.assert_allclose(np.array(rows, float), expected, rtol=1e-12)


def test_simulate_writes_a_long_result_in_pieces_with_round_times(command, monkeypatch):
    monkeypatch.setattr("regsysid.cli.use._ROWS", 64)
    command(FIT + ARX + " --dt 0.1")
    command("simulate out/model.json b.csv --dt 0.1 --out y.csv")
    times = np.loadtxt("y.csv", delimiter=",", skiprows=1)[:, 0]
    assert times.tolist() == [k / 10 for k in range(300)]


def test_compare_knows_the_fitted_file_from_another(command):
    command(FIT + ARX)
    assert "fitted" in command("compare out/model.json --data a.csv").out
    shown = command("compare out/model.json --data b.csv --steps 2").out
    assert "2-step prediction  held back" in shown


def test_inspect_lists_the_columns(command):
    found = json.loads(command("inspect a.csv --json").out)
    assert (found["dt"], [column["name"] for column in found["columns"]][1:]) == (2, ["u", "y"])
    assert "300" in command("inspect a.csv").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit none.csv --input u --output y", "none.csv"),
        ("fit a.csv --input w --output y", "w"),
        ("fit a.csv --input u", "--output"),
        ("fit a.csv", "--input"),
        (FIT + "--model tree", "not known"),
        (FIT + "--model fir --na 2", "no option na"),
        (FIT + "--model arx --nonlinear", "no option nonlinear"),
        (FIT + "--model arx --na two", "not an order"),
        (FIT + "--model fir --nb 999999", "limit"),
        (FIT + "--model fir --prior soft", "soft"),
        (FIT + "--model greybox", "--matrices"),
        (FIT + "--model greybox --matrices a.csv:f", "can't be run"),
        (FIT + "--from 9000", "no samples"),
        (FIT + "--to 4", "sample"),
        (FIT + "--dt -1", "dt"),
        (FIT + "--decimate 0", "whole number"),
        (FIT + "--out b.csv/results", "is a file"),
        (FIT + "b.csv --jobs 0", "workers"),
        ("simulate a.csv b.csv", "a.csv"),
        ("compare none.json --data a.csv", "none.json"),
    ],
)
def test_a_mistake_gets_one_message(command, line, words):
    run = command(line)
    (message,) = run.err.splitlines()
    assert (run.status, run.out) == (2, "")
    assert message.startswith("Error: ")
    assert words in message
    assert not Path("out").exists()


def test_an_unknown_flag_is_a_mistake_too(command):
    assert command(FIT + "--colour").status == 2


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [(KeyboardInterrupt(), 130, "Interrupted"), (OSError(errno.ENOSPC, "Disk full"), 2, "full")],
)
def test_a_failure_between_the_two_files_leaves_earlier_results(
    command, monkeypatch, fault, status, words
):
    command(FIT + ARX)
    before, calls = results(), []

    def fsync(_):
        calls.append(None)
        if len(calls) == 2:
            raise fault

    monkeypatch.setattr(os, "fsync", fsync)
    run = command(FIT + ARX + "--to 400")
    assert (run.status, results()) == (status, before)
    assert words in run.err


def test_names_stay_text(command):
    name = "=cmd|<i>\x1b]0;x"
    Path("a.csv").write_text(Path("a.csv").read_text().replace(",y", f',"{name}"', 1))
    run = command("fit a.csv --input u --out out " + ARX, "--output", name)
    assert run.status == 0, run.err
    assert "\x1b" not in run.out
    assert b"<i>" not in results()["report.html"]
    assert ",'=cmd" in command("simulate out/model.json a.csv").out


def test_orders_may_be_ranges_and_lists():
    assert parse_order("nb", "2,1:4") == [2, range(1, 5)]


def test_compiling_is_announced_once(capsys):
    import numba

    double = numba.njit(lambda x: 2 * x)
    for expected in (1, 0):
        with console.compiling_notice():
            assert double(1) == double(1.0)
        assert capsys.readouterr().err.count("Compiling") == expected


@pytest.mark.parametrize("terminal", [False, True])
def test_long_work_shows_progress(command, monkeypatch, terminal):
    monkeypatch.setattr(console, "_PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    run = command(FIT + ARX + "--json")
    assert json.loads(run.out)["validated"]
    assert terminal or "Fitting" in run.err


def test_the_process_ends_with_the_commands_status():
    run = subprocess.run([sys.executable, "-m", "regsysid", "fit"], capture_output=True, text=True)
    assert run.returncode == 2
    assert "FILE" in run.stderr


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, regsysid; assert not {'numpy', 'scipy', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
