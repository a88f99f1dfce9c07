"""Runs the cells of a grid on one cluster, each in a run folder named by all that decides it."""

from __future__ import annotations

import hashlib
import json
import logging
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Literal

from p2prec.config.catalog import ROLES
from p2prec.config.grid import Cell
from p2prec.data.dataset import Dataset
from p2prec.errors import InputError, Refusal, RunError
from p2prec.experiment import timing
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan, load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.running import cluster_for
from p2prec.results.folder import FORMAT, RunFolder, write_atomically, writing
from p2prec.runtime.cluster import Cluster
from p2prec.runtime.machine import Node
from p2prec.version import __version__

log = logging.getLogger("p2prec")


@dataclass
class CellStatus:
    cell: Cell
    folder: Path
    plan: Plan | None
    state: Literal["done", "failed", "waiting", "other shard", "busy"] = "waiting"
    error: str | None = None
    seconds: float | None = None
    """Estimated, like `memory_mb`."""

    memory_mb: float | None = None
    disk_mb: float | None = None
    """Of tables that memory cannot hold."""

    def fail(self, error: Exception) -> None:
        """Even an unforeseen error costs one cell only, not a night of them."""
        foreseen = isinstance(error, InputError | RunError)
        self.state = "failed"
        self.error = str(error) if foreseen else f"{type(error).__name__}: {error}"


def sweep(
    cells: list[Cell], out: Path, shard: tuple[int, int], progress: Progress
) -> list[CellStatus]:
    everything, runs = _survey(cells, out, shard)
    listed = [
        {"folder": each.folder.relative_to(out).as_posix()}
        | {name: getattr(each.cell, name) for name in ("attack", "defense", "variant", "seed")}
        for each in everything
    ]
    with writing(out):
        (out / "cells").mkdir(parents=True, exist_ok=True)
    listing = json.dumps({"format": FORMAT, "cells": listed}, indent=1, default=str)
    write_atomically(out / "sweep.json", listing)

    plans = [run.plan for run in runs if run.state == "waiting" and run.plan is not None]
    progress.sweep_started(len(plans))
    with ExitStack() as stack:
        if plans:
            needs = [plan.footprint for plan in plans]
            cluster = stack.enter_context(cluster_for(plans[0].config, needs))
        for run in runs:
            if run.state == "waiting":
                _run(run, cluster, progress)
            if run.state == "failed":
                log.warning(f"{run.folder.name} failed: {run.error}")
                with suppress(OSError, RunError):
                    run.folder.mkdir(exist_ok=True)
                    write_atomically(run.folder / "failure.txt", f"{run.error}\n")
    return runs


def estimate(cells: list[Cell], out: Path, shard: tuple[int, int]) -> list[CellStatus]:
    runs, timed = _survey(cells, out, shard)[1], {}
    for run in runs:
        if run.state == "waiting" and run.plan is not None:
            kind = repr(run.cell[:3])
            try:
                if kind not in timed:
                    timed[kind] = timing.seconds(run.plan)
            except Exception as error:
                run.fail(error)
                continue
            actors = run.plan.actors([Node.measure(None)])
            run.seconds, run.memory_mb = timed[kind], run.plan.footprint.total(actors) / 1e6
    return runs


def _survey(
    cells: list[Cell], out: Path, shard: tuple[int, int]
) -> tuple[list[CellStatus], list[CellStatus]]:
    """A status for every cell, and those of the distinct runs: cells can coincide."""
    if not 1 <= shard[0] <= shard[1]:
        raise InputError(f"--shard i/n needs i from 1 to n, not {shard[0]}/{shard[1]}.")
    if out.exists() and not (out / "cells").is_dir() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and holds no sweep. Give --out a new folder.")
    datasets: dict[tuple, Dataset] = {}
    everything, runs = [], dict[str, CellStatus]()
    for cell in cells:
        plan, error = _plan(cell, datasets)
        key = _hash(repr(cell[:4])) if plan is None else _key(plan)
        names = "_".join(re.sub(r"[^\w+-].*", "", name, flags=re.ASCII)[:30] for name in cell[:2])
        folder = out / "cells" / f"{names}_s{cell.seed}_{key}"
        status = CellStatus(cell, runs[key].folder if key in runs else folder, plan, error=error)
        everything.append(status)
        runs.setdefault(key, status)
    if all(run.plan is None for run in everything):
        raise InputError(everything[0].error)

    for position, run in enumerate(runs.values()):
        if RunFolder(run.folder).finished:
            run.state = "done"
        elif position % shard[1] != shard[0] - 1:
            run.state = "other shard"
        elif run.plan is None:
            run.state = "failed"
        else:
            try:
                run.plan.check_fit()
            except Refusal as refusal:
                run.fail(refusal)
    return everything, list(runs.values())


def _plan(cell: Cell, datasets: dict[tuple, Dataset]) -> tuple[Plan, None] | tuple[None, str]:
    """Or why this cell cannot run. Data that cannot be read stops the sweep before it starts."""
    if isinstance(cell.config, str):
        return None, cell.config
    source = cell.config.data, cell.seed, cell.config.topology
    if source not in datasets:
        datasets[source] = load_data(cell.config)
    try:
        return make_plan(cell.config, datasets[source]), None
    except InputError as error:
        return None, str(error)


def _run(run: CellStatus, cluster: Cluster, progress: Progress) -> None:
    assert run.plan is not None
    folder = RunFolder(run.folder)
    with folder.locked():
        try:
            if not folder.finished:
                (run.folder / "failure.txt").unlink(missing_ok=True)
                folder.begin(run.plan.config.to_dict(), run.plan.inputs)
                Driver(run.plan, folder, cluster, progress, perf_counter()).finish()
            run.state = "done"
        except Exception as error:
            run.fail(error)


def _key(plan: Plan) -> str:
    """Leaves out where and how a run is carried out, and where its files lie."""
    config = plan.config.to_dict()
    for name in "actors", "address", "checkpoint":
        config.pop(name, None)
    config["storage"] = config["storage"]["precision"]
    config["data"] |= {"source": None, "titles": None}
    if plan.edges is not None:
        config["neighbors"] |= {"file": None}
    text = json.dumps({**config, "inputs": plan.inputs | {"plugins": None}}, sort_keys=True)
    for plugin in plan.methods.plugins:
        text = text.replace(json.dumps(plugin.reference)[1:-1], plugin.digest)
    return _hash(f"{text} {__version__} {_engine_hash()}")


@cache
def _engine_hash() -> str:
    """Two installs from git can differ under one version number."""
    root = Path(__file__).parents[1]
    packages = {role.package for role in ROLES.values()} - {"results"}
    packages |= {"kernels", "data", "experiment", "messages", "protocol"}
    files = [file for package in sorted(packages) for file in sorted((root / package).glob("*.py"))]
    files += [
        root / "streams.py",
        root / "results" / "metrics.py",
        root / "results" / "detection.py",
    ]
    return _hash("".join(file.read_text(encoding="utf-8") for file in files))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
