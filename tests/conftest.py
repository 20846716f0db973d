import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real clips and published results, which is not part of the repository."""
    if not os.environ.get("TRACKFLEET_TEST_DATA"):
        pytest.skip("TRACKFLEET_TEST_DATA is not set")
    return Path(os.environ["TRACKFLEET_TEST_DATA"]).resolve()
