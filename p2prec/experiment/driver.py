"""Takes one planned run to its end, rolling back whenever an actor is lost."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from p2prec.errors import RunError
from p2prec.experiment.checkpoints import Checkpoints, Saved, Schedule
from p2prec.experiment.evaluator import Evaluator
from p2prec.experiment.plan import Plan, make_plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.summary import label, write_results
from p2prec.protocol.topology import Topology
from p2prec.results.folder import UNNAMED_ENGINE, RunFolder
from p2prec.runtime.cluster import Cluster, PartyLost
from p2prec.version import engine_version

log = logging.getLogger("p2prec")

_COUNTS = "sent", "bytes", "delivered", "malformed", "bytes_between_nodes"

_MOST_LOSSES = 6
"""Actors lost in a row without the run getting any further."""


class Losses:
    def __init__(self) -> None:
        self._furthest = self._in_a_row = 0

    def count(self, lost: PartyLost, rounds_done: int) -> None:
        """Raises once there is no point in trying again."""
        self._in_a_row = 1 if rounds_done > self._furthest else self._in_a_row + 1
        self._furthest = max(self._furthest, rounds_done)
        if self._in_a_row == _MOST_LOSSES:
            raise RunError(
                f"An actor died {_MOST_LOSSES} times before round {self._furthest + 1} was done "
                f"({lost}). Memory may be short, or a plug-in may be crashing; "
                "--actors 0 shows which."
            ) from lost
        log.warning(f"An actor was lost ({lost}); its run goes back to the last checkpoint.")


class Driver:
    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        cluster: Cluster,
        progress: Progress,
        started: float,
        checkpoints: Checkpoints | None = None,
        warm_up: Callable[[Topology], None] | None = None,
    ) -> None:
        """`started` is when work on this run began, by `perf_counter`."""
        self.plan, self.folder, self.cluster, self.progress = plan, folder, cluster, progress
        self.checkpoints = checkpoints or Checkpoints(folder)
        self.started, self.records = started, list[dict[str, Any]]()
        self.seconds = dict.fromkeys(("setup", "warmup", "evaluation", "checkpoints"), 0.0)
        self.seconds["setup"] = perf_counter() - started
        self.peak_memory = self.recoveries = self.actors = 0
        self.engines: list[dict[str, Any]] = []
        self._first_attempt, self._warm_up = True, warm_up

    def finish(self) -> None:
        losses = Losses()
        self.progress.run_started(label(self.plan), self.plan.spec.rounds, self.plan.notes)
        try:
            while True:
                try:
                    return self.attempt()
                except PartyLost as lost:
                    self.recoveries += 1
                    losses.count(lost, len(self.records))
        finally:
            self.progress.run_ended()
            self.cluster.clear()

    def attempt(self) -> None:
        """From the last checkpoint to the end, unless an actor is lost."""
        plan, spec = self.plan, self.plan.spec
        topology, evaluator = self._begin()
        size = plan.footprint.tables + plan.footprint.state + plan.footprint.held
        schedule = Schedule(spec.checkpoint.every, spec.rounds, size)
        self.progress.stage("")
        for round in range(len(self.records) + 1, spec.rounds + 1):
            began = perf_counter()
            receipts = topology.play(round)
            record: dict[str, Any] = {"round": round, "seconds": perf_counter() - began}
            record |= {f"{name}_seconds": spent for name, spent in topology.seconds.items()}
            with self._timed("evaluation"):
                record |= {name: receipts.counts[name] for name in _COUNTS}
                record |= evaluator.observe(round, receipts)
            self.records.append(record)
            self.folder.log(record)
            self.progress.round_done(record)
            if round & (round - 1) == 0 and round > 1:
                self._note_memory()
            if schedule.due(round, perf_counter() - began, self.checkpoints):
                began = perf_counter()
                self._save(round, topology, evaluator)
                schedule.saved(perf_counter() - began)

        self.progress.stage("evaluating")
        with self._timed("evaluation"):
            figures, kept = evaluator.final()
            digest = topology.digest(spec.rounds)
        self._note_memory()
        if spec.evaluation.keep_state or spec.evaluation.keep_messages:
            final = {"final": True, "host_of": topology.host_of}
            with self._timed("checkpoints"):
                self.checkpoints.save(spec.rounds, topology, final)
        if evaluator.wrecked:
            self._confirm_the_attack_wrecked_them()
        facts = {
            "actors": self.cluster.actors_for(len(topology.places)),
            "nodes": len({place.node for place in topology.places}),
            "recoveries": self.recoveries,
            "peak_memory_mb": self.peak_memory // 10**6,
            "digest": digest,
            "engines": self.engines,
        }
        run = figures | facts, self.records, dict(self.seconds), self.started
        write_results(plan, self.folder, topology, evaluator, kept, *run)
        self.checkpoints.remove()

    def _begin(self) -> tuple[Topology, Evaluator]:
        """Start the parties, and bring them to the last checkpoint or through the warm-up."""
        plan = self.plan
        self.progress.stage("starting")
        with self._timed("setup"):
            saved = self.checkpoints.newest_good()
            if saved and self._first_attempt:
                self._carry_over(saved.driver)
            self._first_attempt = False
            nodes = self.cluster.nodes(plan.spec.storage.folder)
            # A checkpoint is cut by actor, so their number stays even if the nodes change.
            self.actors = saved.driver["actors"] if saved else plan.actors(nodes)
            self.cluster.clear(plan.spec.plugins)
            topology = plan.topology()
            topology.start(self.cluster, plan.places(nodes, self.actors))
            evaluator, self.records = Evaluator(plan, topology), []
            if saved:
                saved.restore(topology)
                self.records = saved.driver["records"]
                evaluator.restore(saved.driver["evaluator"], len(self.records))
            self._note_engine(saved)
            self.folder.restart_log(self.records)
        self.progress.stage("warming up")
        with self._timed("warmup"):
            if self._warm_up and not saved:
                self._warm_up(topology)
            else:
                topology.begin(restored=saved is not None)
        return topology, evaluator

    def _note_engine(self, saved: Saved | None) -> None:
        unnamed = [{"version": UNNAMED_ENGINE, "first_round": 1}]
        self.engines = saved.driver.get("engines", unnamed) if saved else []
        if not self.engines or self.engines[-1]["version"] != engine_version():
            self.engines.append({"version": engine_version(), "first_round": len(self.records) + 1})

    def _confirm_the_attack_wrecked_them(self) -> None:
        """Peers that break down without the attack too show a faulty run, and not a result."""
        self.progress.stage("peers have broken down; trying without the attack")
        spec = self.plan.spec.with_values("attack", name="none", methods={})
        spec = spec.with_values("evaluation", keep_state=False, keep_messages=())
        clean = make_plan(spec.with_values("checkpoint", every=0), self.plan.data)
        with tempfile.TemporaryDirectory(prefix="p2prec-run-") as scratch:
            folder = RunFolder(Path(scratch))
            try:
                Driver(clean, folder, self.cluster, Progress(), perf_counter()).finish()
            except RunError as error:
                # Going on from one would only come to this again.
                self.checkpoints.remove()
                raise type(error)(f"{error} That happens without the attack too.") from error

    def _carry_over(self, earlier: dict[str, Any]) -> None:
        """Count in what an earlier command spent on this run."""
        for part, spent in earlier["seconds"].items():
            self.seconds[part] += spent
        self.started -= earlier["elapsed"]
        self.peak_memory = earlier["peak_memory"]
        self.recoveries += earlier["recoveries"]

    def _save(self, round: int, topology: Topology, evaluator: Evaluator) -> None:
        state = {
            "actors": self.actors,
            "records": self.records,
            "evaluator": evaluator.state(),
            "seconds": dict(self.seconds),
            "elapsed": perf_counter() - self.started,
            "peak_memory": self.peak_memory,
            "recoveries": self.recoveries,
            "engines": self.engines,
        }
        self.progress.stage("saving a checkpoint")
        with self._timed("checkpoints"):
            self.checkpoints.save(round, topology, state)
        self.progress.stage("")

    def _note_memory(self) -> None:
        """Just after a round, when all state and that round's messages are in memory."""
        self.peak_memory = max(self.peak_memory, self.cluster.memory())

    @contextmanager
    def _timed(self, part: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds[part] += perf_counter() - began
