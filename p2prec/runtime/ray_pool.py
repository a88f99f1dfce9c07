"""Ray actors that each take a whole run. Import this only inside a `ray_session`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

from p2prec.errors import RunError
from p2prec.runtime.cluster import PartyLost
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import Footprint, room_for_whole_runs
from p2prec.runtime.ray_cluster import RayCluster


class RayPool:
    def __init__(self, cluster: RayCluster) -> None:
        self._cluster, self._nodes = cluster, cluster.nodes_by_id()
        self._idle = defaultdict[str, list[RayCluster]](list)
        self._taken = defaultdict[str, list[float]](list)
        """By node, the bytes of each run on it."""

    def has_room(self, need: Footprint, limit_gb: float | None) -> bool:
        if not (room := self._with_room(need, limit_gb)) and not any(self._taken.values()):
            raise RunError("The nodes that had room for this run are lost. Run the sweep again.")
        return bool(room)

    @contextmanager
    def hire(self, need: Footprint, limit_gb: float | None) -> Iterator[tuple[RayCluster, Node]]:
        id = min(self._with_room(need, limit_gb), key=lambda id: len(self._taken[id]))
        node, idle = self._nodes[id], self._idle[id]
        worker = idle.pop() if idle else RayCluster.confined_to(id, node)
        self._taken[id].append(need.total(0))
        try:
            yield worker, node
        except BaseException as error:
            worker.dismiss()
            if isinstance(error, PartyLost):
                self._nodes = self._cluster.nodes_by_id()
            raise
        finally:
            self._taken[id].remove(need.total(0))
        worker.clear()
        idle.append(worker)

    def ready(self, calls: list[Any]) -> list[Any]:
        if calls:
            ray.wait(calls)
        return calls and ray.wait(calls, num_returns=len(calls), timeout=0)[0]

    def dismiss(self) -> None:
        for workers in self._idle.values():
            for worker in workers:
                worker.dismiss()

    def _with_room(self, need: Footprint, limit_gb: float | None) -> list[str]:
        return [
            id
            for id, node in self._nodes.items()
            if len(self._taken[id]) < node.cores
            and sum(self._taken[id]) + need.total(0) <= room_for_whole_runs(node, limit_gb)
        ]
