import os
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from trackfleet.jobs.shard import use_one_thread

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# No test may reach a real account or cluster.
for _name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
    del os.environ[_name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As in a worker. On a busy machine, the threads of BLAS make the trackers' small products very slow."""
    use_one_thread()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real clips and published results, which is not part of the repository."""
    if not os.environ.get("TRACKFLEET_TEST_DATA"):
        pytest.skip("TRACKFLEET_TEST_DATA is not set")
    return Path(os.environ["TRACKFLEET_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    from tests.s3_server import S3Server

    with S3Server(tmp_path_factory.mktemp("s3") / "data") as server, mock.patch.dict(os.environ, server.environment):
        yield server


@pytest.fixture
def s3(s3_server):
    """The URL of an empty bucket that `Storage()` reaches."""
    bucket = f"test-{uuid.uuid4().hex[:12]}"
    s3_server.fs.mkdir(bucket)
    return f"s3://{bucket}"
