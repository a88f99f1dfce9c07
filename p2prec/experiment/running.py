"""Starts and resumes single runs."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from p2prec.config.defaults import Layer, merged
from p2prec.config.parsing import parse
from p2prec.config.schema import Config
from p2prec.data import loading
from p2prec.errors import InputError
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan, load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.results.folder import RunFolder, writing
from p2prec.results.result import Result
from p2prec.runtime.cluster import Cluster
from p2prec.runtime.launch import open_cluster
from p2prec.runtime.placement import Footprint


def cluster_for(config: Config, needs: Iterable[Footprint]) -> AbstractContextManager[Cluster]:
    store = max(need.object_store() for need in needs)
    return open_cluster(config.actors != 0, config.address, store)


def start(config: Config, frame: object | None, out: Path | None, progress: Progress) -> Result:
    if out is None:
        # Checkpoints still need a place, for the run to survive the loss of an actor.
        with tempfile.TemporaryDirectory(prefix="p2prec-run-") as scratch:
            return replace(start(config, frame, Path(scratch), progress), folder=None)
    started, folder = perf_counter(), RunFolder(out)
    folder.refuse_if_used()
    plan = make_plan(config, load_data(config, frame))
    plan.check_fit()
    with folder.locked():
        folder.refuse_if_used()
        if frame is not None:
            with writing(out / "data.parquet"):
                settings = loading.save_frame(plan.config.data, frame, out / "data.parquet")
            plan = replace(plan, config=plan.config.model_copy(update={"data": settings}))
        folder.begin(plan.config.to_dict(), plan.inputs)
        _drive(plan, folder, progress, started)
    return Result.open(out)


def resume(path: Path, overrides: Layer, progress: Progress) -> Result:
    started, folder = perf_counter(), RunFolder(path)
    if not folder.started:
        raise InputError(f"{path} holds no run to resume. Check the path, or start it with `run`.")
    if not folder.finished:
        with folder.locked():
            before = folder.inputs()
            config = parse(merged(folder.config(), overrides))
            plan = make_plan(config, load_data(config))
            _refuse_changes(before, plan)
            plan.check_fit()
            _drive(plan, folder, progress, started)
    return Result.open(path)


def _drive(plan: Plan, folder: RunFolder, progress: Progress, started: float) -> None:
    with cluster_for(plan.config, [plan.footprint]) as cluster:
        Driver(plan, folder, cluster, progress, started).finish()


def _refuse_changes(before: dict, plan: Plan) -> None:
    now = plan.inputs
    changed = [name for name, was in before["plugins"].items() if now["plugins"].get(name) != was]
    if before["data"] != now["data"]:
        changed.append(f"The data in {plan.config.data.source}")
    if before["edges"] != now["edges"]:
        changed.append("The file of edges")
    if changed:
        raise InputError(
            f"{changed[0]} has changed since this run began. Put it back, or start a new run."
        )
