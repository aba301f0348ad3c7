"""Whatever a file calls its columns stays text: in a terminal, a page, a plot and a CSV file."""

import csv
import io
from pathlib import Path

import pytest
from every_estimator import EVERY, record
from matplotlib import pyplot

import regsysid as rs
from regsysid.cli.main import main

INPUT, OUTPUT = "@in <img src=x> $\\frac$ \x1b[31m [/b]", "=1+1 </script><q> $^$ {{7}} [/]"
UNIT = "<u>$_$\x07"


def assert_is_text(terminal="", page=""):
    assert not {"\x1b", "\x07"} & set(terminal)
    assert not [tag for tag in ("<img src=x", "<q>", "<u>") if tag in page]


@pytest.fixture(scope="module")
def data():
    return rs.Data(*record(100), 1.0, INPUT, OUTPUT, UNIT, UNIT)


@pytest.mark.parametrize("name", ["process", "greybox", "state_space", "narx", "block_oriented"])
def test_in_models_of_every_kind(data, name):
    model = EVERY[name](data)
    assert "</script><q>" in str(model)
    assert_is_text(f"{model}{model.report}", model._repr_html_())
    assert_is_text(page=rs.Assessment(model, data).html())


def test_in_tables_and_plots(data):
    model = EVERY["oe"](data)
    tables = [data, rs.compare(data, model), rs.residuals(data, model)]
    for table in tables:
        assert_is_text(repr(table), table._repr_html_())
    for each in (*tables, model.bode(), rs.spectrum(data)):
        figure = each.plot()
        figure.draw_without_rendering()  # Mathematics between the dollar signs would fail here.
        pyplot.close(figure)


def test_through_the_command(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with Path("a.csv").open("w", newline="") as stream:
        header = [f"{INPUT} ({UNIT})", f"{OUTPUT} ({UNIT})"]
        csv.writer(stream).writerows([header, *zip(data.u, data.y, strict=True)])

    def run(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        assert_is_text(out + err)
        return out + err

    assert "</script><q>" in run("fit a.csv --input 1 --output 2 --model arx --out .")
    assert_is_text(page=Path("report.html").read_text(encoding="utf-8"))
    assert "[/b]" in run("inspect a.csv")
    assert "[/b]" in run("fit a.csv --input 1 --output none", status=2)
    assert "[/]" in run("compare model.json --data a.csv")
    header = next(csv.reader(io.StringIO(run("simulate model.json a.csv"))))
    assert any(cell.startswith("'=1+1") for cell in header)
    assert not any(cell.startswith(("=", "@")) for cell in header)
