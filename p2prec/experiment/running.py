"""Starts and resumes single runs."""

import json
import logging
import tempfile
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from p2prec.config.defaults import as_it_ran, merged
from p2prec.config.identity import CODE, DATA, EDGES, ENGINE, identity
from p2prec.config.parsing import labels, parse
from p2prec.config.spec import Spec
from p2prec.data import loading
from p2prec.errors import InputError
from p2prec.experiment import side_by_side
from p2prec.experiment.checkpoints import Checkpoints
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import Plan, load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.results.folder import Damaged, RunFolder, checked, writing
from p2prec.results.result import Result
from p2prec.results.schemas import StoredSettings
from p2prec.runtime.cluster import Cluster
from p2prec.runtime.launch import open_cluster
from p2prec.settings import Layer

log = logging.getLogger("p2prec")


def cluster_for(plans: list[Plan]) -> AbstractContextManager[Cluster]:
    store, spec = max(plan.footprint.object_store() for plan in plans), plans[0].spec
    use_ray = plans[0].needs_ray if len(plans) == 1 else spec.actors != 0
    return open_cluster(use_ray, spec.address, store)


def start(
    spec: Spec, frame: object | None, out: Path | None, progress: Progress, origin: Path | None
) -> Result:
    """`origin` is the folder of the config file, if the settings came from one."""
    if out is None and (spec.evaluation.keep_state or spec.evaluation.keep_messages):
        raise InputError("The final state is kept in the run's folder. Give the run an `out`.")
    if out is None:
        # Checkpoints still need a place, for the run to survive the loss of an actor.
        with tempfile.TemporaryDirectory(prefix="p2prec-run-") as scratch:
            return replace(start(spec, frame, Path(scratch), progress, origin), folder=None)
    started, folder = perf_counter(), RunFolder(out)
    folder.refuse_if_used()
    plan = make_plan(spec, load_data(spec, frame))
    if origin is not None and RunFolder(origin).started:
        with suppress(InputError):
            changed = _changed_inputs(RunFolder(origin).record(), plan, engine=True)
            plan.notes.extend(f"{what} has changed since the run in {origin}." for what in changed)
    with ExitStack() as stack:
        cluster = _check_fit(plan, stack)
        stack.enter_context(folder.locked())
        folder.refuse_if_used()
        if frame is not None:
            with writing(out / "data.parquet"):
                settings = loading.save_frame(plan.spec.data, frame, out / "data.parquet")
            plan = replace(plan, spec=plan.spec.model_copy(update={"data": settings}))
        begin(plan, folder)
        _drive(plan, folder, cluster, progress, started)
    return Result.open(out)


def begin(plan: Plan, folder: RunFolder, key: str | None = None) -> None:
    """Checkpoints bear the `key` of the run as it began, since a later engine may finish it."""
    key = key or plan.identity().key
    Checkpoints(folder).refuse_foreign(key)
    folder.begin(plan.record | {"key": key})


def resume(path: Path, overrides: Layer, progress: Progress) -> Result:
    """An address of "local" in `overrides` takes a run off the cluster that it began on."""
    started, folder = perf_counter(), RunFolder(path)
    if not folder.started:
        raise InputError(f"{path} holds no run to resume. Check the path, or start it with `run`.")
    checkpoints = Checkpoints(folder)
    if folder.finished and not checkpoints.present:
        return Result.open(path)
    with folder.locked(), ExitStack() as stack:
        if is_whole(folder):
            checkpoints.remove()
        else:
            before = folder.record()
            settings = merged(folder.completed(folder.config()), overrides)
            if settings.get("address") == "local":
                del settings["address"]
            spec = parse(as_it_ran(settings))
            plan = make_plan(spec, load_data(spec))
            for what in _changed_settings(before, settings) + _changed_inputs(before, plan):
                raise InputError(
                    f"{what} has changed since this run began. Put it back, or start a new run."
                )
            cluster = _check_fit(plan, stack)
            # So that the next resume finds the run where it is now.
            begin(plan, folder, before["key"])
            _drive(plan, folder, cluster, progress, started)
    return Result.open(path)


def plan_of(folder: RunFolder) -> Plan:
    """That of a finished run, with its data and its methods as they were."""
    settings = merged(as_it_ran(folder.completed(folder.config())), {"evaluation": {"metrics": []}})
    spec = parse(settings, labels(folder.config()))
    plan = make_plan(spec, load_data(spec))
    for what in _changed_inputs(folder.record(), plan):
        raise InputError(f"{what} has changed since the run in {folder.path}. Put it back.")
    return plan


def is_whole(folder: RunFolder) -> bool:
    """Whether it holds a finished run, all of which can be read."""
    try:
        return folder.finished and bool(Result.open(folder.path))
    except Damaged as error:
        log.warning(f"{error} The run counts as unfinished.")
        return False


def _check_fit(plan: Plan, stack: ExitStack) -> Cluster | None:
    """Refuse before anything is written. That takes joining the cluster, if there is one."""
    if plan.spec.address is None:
        plan.check_fit()
        return None
    cluster = stack.enter_context(cluster_for([plan]))
    nodes = cluster.nodes(plan.spec.storage.folder)
    plan.places(nodes, plan.actors(nodes))
    return cluster


def _drive(
    plan: Plan, folder: RunFolder, joined: Cluster | None, progress: Progress, started: float
) -> None:
    with nullcontext(joined) if joined else cluster_for([plan]) as cluster:
        if plan.unspread and plan.needs_ray:
            side_by_side.run_one(plan, folder, cluster, progress, started)
        else:
            Driver(plan, folder, cluster, progress, started).finish()


def _changed_settings(before: dict[str, Any], settings: Layer) -> list[str]:
    """Both as written, so that a setting which a later release has added is in neither."""
    checked(StoredSettings, settings, Path("config.toml"))
    old, new = identity(before), identity(before | {"settings": settings})
    keys = [key for key in old.differences(new) if not key.endswith(CODE)]
    return [f"The setting {key} (it was {json.dumps(old.get(key, 'unset'))})" for key in keys]


def _changed_inputs(before: dict[str, Any], plan: Plan, engine: bool = False) -> list[str]:
    now = plan.record
    # Format 1 has only the hash of a plug-in's whole text.
    same = {
        name: now["code"][name]
        for name, was in before["plugins"].items()
        if now["plugins"].get(name) == was
    }
    old, new = identity(before | {"code": before["code"] | same}), plan.identity()
    names = {
        DATA: f"The data in {plan.spec.data.train or plan.spec.data.source}",
        EDGES: "The file of edges",
    }
    names |= {ENGINE: "The engine"} if engine else {}
    names |= {
        key: f"The plug-in {key.split('.')[1]}" for key in new if key.endswith(CODE) and key in old
    }
    return [name for key, name in names.items() if old[key] != new[key]]
