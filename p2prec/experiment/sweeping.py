"""Runs the cells of a grid on one cluster, each in a run folder named by all that decides it."""

import hashlib
import json
import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from operator import not_
from pathlib import Path
from time import perf_counter
from typing import Literal

from filelock import FileLock, Timeout

from p2prec.config.grid import Cell
from p2prec.data.dataset import Dataset
from p2prec.data.loading import Reader
from p2prec.data.sources import read_source
from p2prec.errors import InputError, Refusal, RunError, explained
from p2prec.experiment import side_by_side, timing, warm_ups
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan, load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.running import begin, cluster_for, is_whole
from p2prec.results.folder import FORMAT, Busy, RunFolder, read_json, write_atomically, writing
from p2prec.results.rescoring import catch_up
from p2prec.runtime.cluster import Cluster, InProcess, Pool
from p2prec.runtime.launch import open_pool
from p2prec.runtime.machine import Node

log = logging.getLogger("p2prec")

_SOURCES_KEPT = 4
"""Data files, as read, which serve every seed. They are let go before any cell runs."""


@dataclass
class CellStatus:
    cell: Cell
    folder: Path
    plan: Plan | None
    state: Literal["done", "failed", "waiting", "other shard", "busy"] = "waiting"
    error: str | None = None
    seconds: float | None = None
    """Estimated, like `memory_mb`: what it adds to the sweep, with other cells beside it."""

    memory_mb: float | None = None
    disk_mb: float | None = None
    """Of tables that memory cannot hold."""

    def fail(self, error: Exception) -> None:
        """Even an unforeseen error costs one cell only, not a night of them."""
        self.state, self.error = "failed", explained(error)


def sweep(
    cells: list[Cell], out: Path, shard: tuple[int, int], progress: Progress
) -> list[CellStatus]:
    everything, runs = _survey(cells, out, shard)
    listed = [
        {"folder": each.folder.relative_to(out).as_posix()}
        | {name: getattr(each.cell, name) for name in ("attack", "defense", "variant", "seed")}
        for each in everything
    ]
    listing = json.dumps({"format": FORMAT, "cells": listed}, indent=1, default=str)
    plans = [run.plan for run in runs if run.state == "waiting" and run.plan is not None]
    with ExitStack() as stack:
        _claim(out, listing, stack)
        progress.sweep_started(len(plans))
        for run in runs:
            _score_again(run)
            _leave_failure(run)
        if plans:
            cluster = stack.enter_context(cluster_for(plans))
            # A cell that another process holds is tried once more at the end.
            for state in "waiting", "busy":
                _run_all([run for run in runs if run.state == state], cluster, progress)
    return runs


def check_folder(out: Path) -> None:
    if out.exists() and not (out / "cells").is_dir() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and holds no sweep. Give --out a new folder.")


def listed_folders(out: Path) -> list[Path]:
    """One for each cell of the latest sweep in `out`, in order."""
    return [out / cell["folder"] for cell in read_json(out / "sweep.json")["cells"]]


def _score_again(run: CellStatus) -> None:
    """What only scores a run is not in its identity, so a finished cell may lack some of it."""
    if run.state == "done" and run.plan is not None:
        try:
            catch_up(RunFolder(run.folder), run.plan.spec.evaluation, run.plan.spec.plugins)
        except Busy as error:
            log.warning(str(error))
        except (InputError, RunError) as error:
            run.fail(error)


def _claim(out: Path, listing: str, stack: ExitStack) -> None:
    """Write sweep.json, unless another grid is running here. Shards of one grid share a folder."""
    prefix = f".sweep-{_hash(listing)}-"
    with writing(out):
        (out / "cells").mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".lock"):
            for other in out.glob(".sweep-*"):
                try:
                    with FileLock(other, timeout=0):
                        other.unlink(missing_ok=True)
                except Timeout:
                    if not other.name.startswith(prefix):
                        raise Busy(
                            f"A sweep of another grid is running in {out}. Wait for it, or "
                            "choose another --out."
                        ) from None
            own = out / f"{prefix}{secrets.token_hex(8)}"
            stack.callback(own.unlink, missing_ok=True)
            stack.enter_context(FileLock(own))
            write_atomically(out / "sweep.json", listing)


def estimate(cells: list[Cell], out: Path, shard: tuple[int, int]) -> list[CellStatus]:
    runs, timed, nodes = _survey(cells, out, shard)[1], {}, [Node.measure(None)]
    waiting = [(run, run.plan) for run in runs if run.state == "waiting" and run.plan is not None]
    counts = side_by_side.at_once([plan for _, plan in waiting], nodes)
    for (run, plan), count in zip(waiting, counts, strict=True):
        kind = repr(run.cell[:3])
        try:
            if kind not in timed:
                timed[kind] = timing.core_seconds(plan)
        except Exception as error:
            run.fail(error)
            continue
        actors = 0 if count else plan.actors(nodes)
        spread = min(actors, nodes[0].cores) if plan.spec.protocol.peers_own_tables else 1
        cores = min(count, len(counts) - counts.count(0)) or spread or 1
        run.seconds, run.memory_mb = timed[kind] / cores, plan.footprint.total(actors) / 1e6
    return runs


def _survey(
    cells: list[Cell], out: Path, shard: tuple[int, int]
) -> tuple[list[CellStatus], list[CellStatus]]:
    """A status for every cell, and those of the distinct runs: cells can coincide."""
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"--shard i/n needs i from 1 to n, not {shard[0]}/{shard[1]}.")
    check_folder(out)
    datasets: dict[tuple, Dataset] = {}
    read = lru_cache(_SOURCES_KEPT)(read_source)
    everything, runs = [], dict[str, CellStatus]()
    for cell in cells:
        plan, error = _plan(cell, datasets, read)
        key = _hash(repr(cell[:4])) if plan is None else plan.identity().key
        names = "_".join(re.sub(r"[^\w+-].*", "", name, flags=re.ASCII)[:30] for name in cell[:2])
        folder = out / "cells" / f"{names}_s{cell.seed}_{key}"
        status = CellStatus(cell, runs[key].folder if key in runs else folder, plan, error=error)
        everything.append(status)
        runs.setdefault(key, status)
    if all(run.plan is None for run in everything):
        raise InputError(everything[0].error)

    for position, run in enumerate(runs.values()):
        if is_whole(RunFolder(run.folder)):
            run.state = "done"
        elif position % shard[1] != shard[0] - 1:
            run.state = "other shard"
        elif run.plan is None:
            run.state = "failed"
        else:
            try:
                places, tables = run.plan.check_fit(), run.plan.footprint.tables
                run.disk_mb = (
                    sum(max(tables / len(places) - p.table_memory, 0) for p in places) / 1e6
                )
            except Refusal as refusal:
                run.fail(refusal)
    return everything, list(runs.values())


def _plan(
    cell: Cell, datasets: dict[tuple, Dataset], read: Reader
) -> tuple[Plan, None] | tuple[None, str]:
    """Or why this cell cannot run. Data that cannot be read stops the sweep before it starts."""
    if isinstance(cell.spec, str):
        return None, cell.spec
    source = cell.spec.data, cell.seed, cell.spec.topology, cell.spec.model.method.sequential
    if source not in datasets:
        datasets[source] = load_data(cell.spec, read=read)
    try:
        return make_plan(cell.spec, datasets[source]), None
    except InputError as error:
        return None, str(error)


def _run_all(runs: list[CellStatus], cluster: Cluster, progress: Progress) -> None:
    if not (plans := [run.plan for run in runs if run.plan is not None]):
        return
    nodes, here = cluster.nodes(None), isinstance(cluster, InProcess)
    counts = [0] * len(runs) if here else side_by_side.at_once(plans, nodes)
    names = warm_ups.shared(plans, [nodes[0]._replace(cores=1)] if here else nodes)
    cells = list(zip(runs, names, strict=True))
    if whole := list(compress(cells, counts)):
        with open_pool(cluster) as pool:
            turns = side_by_side.Turns(progress)
            side_by_side.run_all([_in_a_worker(*cell, pool, turns) for cell in whole], pool)
    kept = warm_ups.WarmUps()
    for run, name in compress(cells, map(not_, counts)):
        with _outcome(run), ExitStack() as stack:
            if plan := _take(run, stack):
                folder, warm_up = RunFolder(run.folder), kept.named(name if here else None)
                Driver(plan, folder, cluster, progress, perf_counter(), warm_up=warm_up).finish()


def _in_a_worker(
    run: CellStatus, warm_up: str | None, pool: Pool, turns: side_by_side.Turns
) -> side_by_side.Steps:
    assert run.plan is not None
    with _outcome(run), ExitStack() as stack:
        # Until then it is left unlocked, for any other process to take.
        while not pool.has_room(run.plan.footprint, run.plan.spec.storage.memory_gb):
            yield None
        if plan := _take(run, stack):
            folder = RunFolder(run.folder)
            yield from side_by_side.drive(plan, folder, pool, turns, perf_counter(), warm_up)


def _take(run: CellStatus, stack: ExitStack) -> Plan | None:
    """Lock and begin its folder. None if another process has finished it meanwhile."""
    assert run.plan is not None
    folder = RunFolder(run.folder)
    stack.enter_context(folder.locked())
    if is_whole(folder):
        return None
    (run.folder / "failure.txt").unlink(missing_ok=True)
    begin(run.plan, folder)
    return run.plan


@contextmanager
def _outcome(run: CellStatus) -> Iterator[None]:
    try:
        yield
        run.state, run.error = "done", None
    except Busy as error:
        run.state, run.error = "busy", str(error)
    except Exception as error:
        run.fail(error)
        _leave_failure(run)


def _leave_failure(run: CellStatus) -> None:
    if run.state == "failed":
        log.warning(f"{run.folder.name} failed: {run.error}")
        with suppress(OSError, RunError):
            run.folder.mkdir(exist_ok=True)
            write_atomically(run.folder / "failure.txt", f"{run.error}\n")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
