"""Parties as Ray actors. Import this only inside a `ray_session`."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

import psutil
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from p2prec.errors import InputError, RunError
from p2prec.late import torch
from p2prec.runtime.cluster import Actor, Loadable, PartyLost, Pending
from p2prec.runtime.machine import Node, process_memory, process_tree_memory
from p2prec.version import engine_version

# A call to a dead node fails once Ray has missed its heartbeats, which takes up to a minute.
_PROBE_SECONDS = 120


class Process:
    """A Ray actor. It holds one party at a time."""

    def __init__(self) -> None:
        # Results change with the number of threads. A coordinator need never import torch.
        os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
        if "torch" in sys.modules:
            torch.set_num_threads(1)
        self._party: object = None

    def prepare(self, plugins: Sequence[Loadable]) -> None:
        """Drop the last party, and load the plug-ins that the next one's arguments refer to."""
        self._party = None
        gc.unfreeze()
        gc.collect()
        for plugin in plugins:
            plugin.load()

    def build(self, party: Callable[..., object], args: tuple) -> None:
        self._party = party(_SharedMemory(), *args)
        # Thousands of peers live as long as the run; the collector need not visit them again.
        gc.freeze()

    def run[R](self, method: Callable[..., R], args: tuple) -> R:
        return method(self._party, *args)

    def memory(self) -> int:
        return process_memory(psutil.Process())


class _SharedMemory:
    """Readers on one node share the memory of what is put here."""

    def put(self, content: Any) -> Any:
        return ray.put(content)

    def get(self, refs: list[Any]) -> list[Any]:
        return ray.get(refs)


class RayCluster:
    """Keeps its actors from one run to the next, so that a sweep starts them once."""

    def __init__(self, local: Node | None) -> None:
        self._local = local
        self._nodes: dict[str, Node] = {}
        self._processes: dict[Any, tuple[str, str]] = {}
        """Each with its node and title."""
        self._busy: list[Any] = []
        self._open: list[Any] = []
        """Calls that nobody has waited for yet."""
        self._plugins: Sequence[Loadable] = ()
        self._tried: set[Callable[..., Any]] = set()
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

    def clear(self, plugins: Sequence[Loadable] = ()) -> None:
        for process in self._busy:
            process.prepare.remote(())
        self._busy, self._open, self._plugins, self._tried = [], [], plugins, set()

    def start[R](
        self, node: int, title: str, party: Callable[..., R], /, *args: Any, **_: Any
    ) -> Actor[R]:
        wanted = list(self._nodes)[node], title
        idle = (p for p, its in self._processes.items() if its == wanted and p not in self._busy)
        process = next(idle, None) or self._spawn(*wanted)
        self._busy.append(process)
        self._open += [process.prepare.remote(self._plugins), process.build.remote(party, args)]
        return Actor(partial(self._submit, process))

    def _submit(self, process: Any, method: Callable[..., Any], args: tuple) -> Any:
        self._open.append(call := process.run.remote(method, args))
        if method not in self._tried:
            self._tried.add(method)
            if len(self._busy) > 1 + sum(node.cores for node in self._nodes.values()):
                # One actor goes first, so that kernels missing from the disk cache compile once.
                self._get([call])
        return call

    def wait[R](self, calls: Sequence[Pending[R]]) -> list[R]:
        if len(self._busy) < len(self._processes):
            self._kill([process for process in self._processes if process not in self._busy])
        every, self._open = list(dict.fromkeys([*calls, *self._open])), []
        return self._get(every)[: len(calls)]

    def memory(self) -> int:
        tree = process_tree_memory()
        if self._local is not None:
            return sum(tree.values())
        return tree[os.getpid()] + sum(self._get([p.memory.remote() for p in self._busy]))

    def actors_for(self, hosts: int) -> int:
        return hosts

    def nodes_by_id(self) -> dict[str, Node]:
        self.nodes(None)
        return dict(self._nodes)

    @classmethod
    def confined_to(cls, id: str, node: Node) -> RayCluster:
        cluster = cls(None)
        cluster._nodes = {id: node}
        return cluster

    def dismiss(self) -> None:
        """End every actor now, busy or not."""
        self._kill(list(self._processes))
        self._busy, self._open = [], []

    def _keep_survivors(self) -> None:
        """Empty every actor, once it has finished what it was doing, and forget the dead ones."""
        calls = {process: process.prepare.remote(()) for process in self._processes}
        self._busy, self._open, deadline = [], [], monotonic() + _PROBE_SECONDS
        for process, call in calls.items():
            try:
                ray.get(call, timeout=max(deadline - monotonic(), 1))
            except RayError:
                self._kill([process])

    def _spawn(self, node: str, title: str) -> Any:
        if title not in self._classes:
            self._classes[title] = ray.remote(num_cpus=0)(type(title, (Process,), {}))
        process = self._classes[title].options(scheduling_strategy=_on(node)).remote()
        self._processes[process] = node, title
        return process

    def _kill(self, processes: list[Any]) -> None:
        for process in processes:
            ray.kill(process)
            del self._processes[process]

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
    return engine_version(), Node.measure(folder)


def _answer(probe: Any, address: str) -> Node | None:
    """None if the node has died."""
    try:
        version, node = ray.get(probe)
    except RayTaskError as error:
        reason = str(error.cause).strip().splitlines()[-1]
        raise InputError(f"The node {address} cannot run p2prec: {reason}") from error
    except RayError:
        return None
    if version != engine_version():
        raise InputError(
            f"The node {address} has p2prec {version}. Install {engine_version()} there."
        )
    return node


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)
