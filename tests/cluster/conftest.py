from collections.abc import Iterator

import pytest

from tests.cluster.support import Cluster, Etcd


@pytest.fixture(scope="package")
def etcd() -> Iterator[Etcd]:
    """The tests' clusters share it, each under its own name."""
    with Etcd() as etcd:
        yield etcd


@pytest.fixture
def cluster(etcd: Etcd) -> Iterator[Cluster]:
    with Cluster(etcd.url) as cluster:
        yield cluster
