"""Runs whole cells at once, one in each worker. Their folders, locks and watcher stay here."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

from p2prec.errors import RunError, explained
from p2prec.experiment.checkpoints import Checkpoints, Saved
from p2prec.experiment.driver import Losses
from p2prec.experiment.plan import Plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.summary import label
from p2prec.experiment.worker import Call, Job, Worker
from p2prec.protocol.party import Party
from p2prec.results.folder import RunFolder
from p2prec.runtime.cluster import Actor, Cluster, PartyLost, Pending, Pool
from p2prec.runtime.launch import open_pool
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import places_for_whole_runs

log = logging.getLogger("p2prec")

Steps = Generator[Pending | None]
"""A cell's course. It yields the call that it waits for, or None while it waits for a worker."""


def at_once(plans: list[Plan], nodes: list[Node]) -> list[int]:
    """For each cell, how many of its size run side by side; 0 if it is better spread over actors.

    Spread, a run has all cores, and gets about half as much from each.
    """
    half, counts = sum(node.cores for node in nodes) / 2, []
    for plan in plans:
        need, auto = plan.footprint, plan.spec.actors == "auto"
        count = places_for_whole_runs(need, nodes, plan.spec.storage.memory_gb) if auto else 0
        counts.append(count if need.light or count > half else 0)
    whole = [place for place, count in enumerate(counts) if count]
    left_over = len(whole) % counts[whole[-1]] if whole else 0
    if 0 < left_over <= half:
        for place in whole[-left_over:]:
            counts[place] *= plans[place].footprint.light
    return counts


def run_all(cells: list[Steps], pool: Pool) -> None:
    """Cells begin in order, as workers come free."""
    waiting, running = deque(cells), dict[Pending, Steps]()

    def advance(cell: Steps) -> bool:
        try:
            call = next(cell)
        except StopIteration:
            return True
        if call is None:
            waiting.appendleft(cell)
        else:
            running[call] = cell
        return call is not None

    with ExitStack() as stack:
        for cell in cells:
            stack.enter_context(closing(cell))
        while waiting or running:
            while waiting and advance(waiting.popleft()):
                pass
            for call in pool.ready(list(running)):
                advance(running.pop(call))


def run_one(
    plan: Plan, folder: RunFolder, cluster: Cluster, progress: Progress, started: float
) -> None:
    with open_pool(cluster) as pool:
        run_all([drive(plan, folder, pool, Turns(progress), started)], pool)


def drive(
    plan: Plan,
    folder: RunFolder,
    pool: Pool,
    turns: Turns,
    started: float,
    warm_up: str | None = None,
) -> Steps:
    """As `Driver.finish` does, but a lost worker's run goes on in another."""
    alone = replace(plan, spec=plan.spec.model_copy(update={"actors": 1}))
    need = plan.footprint, plan.spec.storage.memory_gb
    with turns.join(plan) as turn:
        losses, home = Losses(), _Home(folder, turn)
        while True:
            while not pool.has_room(*need):
                yield None
            try:
                with pool.hire(*need) as (cluster, node):
                    cluster.clear(plan.spec.plugins)
                    job = Job(alone, node, warm_up, perf_counter() - started, home.unsaved_losses)
                    worker = cluster.start(0, "Run", Worker, job)
                    failure = yield from home.serve(worker, cluster)
                break
            except PartyLost as lost:
                home.unsaved_losses, started = home.unsaved_losses + 1, perf_counter()
                losses.count(lost, home.round)
    if failure is not None:
        raise RunError(failure)


@dataclass
class _Parties:
    parties: list[Actor[Party]]
    cluster: Cluster


class _Home:
    """Makes the calls of a worker's run on the real folder, checkpoints and watcher."""

    def __init__(self, folder: RunFolder, turn: _Turn) -> None:
        self._folder, self._checkpoints, self._turn = folder, Checkpoints(folder), turn
        self._saved: Saved | None = None
        self.round = self.unsaved_losses = 0

    def serve(
        self, worker: Actor[Worker], cluster: Cluster
    ) -> Generator[Pending, None, str | None]:
        """Returns why the run failed, if it did."""
        self._worker, self._cluster = worker, cluster
        while True:
            yield (collecting := worker.call(Worker.collect))
            for call in cluster.wait([collecting])[0]:
                if call.target == "end":
                    return call.args[0]
                self._make(call)

    def _make(self, call: Call) -> None:
        if call.target == "progress":
            if call.method == "round_done":
                self.round = call.args[0]["round"]
            return self._turn.add(call.method, *call.args)
        target = {"folder": self._folder, "log": log, "question": self}[call.target]
        answer = getattr(target, call.method)(*call.args, **call.options)
        if target is self:
            self._worker.call(Worker.answer, answer)

    def newest_good(self) -> dict[str, Any] | None:
        self._saved = self._checkpoints.newest_good()
        return self._saved.driver if self._saved else None

    def restore(self, parties: int) -> None:
        assert self._saved is not None
        self._saved.restore(self._parties(parties))

    def room_for(self, size: float) -> bool:
        return self._checkpoints.room_for(size)

    def save(self, round: int, parties: int, driver: dict) -> None:
        self._checkpoints.save(round, self._parties(parties), driver)
        self.unsaved_losses = 0

    def remove(self) -> None:
        self._checkpoints.remove()

    def _parties(self, count: int) -> _Parties:
        def relay(number: int, method: Callable[..., Any], args: tuple) -> Pending:
            return self._worker.call(Worker.call_party, number, method, args)

        return _Parties([Actor(partial(relay, number)) for number in range(count)], self._cluster)


class Turns:
    """A watcher hears of one run at a time, from its start to its end. The others' news waits."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._turns = progress, deque[_Turn]()

    @contextmanager
    def join(self, plan: Plan) -> Iterator[_Turn]:
        self._turns.append(turn := _Turn(self._pass_on))
        turn.news.append(("run_started", (label(plan), plan.spec.rounds, plan.notes)))
        try:
            yield turn
        except KeyboardInterrupt, SystemExit, GeneratorExit:
            # The sweep stops. The watcher hears the end of its run, and of no more.
            turns, self._turns = self._turns, deque()
            if turns and turns[0].announced:
                self._progress.run_ended()
            raise
        finally:
            turn.closed = True
            turn.add("run_ended")

    def _pass_on(self) -> None:
        while self._turns and (turn := self._turns[0]).news:
            method, args = turn.news.popleft()
            turn.announced = True
            if method == "run_ended":
                self._turns.popleft()
            elif turn.error is not None:
                continue
            try:
                getattr(self._progress, method)(*args)
            except Exception as error:
                turn.error = error
                if turn.closed:
                    log.warning(f"The progress object failed: {explained(error)}")


@dataclass
class _Turn:
    pass_on: Callable[[], None]
    news: deque[tuple[str, tuple]] = field(default_factory=deque)
    announced: bool = False
    closed: bool = False

    error: Exception | None = None
    """The watcher's. It costs this run, unless that is already over."""

    def add(self, method: str, *args: object) -> None:
        self.news.append((method, args))
        self.pass_on()
        if self.error is not None and not self.closed:
            raise self.error
