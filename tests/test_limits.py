"""A request past a limit is refused before the memory is taken, and the docs state each limit."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from every_estimator import EVERY, record

import regsysid as rs
from regsysid import _limits

DATA = rs.Data(*record(20_000))
WIDE = rs.Data(*np.random.default_rng(0).standard_normal((2, 300, 9)))
HUGE = 10**9


def wide_greybox(a):
    return a * np.eye(201), np.ones((201, 1)), np.ones((1, 201)), np.zeros((1, 1))


REQUESTS = {
    "channels": lambda: rs.Data(np.ones((200, 101)), np.ones(200)),
    "columns chosen": lambda: rs.read({"u": [1, 2]}, ["u"] * 101),
    "lags": lambda: rs.fir(DATA, nb=HUGE),
    "a range of lags": lambda: rs.arx(DATA, na=range(HUGE)),
    "delay": lambda: rs.fir(DATA, nb=5, nk=HUGE),
    "coefficients": lambda: rs.fir(WIDE, nb=2000, nk=0),
    "degree": lambda: rs.oe(DATA, nb=2, nf=201),
    "a range of degrees": lambda: rs.armax(DATA, na=range(HUGE)),
    "polynomial delay": lambda: rs.bj(DATA, 1, 1, 1, 1, nk=HUGE),
    "states": lambda: rs.state_space(DATA, order=61),
    "a range of states": lambda: rs.state_space(DATA, order=range(1, HUGE)),
    "grey-box states": lambda: rs.greybox(DATA, wide_greybox, {"a": -1.0}),
    "kernel regressors": lambda: rs.narx(DATA, na=150, nb=150, nk=1),
    "kernel lags": lambda: rs.narx(DATA, na=HUGE),
    "kernel rank": lambda: rs.narx(DATA, na=1, nb=1, nk=1, rank=5001),
    "exact kernel": lambda: rs.narx(DATA, na=1, nb=1, nk=1, rank="exact"),
    "S³I copies": lambda: rs.s3i(DATA, order=2, copies=HUGE),
    "S³I order": lambda: rs.s3i(DATA[:500], order=HUGE),
    "block states": lambda: rs.block_oriented(DATA, order=21),
    "block channels": lambda: rs.block_oriented(WIDE),
    "frequencies": lambda: rs.spectrum(DATA, np.linspace(0, 1, 100_001)),
    "response": lambda: EVERY["oe"](DATA[:200]).step(HUGE),
    "test signal": lambda: rs.prbs(HUGE),
    "multisine": lambda: rs.multisine(HUGE),
    "runs": lambda: rs.study("ljung-fir", runs=HUGE),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit_is_refused_at_once(name):
    with pytest.raises(rs.RegsysidError, match=r"limit|at most|to \d"):
        REQUESTS[name]()
    tracemalloc.start()  # Only now, so that imports don't count.
    try:
        with pytest.raises(rs.RegsysidError):
            REQUESTS[name]()
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    for name, value in vars(_limits).items():
        if name.startswith("MAX_"):
            assert (f"| {value >> 30} GiB" if "BYTES" in name else f"| {value:,}") in page, name
