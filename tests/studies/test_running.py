import csv
import json
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import regsysid as rs
from regsysid.studies import ljung_fir, s3i_illustrations, summaries
from regsysid.studies.trials import (
    Measurements,
    Presentation,
    Row,
    Study,
    Trial,
    generator,
    perform,
)


@pytest.fixture
def toy(monkeypatch):
    """A cheap study in ljung-fir's place. It lists the runs that it makes."""
    made = []

    def shaky(run):
        warnings.warn("Shaky.", rs.FitWarning, stacklevel=1)
        return {"score": [1 / (run - 1), np.nan][run == 3]}

    def trials(seed, run):
        made.append(run)
        if run == 2:
            raise MemoryError("<b>no room</b>")
        yield Trial("toy", "steady", lambda: {"score": generator(seed, run).normal()})
        yield Trial("toy", "shaky", lambda: shaky(run))

    def present(measured):
        return Presentation({"Scores": summaries.spread(measured, "score")}, {})

    monkeypatch.setattr(ljung_fir, "STUDY", Study("A toy", "Its design.", trials, present))
    return made


def test_failures_are_counted_and_shown(toy, tmp_path):
    result = rs.study("ljung-fir", 5, out=tmp_path)
    steady, shaky = result.summary()["tables"]["Scores"]
    assert result.failed == 3
    assert (steady["Runs"], steady["Failed"], steady["Warned"]) == (4, 1, 0)
    assert (shaky["Runs"], shaky["Failed"], shaky["Warned"]) == (2, 3, 4)
    with (tmp_path / "runs.csv").open(encoding="utf-8") as stream:
        errors = {row["run"]: row["error"] for row in csv.DictReader(stream) if row["error"]}
    assert errors == {
        "1": "ZeroDivisionError: division by zero",
        "2": "MemoryError: <b>no room</b>",
        "3": "The result is not finite.",
    }
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;no room" in page and "no room" in str(result)


def test_interrupted_study_makes_only_the_missing_runs(toy, tmp_path):
    def interrupt(task, done, total):
        if done == 4 < total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), rs.watching(interrupt):
        rs.study("ljung-fir", 6, out=tmp_path)
    (journal,) = tmp_path.iterdir()
    journal.write_bytes(journal.read_bytes()[:-9])
    toy.clear()
    resumed = rs.study("ljung-fir", 6, out=tmp_path)
    assert toy == [2, 3, 4, 5]
    assert resumed.csv() == rs.study("ljung-fir", 6).csv()
    assert rs.study("ljung-fir", 2, out=tmp_path).rows == resumed.rows[:4]
    assert rs.study("ljung-fir", 6, seed=1, out=tmp_path).csv() != resumed.csv()


def test_numbers_are_the_same_for_any_number_of_workers():
    alone, shared = (rs.study("s3i-illustrations", 3, jobs=jobs) for jobs in (1, 2))
    assert alone.csv() == shared.csv()
    assert len(alone.charts) == 8 and alone.title == s3i_illustrations.STUDY.title


def test_threads_keep_each_warning_with_its_run():
    def measure(run):
        time.sleep(0.01)
        warnings.warn(str(run), rs.FitWarning, stacklevel=1)
        return {}

    study = Study("", "", lambda _, run: [Trial("s", "m", partial(measure, run))], None)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(partial(perform, study, 0), range(4)))
    assert [rows[0].warning for rows in runs] == list("0123")


@pytest.mark.parametrize(
    "options", [{"name": "figure-9"}, {"runs": 0}, {"runs": 10**9}, {"seed": -1}, {"jobs": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(rs.RegsysidError, match=next(iter(options))):
        rs.study(**{"name": "ljung-fir"} | options)


def test_intervals_are_the_textbook_ones():
    values = np.random.default_rng(0).permutation(100) + 1.0
    assert summaries.median_interval(values) == (40, 61)
    assert np.isnan(summaries.median_interval(values[:5])).all()
    assert_allclose(
        summaries.mean_interval(values), stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_differences_pair_the_runs_that_both_methods_finished():
    rows = [Row(run, "s", "a", {"x": 10.0 * run}) for run in range(3)]
    rows += [Row(0, "s", "b", error="failed"), *(Row(r, "s", "b", {"x": 11.0 * r}) for r in (1, 2))]
    (line,) = summaries.differences(Measurements(0, 3, rows), "x", [("s", "a", "b")]).rows
    assert (line[3], line[-2], line[-1]) == (-1.5, 2, 2)


def test_command_writes_the_page_and_prints_json(toy, tmp_path, capsys, monkeypatch):
    from regsysid.cli.study import study

    monkeypatch.chdir(tmp_path)
    study("ljung-fir", runs=2, seed=4, jobs=1, as_json=True)
    printed = json.loads(capsys.readouterr().out)
    assert (printed["runs"], printed["seed"], printed["failed"]) == (2, 4, 1)
    assert "--runs 2 --seed 4" in (tmp_path / printed["report"]).read_text(encoding="utf-8")
    study("ljung-fir", runs=2, seed=4, jobs=1)
    assert "Wrote study-ljung-fir" in capsys.readouterr().out
    assert toy == [0, 1]
