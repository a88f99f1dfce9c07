"""Starts and resumes single runs."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from p2prec.config.defaults import Layer, merged
from p2prec.config.parsing import parse
from p2prec.config.schema import Config
from p2prec.data import loading
from p2prec.errors import InputError
from p2prec.experiment.checkpoints import Checkpoints
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan, load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.results.folder import RunFolder, writing
from p2prec.results.result import Result
from p2prec.runtime.cluster import Cluster
from p2prec.runtime.launch import open_cluster
from p2prec.runtime.placement import Footprint

_MOVABLE = {
    *("actors", "address", "checkpoint.every", "storage.memory_gb", "storage.folder"),
    *("data.source", "data.titles"),
}
"""Settings that may change before a resume: they say where and how, and not what, to compute."""

_IMPLIED: Layer = {"network": {"precision": "float32"}}
"""What a run used whose config.toml, written by an earlier release, lacks these settings."""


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
    with ExitStack() as stack:
        cluster = _check_fit(plan, stack)
        stack.enter_context(folder.locked())
        folder.refuse_if_used()
        if frame is not None:
            with writing(out / "data.parquet"):
                settings = loading.save_frame(plan.config.data, frame, out / "data.parquet")
            plan = replace(plan, config=plan.config.model_copy(update={"data": settings}))
        folder.begin(plan.config.to_dict(), plan.inputs)
        _drive(plan, folder, cluster, progress, started)
    return Result.open(out)


def resume(path: Path, overrides: Layer, progress: Progress) -> Result:
    """An address of "local" in `overrides` takes a run off the cluster that it began on."""
    started, folder = perf_counter(), RunFolder(path)
    if not folder.started:
        raise InputError(f"{path} holds no run to resume. Check the path, or start it with `run`.")
    store = Checkpoints(path)
    if folder.finished and not store.present:
        return Result.open(path)
    with folder.locked(), ExitStack() as stack:
        if folder.finished:
            store.remove()
        else:
            before, settings = folder.inputs(), merged(_IMPLIED, folder.config(), overrides)
            if settings.get("address") == "local":
                del settings["address"]
            config = parse(settings)
            plan = make_plan(config, load_data(config))
            _refuse_changes(before, settings, plan)
            cluster = _check_fit(plan, stack)
            # So that the next resume finds the run where it is now.
            folder.begin(plan.config.to_dict(), plan.inputs)
            _drive(plan, folder, cluster, progress, started)
    return Result.open(path)


def _check_fit(plan: Plan, stack: ExitStack) -> Cluster | None:
    """Refuse before anything is written. That takes joining the cluster, if there is one."""
    if plan.config.address is None:
        plan.check_fit()
        return None
    cluster = stack.enter_context(cluster_for(plan.config, [plan.footprint]))
    nodes = cluster.nodes(plan.config.storage.folder)
    plan.places(nodes, plan.actors(nodes))
    return cluster


def _drive(
    plan: Plan, folder: RunFolder, joined: Cluster | None, progress: Progress, started: float
) -> None:
    with nullcontext(joined) if joined else cluster_for(plan.config, [plan.footprint]) as cluster:
        Driver(plan, folder, cluster, progress, started).finish()


def _refuse_changes(before: dict, settings: Layer, plan: Plan) -> None:
    now = plan.inputs
    old, new = dict(_leaves(merged(_IMPLIED, before["settings"]))), dict(_leaves(settings))
    changed = [
        f"The setting {key} (it was {old.get(key, 'unset')})"
        for key in sorted((old.keys() | new.keys()) - _MOVABLE)
        if old.get(key) != new.get(key)
    ]
    changed += [name for name, was in before["plugins"].items() if now["plugins"].get(name) != was]
    if before["data"] != now["data"]:
        changed.append(f"The data in {plan.config.data.source}")
    if before["edges"] != now["edges"]:
        changed.append("The file of edges")
    if changed:
        raise InputError(
            f"{changed[0]} has changed since this run began. Put it back, or start a new run."
        )


def _leaves(settings: Layer, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value)
