"""Finds the runs in a sweep folder, a run folder, or a folder of those."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from p2prec.errors import InputError
from p2prec.results.folder import RunFolder, check_format, checked, read_json
from p2prec.results.reporting.naming import named_runs
from p2prec.results.reporting.runs import DRAW, Run, read_run, variant_name


class _Listed(BaseModel):
    folder: str
    attack: str
    defense: str
    variant: dict[str, Any]
    seed: int


class _Listing(BaseModel):
    cells: list[_Listed]


def find_runs(folder: Path) -> list[Run]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the --out folder of a sweep or a run.")
    runs = _gather(folder)
    if not runs:
        raise InputError(f"{folder} holds no runs. Give the --out folder of a sweep or a run.")
    if RunFolder(folder).started and runs[0].state != "done":
        advice = runs[0].error or f"Finish it: p2prec resume {folder}"
        raise InputError(f"{folder} holds no finished run. {advice}")
    return runs


def _gather(root: Path) -> list[Run]:
    try:
        places = list(_places(root))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    sweeps = {place: _cells(place) for place in places if (place / "sweep.json").is_file()}
    cells = next(iter(sweeps.values()), None)
    if cells is not None and all(sweeps.get(place) == cells for place in places):
        # One sweep, or the shards of one side by side.
        return [_furthest(cell, places) for cell in cells]
    folders = [_inside(place, ".") for place in places if place not in sweeps]
    folders += [_inside(place, cell.folder) for place in sweeps for cell in sweeps[place]]
    return named_runs([each for each in dict.fromkeys(folders) if RunFolder(each).started])


def _places(folder: Path) -> Iterator[Path]:
    if (folder / "sweep.json").is_file() or RunFolder(folder).started:
        yield folder
        return
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink() and not entry.name.startswith("."):
            yield from _places(entry)


def _cells(folder: Path) -> list[_Listed]:
    path = folder / "sweep.json"
    content = read_json(path)
    check_format(content, path)
    return checked(_Listing, content, path).cells


def _furthest(cell: _Listed, shards: list[Path]) -> Run:
    variant = dict(cell.variant)
    draw = str(variant.pop(DRAW, ""))
    names = cell.attack, cell.defense, variant_name(variant), cell.seed, draw
    runs = [read_run(_inside(shard, cell.folder), *names) for shard in shards]
    return min(runs, key=lambda run: ("done", "failed", "not run").index(run.state))


def _inside(root: Path, name: str) -> Path:
    """The run folder `name`. What is read there ends up in a report that may be passed on."""
    folder = root / name
    try:
        links = [entry for entry in folder.glob("*") if entry.is_symlink()]
        if all(path.resolve().is_relative_to(root.resolve()) for path in (folder, *links)):
            return folder
    except OSError, RuntimeError, ValueError:
        pass
    raise InputError(
        f"The run folder {name!r} leads outside {root}, by its path or by a link in it. "
        "Copy its files there instead."
    )
