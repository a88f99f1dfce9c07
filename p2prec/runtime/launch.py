"""Opens the right kind of cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from p2prec.runtime.cluster import Cluster, InProcess, Pool
from p2prec.runtime.machine import Node
from p2prec.runtime.ray_session import ray_session


@contextmanager
def open_cluster(use_ray: bool, address: str | None, object_store: int) -> Iterator[Cluster]:
    if not use_ray:
        with InProcess() as cluster:
            yield cluster
        return
    # Measured before Ray takes its part, which the memory plan counts separately.
    local = Node.measure(None) if address is None else None
    with ray_session(address, object_store):
        from p2prec.runtime.ray_cluster import RayCluster

        actors = RayCluster(local)
        try:
            yield actors
        finally:
            actors.dismiss()


@contextmanager
def open_pool(cluster: Cluster) -> Iterator[Pool]:
    """On the nodes of a Ray cluster, whose own actors make way."""
    from p2prec.runtime.ray_cluster import RayCluster
    from p2prec.runtime.ray_pool import RayPool

    assert isinstance(cluster, RayCluster)
    cluster.dismiss()
    pool = RayPool(cluster)
    try:
        yield pool
    finally:
        pool.dismiss()
