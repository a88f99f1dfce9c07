"""Parties as Ray actors. Import this only inside a `ray_session`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from time import monotonic
from typing import Any

import psutil
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from p2prec.deferred import torch
from p2prec.errors import InputError, RunError
from p2prec.runtime.cluster import Call, Loadable, PartyLost, Seat
from p2prec.runtime.machine import Node, process_memory, process_tree_memory
from p2prec.version import __version__

# A call to a dead node fails once Ray has missed its heartbeats, which takes up to a minute.
_PROBE_SECONDS = 120


class _ObjectStorePost:
    """A parcel is a reference. Readers on the same node share the memory."""

    def put(self, content: Any) -> Any:
        return ray.put(content)

    def get(self, parcels: list[Any]) -> list[Any]:
        return ray.get(parcels)


class Actor:
    """One process, which holds one party at a time."""

    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._party: Any = None

    def prepare(self, plugins: Sequence[Loadable]) -> None:
        """Drop the last party, and load the plug-ins that the next one's arguments refer to."""
        self._party = None
        gc.unfreeze()
        gc.collect()
        for plugin in plugins:
            plugin.load()

    def build(self, seat: Seat) -> None:
        self._party = seat.factory(_ObjectStorePost(), *seat.args)
        # Thousands of peers live as long as the run; the collector need not visit them again.
        gc.freeze()

    def run(self, calls: list[tuple[str, tuple]]) -> list[Any]:
        return [getattr(self._party, method)(*args) for method, args in calls]

    def memory(self) -> tuple[int, int]:
        return os.getpid(), process_memory(psutil.Process())


class RayCluster:
    """Keeps its actors from one run to the next, so that a sweep starts them once."""

    def __init__(self, local: Node | None) -> None:
        self._local = local
        self._nodes: dict[str, Node] = {}
        self._actors: list[tuple[tuple[str, str], Any]] = []
        """Each with its node and role."""
        self._tried: set[str] = set()
        self._classes: dict[str, Any] = {}

    def nodes(self, folder: str | None) -> list[Node]:
        self._keep_survivors()
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        here = ray.get_runtime_context().get_node_id()
        if self._local is not None and len(alive) == 1:
            self._nodes = {here: Node.measure(folder)._replace(memory=self._local.memory)}
            return list(self._nodes.values())
        measure: Any = ray.remote(num_cpus=0, max_retries=0)(_measure)
        probes = {
            id: measure.options(scheduling_strategy=_on(id)).remote(folder)
            for id in sorted(alive, key=lambda id: (id != here, id))
            if alive[id]["Resources"].get("CPU", 0) > 0
        }
        ready, _ = ray.wait(list(probes.values()), num_returns=len(probes), timeout=_PROBE_SECONDS)
        known, self._nodes = self._nodes, {}
        for id, probe in probes.items():
            if probe in ready and (node := _answer(probe, alive[id]["NodeManagerAddress"])):
                # The first figure stands: the plan counts our own actors, which now hold some.
                memory = known.get(id, node).memory
                self._nodes[id] = node._replace(cores=alive[id]["Resources"]["CPU"], memory=memory)
        if not self._nodes:
            raise RunError("No node of the Ray cluster that has a CPU answers.")
        return list(self._nodes.values())

    def seat(self, seats: Sequence[Seat], plugins: Sequence[Loadable]) -> None:
        ids, idle, self._actors = list(self._nodes), self._actors, []
        for post in ((ids[seat.node], seat.role) for seat in seats):
            kept = next((pair for pair in idle if pair[0] == post), None)
            if kept is not None:
                idle.remove(kept)
            self._actors.append(kept or (post, self._spawn(*post)))
        self._kill(idle)
        self._tried = set()
        self._get([actor.prepare.remote(plugins) for _, actor in self._actors])
        pairs = zip(self._actors, seats, strict=True)
        self._get([actor.build.remote(seat) for (_, actor), seat in pairs])

    def run(self, calls: Sequence[Call]) -> list[Any]:
        scripts: dict[int, list[tuple[str, tuple]]] = {}
        for party, method, args in calls:
            scripts.setdefault(party, []).append((method, args))
        methods = {call.method for call in calls}
        answers: dict[int, Iterator[Any]] = {}
        waves = [list(scripts)]
        if (
            len(scripts) > sum(node.cores for node in self._nodes.values())
            and methods - self._tried
        ):
            # One actor goes first, so that kernels missing from the disk cache compile once.
            waves = [waves[0][:1], waves[0][1:]]
        self._tried |= methods
        for wave in waves:
            results = self._get([self._actors[p][1].run.remote(scripts[p]) for p in wave])
            answers |= dict(zip(wave, map(iter, results), strict=True))
        return [next(answers[call.party]) for call in calls]

    def memory(self) -> int:
        tree = process_tree_memory()
        if self._local is not None:
            return sum(tree.values())
        actors = self._get([actor.memory.remote() for _, actor in self._actors])
        return tree[os.getpid()] + sum(size for _, size in actors)

    def clear(self) -> None:
        for _, actor in self._actors:
            actor.prepare.remote(())

    def dismiss(self) -> None:
        """End every actor now, busy or not."""
        self._kill(self._actors)
        self._actors = []

    def _keep_survivors(self) -> None:
        """Empty every actor, once it has finished what it was doing, and forget the dead ones."""
        calls = [actor.prepare.remote(()) for _, actor in self._actors]
        deadline = monotonic() + _PROBE_SECONDS
        for pair, call in zip(list(self._actors), calls, strict=True):
            try:
                ray.get(call, timeout=max(deadline - monotonic(), 1))
            except RayError:
                self._kill([pair])
                self._actors = [other for other in self._actors if other is not pair]

    def _spawn(self, node: str, role: str) -> Any:
        if role not in self._classes:
            self._classes[role] = ray.remote(num_cpus=0)(type(role, (Actor,), {}))
        return self._classes[role].options(scheduling_strategy=_on(node)).remote()

    def _kill(self, actors: Iterable[tuple[object, Any]]) -> None:
        for _, actor in actors:
            ray.kill(actor)

    def _get(self, references: list[Any]) -> list[Any]:
        try:
            return ray.get(references)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, RayError):
                raise PartyLost(type(cause).__name__) from error
            # The others may be far from the end of their round, and nobody should wait for it.
            self.dismiss()
            if isinstance(cause, InputError | RunError):
                raise cause from None
            raise


def _measure(folder: str | None) -> tuple[str, Node]:
    return __version__, Node.measure(folder)


def _answer(probe: Any, address: str) -> Node | None:
    """None if the node has died."""
    try:
        version, node = ray.get(probe)
    except RayTaskError as error:
        reason = str(error.cause).strip().splitlines()[-1]
        raise InputError(f"The node {address} cannot run p2prec: {reason}") from error
    except RayError:
        return None
    if version != __version__:
        raise InputError(f"The node {address} has p2prec {version}. Install {__version__} there.")
    return node


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)
