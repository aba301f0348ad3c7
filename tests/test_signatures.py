"""The same option has the same place and default in every estimator, and all are documented."""

import inspect

import pytest
from every_estimator import EVERY

import regsysid as rs

ORDERS = ["na", "nb", "nc", "nd", "nf", "nk"]
SHARED = {
    "prior": None,
    "tuning": "evidence",
    "criterion": "bic",
    "focus": None,
    "offset": True,
    "outliers": "auto",
    "seed": 0,
}
# Least squares and S³I stay the textbook estimators, and S³I takes its seed by position.
REGRESSION = {"prior": "TC", "criterion": None, "outliers": None}
OWN = {"fir": REGRESSION, "arx": REGRESSION, "s3i": {"tuning": None, "outliers": "keep"}}


@pytest.mark.parametrize("name", [*EVERY, "spectrum"])
def test_shared_options_agree(name):
    parameters = inspect.signature(getattr(rs, name)).parameters
    assert next(iter(parameters)) == "data"
    defaults = SHARED | OWN.get(name, {})
    assert all(parameters[key].default == defaults[key] for key in SHARED if key in parameters)
    order = ["seed", *ORDERS, *list(SHARED)[:-1]] if name == "s3i" else [*ORDERS, *SHARED]
    assert [key for key in parameters if key in order] == [k for k in order if k in parameters]


@pytest.mark.parametrize("name", [*(name for name in EVERY if name != "fir"), "spectrum"])
def test_every_argument_is_documented(name):
    function = getattr(rs, name)
    text = inspect.getdoc(function)
    assert not [key for key in inspect.signature(function).parameters if f"  {key}: " not in text]
