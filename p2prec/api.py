"""The public functions. Each checks its settings first, and imports the engine only then."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from p2prec.config.defaults import as_it_ran, merged
from p2prec.config.grid import Grid
from p2prec.config.parsing import labels, nested, parse, parse_scoring, read_config
from p2prec.config.spec import Spec
from p2prec.errors import InputError, RunError
from p2prec.experiment.progress import Progress
from p2prec.results.folder import RunFolder
from p2prec.results.result import Result
from p2prec.runtime.machine import refuse_windows

if TYPE_CHECKING:
    from p2prec.experiment.auditing import Audit
    from p2prec.experiment.final_state import FinalPeer
    from p2prec.experiment.sweeping import CellStatus
    from p2prec.experiment.tuning import Tuning
    from p2prec.experiment.verifying import Verdict

Source = Mapping[str, Any] | str | os.PathLike | None


def run(
    config: Source = None,
    /,
    *,
    out: str | os.PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Result:
    """Run one experiment.

    `config` is a dict shaped like config.toml, or the path of such a file. Keyword `settings`
    override it: `attack="pamn"`, `neighbors={"count": 20}`. `data` may be a DataFrame, and a
    method may be a class. The run folder is kept only if `out` is given.
    """
    spec, frame = _gather(config, settings)
    watcher, folder = _watcher(progress), None if out is None else _destination(out)
    origin = Path(config).parent if isinstance(config, str | os.PathLike) else None
    from p2prec.experiment import running

    with _removed_if_nothing_ran(folder) if folder else nullcontext():
        return running.start(spec, frame, folder, watcher, origin)


def resume(
    folder: str | os.PathLike, *, address: str | None = None, progress: Progress | None = None
) -> Result:
    """Finish an interrupted run from its last checkpoint, on another cluster if one is given."""
    from p2prec.experiment import running

    return running.resume(Path(folder), nested({"address": address}), _watcher(progress))


def inspect(config: Source = None, /, **settings: Any) -> dict[str, Any]:
    """Counts of the data before and after filtering, and the memory that a run on it needs."""
    spec, frame = _gather(config, settings)
    from p2prec.experiment import inspection

    return inspection.inspect(spec, frame)


def sweep(
    grid: Source,
    out: str | os.PathLike,
    *,
    shard: tuple[int, int] = (1, 1),
    progress: Progress | None = None,
    **settings: Any,
) -> list[CellStatus]:
    """Run every cell of a grid that is not yet done in `out`. `settings` override its base."""
    cells, folder = _grid(grid, settings).cells(), _destination(out)
    from p2prec.experiment import sweeping

    return sweeping.sweep(cells, folder, shard, _watcher(progress))


def estimate(
    grid: Source, out: str | os.PathLike, *, shard: tuple[int, int] = (1, 1), **settings: Any
) -> list[CellStatus]:
    """What `sweep` would run, with each cell's time and memory. Nothing is written."""
    cells = _grid(grid, settings).cells()
    from p2prec.experiment import sweeping

    return sweeping.estimate(cells, Path(out), shard)


def tune(
    grid: Source,
    out: str | os.PathLike,
    *,
    objective: str | None = None,
    repeats: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Tuning:
    """Choose among a grid's values on validation items, and write the grid to report on.

    `objective` is a metric to raise, or with a leading minus to lower. `repeats` is the number of
    seeds to tune on; unset, as many as the grid has. `settings` override the grid's base.
    """
    if repeats is not None and not (isinstance(repeats, int) and 1 <= repeats <= 100):
        raise InputError(f"repeats cannot be {repeats!r}: give a whole number from 1 to 100.")
    read, folder = _grid(grid, settings), _destination(out)
    from p2prec.experiment import tuning

    return tuning.tune(read, folder, objective, repeats, _watcher(progress))


def audit(
    out: str | os.PathLike,
    *,
    shard: tuple[int, int] = (1, 1),
    progress: Progress | None = None,
    **settings: Any,
) -> Audit:
    """Run the standard battery of attacks against `defense` on `data`, and score the defense.

    Finished runs in `out` are kept. Any setting but the data's, the defense's own and those of
    where it runs makes the scorecard one that cannot be compared with the leaderboard.
    """
    given, folder = _grid(None, settings).overrides, _destination(out)
    from p2prec.experiment import auditing

    return auditing.audit(given, folder, shard, _watcher(progress))


def evaluate(
    folder: str | os.PathLike, config: Mapping[str, Any] | None = None, /, **settings: Any
) -> list[Result]:
    """Score a finished run, or each of a sweep, again, and add the figures to its summary.

    The settings are `evaluation.k`, `sampled`, `groups` and `metrics`. Nothing is trained, no data
    is read, and no plug-in is loaded but the metrics named here.
    """
    asked, plugins = parse_scoring(merged(nested(config or {}), nested(settings)))
    from p2prec.results.reporting.finding import find_runs
    from p2prec.results.rescoring import rescore

    runs = find_runs(Path(folder))
    if not (done := list(dict.fromkeys(run.folder for run in runs if run.state == "done"))):
        raise InputError(f"{folder} holds no finished run. Finish its sweep first.")
    for path in done:
        rescore(RunFolder(path), asked, plugins)
    return list(map(Result.open, done))


def peer(run: Result | str | os.PathLike, id: str | int) -> FinalPeer:
    """One peer of a run with `evaluation.keep_state`. This loads the run's data and methods."""
    from p2prec.experiment import final_state, running

    path = run.folder if isinstance(run, Result) else Result.open(Path(run)).folder
    if path is None:
        raise InputError("This run was not kept. Give it an `out`, and evaluation.keep_state.")
    state = final_state.find(RunFolder(path))
    return final_state.open_peer(running.plan_of(RunFolder(path)), state, str(id))


def pack(
    folder: str | os.PathLike, out: str | os.PathLike | None = None, *, with_data: bool = False
) -> Path:
    """Write a run or a sweep as one zip file for reviewers, by default beside `folder`."""
    from p2prec.experiment import packing
    from p2prec.results.reporting.finding import find_runs

    runs = find_runs(Path(folder))
    archive = _destination(out or f"{Path(folder).resolve()}.zip")
    packing.pack(runs, archive, with_data)
    return archive


def verify(
    archive: str | os.PathLike,
    *,
    cells: str | Sequence[str] = (),
    data: str | os.PathLike | None = None,
    tolerance: float = 0.01,
    actors: int | str = "auto",
    confirm: Callable[[], object] = lambda: None,
    progress: Progress | None = None,
) -> list[Verdict]:
    """Rerun cells of what `pack` wrote, packed or unpacked, and compare. It runs the author's code.

    `cells` are the beginnings of their names, or patterns; unset, all. `data` is your copy of the
    data. `confirm` is called after the warning and before any of that code; it may raise.
    """
    refuse_windows()
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist. Check the path given as the data.")
    if not tolerance >= 0:
        raise InputError(f"tolerance cannot be {tolerance}: it must be at least 0.")
    from p2prec.experiment import verifying

    patterns, own = [cells] if isinstance(cells, str) else cells, Path(data) if data else None
    return verifying.verify(
        Path(archive), patterns, own, {"actors": actors}, tolerance, confirm, _watcher(progress)
    )


def _gather(config: Source, settings: Mapping[str, Any]) -> tuple[Spec, object | None]:
    """The checked settings, and the DataFrame if one was given as the data."""
    refuse_windows()
    saved, frame = {}, None
    if isinstance(config, str | os.PathLike):
        saved, beside, config = read_config(Path(config)), RunFolder(Path(config).parent), None
        saved = as_it_ran(beside.completed(saved)) if beside.started else saved
    if not isinstance(config, Mapping | None):
        raise InputError("The config must be a dict or a path. Pass a DataFrame as data=frame.")
    layers = [saved]
    for given in map(dict, (config or {}, settings)):
        if _is_frame(given.get("data")):
            given["data"] = {"source": given["data"]}
        layers.append(nested(given))
    layer = merged(*layers)
    if _is_frame(layer.get("data", {}).get("source")):
        frame = layer["data"].pop("source")
    # A saved config has tables for its own methods, which the settings may have replaced.
    return parse(layer, labels(saved)), frame


def _is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def _grid(grid: Source, settings: Mapping[str, Any]) -> Grid:
    refuse_windows()
    if not isinstance(grid, Mapping | str | os.PathLike | None):
        raise InputError("The grid must be a dict or the path of a TOML file.")
    if _is_frame(settings.get("data")) or (
        isinstance(grid, Mapping) and _is_frame(grid.get("data"))
    ):
        raise InputError("A sweep reads its data from a file. Save the DataFrame as Parquet.")
    return Grid.read(grid, nested(settings))


def _watcher(progress: Progress | None) -> Progress:
    if not isinstance(progress, Progress | None):
        raise InputError("progress must be a p2prec.Progress, such as p2prec.Bar().")
    return progress or Progress()


def _destination(out: object) -> Path:
    if not isinstance(out, str | os.PathLike):
        raise InputError(f"out must be the path of a folder, not {out!r}.")
    folder = Path(out).expanduser()
    for parent in folder.parents:
        if parent.is_file():
            raise InputError(f"Cannot create {folder}: {parent} is a file. Choose another --out.")
    return folder


@contextmanager
def _removed_if_nothing_ran(out: Path) -> Iterator[None]:
    """After a failure before the first round ends, the same command can be given again."""
    made = [path for path in (out, *out.parents) if not path.exists()]
    was_empty = bool(made) or (out.is_dir() and not any(out.iterdir()))
    try:
        yield
    except InputError, RunError:
        folder, log = RunFolder(out), out / "rounds.jsonl"
        # The lock fails if another command has taken the folder meanwhile.
        with suppress(InputError, OSError):
            if was_empty and folder.started and not (log.exists() and log.stat().st_size):
                with folder.locked():
                    for entry in out.iterdir():
                        entry.unlink()
                for path in made:
                    path.rmdir()
        raise
