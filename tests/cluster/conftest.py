import os
import tempfile
from contextlib import contextmanager

import pytest

from trackfleet.cluster.embedded import loopback_only


@contextmanager
def several_nodes():
    """A head with no CPUs, to which tests add nodes. Drivers that are started within this can join it."""
    with loopback_only(), tempfile.TemporaryDirectory(prefix="tf", dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        from ray.cluster_utils import Cluster

        class SmallCluster(Cluster):
            def add_node(self, **options):
                defaults = {"num_gpus": 0, "object_store_memory": 80 << 20, "resources": {"TPU": 0}}
                return super().add_node(**defaults | options)

        cluster = SmallCluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False)
            assert cluster.address.startswith("127.0.0.1:")
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def cluster(s3_server):
    with several_nodes() as cluster:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
        yield cluster
