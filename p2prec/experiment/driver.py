"""Takes one planned run to its end, rolling back whenever an actor is lost."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from p2prec.errors import RunError
from p2prec.experiment.checkpoints import Checkpoints, Schedule
from p2prec.experiment.evaluator import Evaluator
from p2prec.experiment.federated import Federated
from p2prec.experiment.peer_to_peer import PeerToPeer
from p2prec.experiment.plan import Plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.summary import label, write_results
from p2prec.experiment.topology import Topology
from p2prec.results.folder import RunFolder
from p2prec.runtime.cluster import Cluster, PartyLost

log = logging.getLogger("p2prec")

_MOST_LOSSES = 6
"""Actors lost in a row without the run getting any further."""


class Driver:
    def __init__(
        self, plan: Plan, folder: RunFolder, cluster: Cluster, progress: Progress, started: float
    ) -> None:
        """`started` is when work on this run began, by `perf_counter`."""
        self.plan, self.folder, self.cluster, self.progress = plan, folder, cluster, progress
        self.store = Checkpoints(folder.path)
        self.started, self.records = started, list[dict[str, Any]]()
        self.seconds = dict.fromkeys(("setup", "warmup", "evaluation", "checkpoints"), 0.0)
        self.seconds["setup"] = perf_counter() - started
        self.peak_memory = self.recoveries = self.actors = 0

    def finish(self) -> None:
        furthest = losses = 0
        self.progress.run_started(label(self.plan), self.plan.config.rounds, self.plan.notes)
        try:
            while True:
                try:
                    return self._attempt()
                except PartyLost as lost:
                    losses = 1 if len(self.records) > furthest else losses + 1
                    furthest = max(furthest, len(self.records))
                    self.recoveries += 1
                    if losses == _MOST_LOSSES:
                        raise RunError(
                            f"An actor died {losses} times before round {furthest + 1} was done "
                            f"({lost}). Memory may be short, or a plug-in may be crashing; "
                            "--actors 0 shows which."
                        ) from lost
                    log.warning(f"An actor was lost ({lost}); all go back to the last checkpoint.")
        finally:
            self.progress.run_ended()
            self.cluster.clear()

    def _attempt(self) -> None:
        plan, config = self.plan, self.plan.config
        topology, evaluator = self._begin()
        size = plan.footprint.tables + plan.footprint.state + plan.footprint.held
        schedule = Schedule(config.checkpoint.every, config.rounds, size)
        self.progress.stage("")
        for round in range(len(self.records) + 1, config.rounds + 1):
            began = perf_counter()
            verdicts, counts = topology.play(round)
            record = {"round": round, "seconds": perf_counter() - began}
            record |= {f"{name}_seconds": spent for name, spent in topology.seconds.items()}
            with self._timed("evaluation"):
                record |= counts | evaluator.observe(round, verdicts)
            self.records.append(record)
            self.folder.log(record)
            self.progress.round_done(record)
            if round & (round - 1) == 0 and round > 1:
                self._note_memory()
            if schedule.due(round, perf_counter() - began, self.store):
                began = perf_counter()
                self._save(round, topology, evaluator)
                schedule.saved(perf_counter() - began)

        self.progress.stage("evaluating")
        with self._timed("evaluation"):
            figures, lists = evaluator.final()
            digest = topology.digest(config.rounds)
        self._note_memory()
        facts = {
            "actors": self.actors,
            "nodes": len({place.node for place in topology.places}),
            "recoveries": self.recoveries,
            "peak_memory_mb": self.peak_memory // 10**6,
            "digest": digest,
        }
        run = figures | facts, self.records, dict(self.seconds), self.started
        write_results(plan, self.folder, evaluator, lists, *run)
        self.store.remove()

    def _begin(self) -> tuple[Topology, Evaluator]:
        """Seat the parties, and bring them to the last checkpoint or through the warm-up."""
        plan = self.plan
        self.progress.stage("starting")
        with self._timed("setup"):
            saved = self.store.newest_good()
            if saved and not self.recoveries:
                self._carry_over(saved.driver)
            nodes = self.cluster.nodes(plan.config.storage.folder)
            # A checkpoint is cut by actor, so their number stays even if the nodes change.
            self.actors = saved.driver["actors"] if saved else plan.actors(nodes)
            kind = Federated if plan.config.topology == "federated" else PeerToPeer
            topology = kind(plan, self.cluster, plan.places(nodes, self.actors))
            topology.seat()
            evaluator, self.records = Evaluator(plan, topology), []
            if saved:
                saved.restore(self.cluster)
                evaluator.restore(saved.driver["evaluator"])
                self.records = saved.driver["records"]
            self.folder.restart_log(self.records)
        self.progress.stage("warming up")
        with self._timed("warmup"):
            topology.begin(restored=saved is not None)
        return topology, evaluator

    def _carry_over(self, earlier: dict[str, Any]) -> None:
        """Count in what an earlier command spent on this run."""
        for part, spent in earlier["seconds"].items():
            self.seconds[part] += spent
        self.started -= earlier["elapsed"]
        self.peak_memory = earlier["peak_memory"]
        self.recoveries = earlier["recoveries"]

    def _save(self, round: int, topology: Topology, evaluator: Evaluator) -> None:
        state = {
            "actors": self.actors,
            "records": self.records,
            "evaluator": evaluator.state(),
            "seconds": dict(self.seconds),
            "elapsed": perf_counter() - self.started,
            "peak_memory": self.peak_memory,
            "recoveries": self.recoveries,
        }
        self.progress.stage("saving a checkpoint")
        with self._timed("checkpoints"):
            self.store.save(round, self.cluster, topology.stateful, state)
        self.progress.stage("")

    def _note_memory(self) -> None:
        """Just after a round, when all state and that round's messages are in memory."""
        self.peak_memory = max(self.peak_memory, self.cluster.memory())

    @contextmanager
    def _timed(self, part: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds[part] += perf_counter() - began
