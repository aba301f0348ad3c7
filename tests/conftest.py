import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def records():
    """The folder of public records."""
    if not os.environ.get("REGSYSID_DATA"):
        pytest.skip("REGSYSID_DATA is not set")
    return Path(os.environ["REGSYSID_DATA"])
