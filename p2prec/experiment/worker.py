"""A whole run in one actor. Nodes share no disk, so the sweep's process writes its files for it.

The run's `Driver` works in a thread of the actor, with stand-ins for the run folder, the
checkpoints and the watcher. They record its calls, which `side_by_side.py` collects and makes.
"""

import gc
import logging
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Event
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from p2prec.errors import explained
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan
from p2prec.experiment.warm_ups import WarmUps
from p2prec.protocol.party import Party
from p2prec.protocol.topology import Topology
from p2prec.runtime.cluster import Actor, InProcess, ObjectStore
from p2prec.runtime.machine import Node

log = logging.getLogger("p2prec")

_BATCH_SECONDS = 0.5
"""Calls that need no answer are collected for so long."""

_WARM_UPS = WarmUps()
"""The process outlives its runs."""

_RUNNER = ThreadPoolExecutor(1)
"""One thread for all of them. A new one may get its own heap, and not reuse what others freed."""


class Call(NamedTuple):
    target: str
    method: str
    args: tuple
    options: dict[str, Any]


class Job(NamedTuple):
    plan: Plan
    node: Node
    warm_up: str | None

    seconds: float
    """Spent on the run, and in no checkpoint. So are the `recoveries`."""

    recoveries: int


class Worker:
    def __init__(self, _: ObjectStore, job: Job) -> None:
        self._calls, self._answers = SimpleQueue[bytes](), SimpleQueue[Any]()
        self._urgent = Event()
        self.parties: Sequence[Actor[Party]] = ()
        # What comes from another process is copied, because its arrays are read-only.
        _RUNNER.submit(self._run, deepcopy(job))

    def collect(self) -> list[Call]:
        """The run's calls since the last time, in order."""
        self._urgent.wait(_BATCH_SECONDS)
        self._urgent.clear()
        return [pickle.loads(self._calls.get()) for _ in range(self._calls.qsize())]

    def answer(self, value: object) -> None:
        self._answers.put(deepcopy(value))

    def call_party(self, number: int, method: Callable[..., Any], args: tuple) -> Any:
        """For a checkpoint, while the run waits for an answer."""
        return self.parties[number].call(method, *args)

    def tell(self, target: str, method: str, /, *args: object, **options: object) -> None:
        # Pickled now, because the run goes on to change its lists.
        self._calls.put(pickle.dumps(Call(target, method, args, options)))

    def ask(self, method: str, *args: object) -> Any:
        self.tell("question", method, *args)
        self._urgent.set()
        return self._answers.get()

    def _run(self, job: Job) -> None:
        started, warm_up = perf_counter() - job.seconds, _WARM_UPS.named(job.warm_up)
        folder, progress = (cast(Any, _StandIn(self, name)) for name in ("folder", "progress"))
        checkpoints = cast(Any, _Checkpoints(self))
        warnings = QueueHandler(SimpleNamespace(put_nowait=partial(self.tell, "log", "handle")))
        log.addHandler(warnings)
        failure = None
        try:
            with _Alone(job.node) as cluster:
                driver = Driver(job.plan, folder, cluster, progress, started, checkpoints, warm_up)
                driver.recoveries = job.recoveries
                driver.attempt()
        except BaseException as error:
            failure = explained(error)
        log.removeHandler(warnings)
        self.tell("end", "", failure)
        self._urgent.set()


class _StandIn:
    """For an object whose methods return nothing."""

    def __init__(self, worker: Worker, target: str) -> None:
        self._worker, self._target = worker, target

    def __getattr__(self, method: str) -> Callable[..., None]:
        return partial(self._worker.tell, self._target, method)


class _Checkpoints:
    """Stands in for `Checkpoints`, and for the `Saved` that it finds."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def newest_good(self) -> _Checkpoints | None:
        self.driver = self._worker.ask("newest_good")
        return None if self.driver is None else self

    def restore(self, topology: Topology) -> None:
        self._worker.parties = topology.parties
        self._worker.ask("restore", len(topology.parties))

    def room_for(self, size: float) -> bool:
        return self._worker.ask("room_for", size)

    def save(self, round: int, topology: Topology, driver: dict) -> None:
        self._worker.parties = topology.parties
        self._worker.ask("save", round, len(topology.parties), driver)

    def remove(self) -> None:
        self._worker.ask("remove")


class _Alone(InProcess):
    """On a node as the sweep measured it, which has set this run's memory aside."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node

    def nodes(self, folder: str | None) -> list[Node]:
        return [self._node]

    def actors_for(self, hosts: int) -> int:
        return 1

    def start[R](
        self, node: int, title: str, party: Callable[..., R], /, *args: Any, **_: Any
    ) -> Actor[R]:
        actor = super().start(node, title, party, *args)
        # As in any actor, the collector need not visit the peers again.
        gc.freeze()
        return actor
