import pytest

from tests.jobs.support import make_clips
from trackfleet.cluster.embedded import embedded_ray


@pytest.fixture(scope="module")
def shared_ray(s3_server):
    """One private Ray that every `trackfleet.run` of a test module uses."""
    with embedded_ray(cpus=2):
        yield


@pytest.fixture
def manifest(tmp_path):
    return make_clips(tmp_path / "clips")
