"""Reruns the cells of an archive, and compares their results with those that it holds."""

import logging
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import BadZipFile, ZipFile

from p2prec.config.defaults import as_it_ran, merged
from p2prec.config.grid import Cell
from p2prec.config.parsing import anchored, parse
from p2prec.config.spec import Spec
from p2prec.errors import InputError, unknown
from p2prec.experiment import sweeping
from p2prec.experiment.packing import UP
from p2prec.experiment.plan import load_data
from p2prec.experiment.progress import Progress
from p2prec.results.folder import RunFolder
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.runs import Run
from p2prec.results.reporting.text import printable
from p2prec.settings import Layer

log = logging.getLogger("p2prec")

_COMPARED = (
    *("metrics", "validation", "popular", "last_round", "groups", "per_target"),
    *("detection", "measurements", "reach", "wrecked"),
)


class Verdict(NamedTuple):
    cell: str
    state: Literal["identical", "close", "differs", "failed"]
    """`close`: other parameters, as on another processor, but scores within the tolerance."""

    detail: str

    @property
    def holds(self) -> bool:
        return self.state in ("identical", "close")


def verify(
    source: Path,
    patterns: Sequence[str],
    data: Path | None,
    overrides: Layer,
    tolerance: float,
    confirm: Callable[[], object],
    progress: Progress,
) -> list[Verdict]:
    with tempfile.TemporaryDirectory(prefix="p2prec-verify-") as scratch:
        root = (source if source.is_dir() else _unpacked(source, Path(scratch, "in"))).resolve()
        runs = _chosen(find_runs(root), patterns)
        layers = [merged(_settings(run.folder, data), overrides) for run in runs]
        code = sorted({name for run in runs for name in RunFolder(run.folder).record()["plugins"]})
        names = ", ".join(name.replace(UP, "") for name in code) or "these cells name none"
        log.warning(printable(f"This runs the author's code, with your rights ({names})."))
        confirm()
        with _importable(root, code):
            specs = [parse(layer) for layer in layers]
            _check_data(runs, specs)
            cells = [
                Cell(run.attack, run.defense, {"cell": place}, run.seed, spec)
                for place, (run, spec) in enumerate(zip(runs, specs, strict=True))
            ]
            sweeping.sweep(cells, Path(scratch, "out"), (1, 1), progress)
        again = find_runs(Path(scratch, "out"))
        return [_verdict(*pair, tolerance) for pair in zip(runs, again, strict=True)]


def _unpacked(archive: Path, folder: Path) -> Path:
    try:
        with ZipFile(archive) as file:
            # It writes no link, and nothing outside the folder.
            file.extractall(folder)
    except (OSError, BadZipFile) as error:
        raise InputError(
            f"Cannot unpack {archive}: {error}. Give what `p2prec pack` wrote."
        ) from error
    return folder


def _chosen(runs: list[Run], patterns: Sequence[str]) -> list[Run]:
    done = {run.folder.name: run for run in runs if run.state == "done"}
    if not done:
        raise InputError("It holds no finished run to verify.")
    names = []
    for pattern in patterns or ["*"]:
        if not (found := [name for name in done if fnmatchcase(name, f"{pattern}*")]):
            raise unknown("cell", pattern, done)
        names += found
    return [done[name] for name in dict.fromkeys(names)]


def _settings(folder: Path, data: Path | None) -> Layer:
    """With its files found. Where it ran is not the author's to say."""
    run = RunFolder(folder)
    config = run.completed(run.config())
    config.pop("address", None)
    config.get("storage", {}).pop("folder", None)
    config["data"].pop("titles", None)

    def located(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: located(name, entry) for name, entry in value.items()}
        if not (isinstance(value, str) and value.startswith(f"{UP}data")):
            return value
        name = Path(value).name
        places = [data / name, data if key == "source" else data.parent / name] if data else []
        for place in (*places, folder / value):
            if place.exists():
                return str(place.resolve())
        raise InputError(
            f"The archive does not hold {name}. Give your copy, or its folder, with --data."
        )

    return anchored(as_it_ran(located("", config)), folder)


@contextmanager
def _importable(root: Path, references: list[str]) -> Iterator[None]:
    """For plug-ins that are named as `module:Class`."""
    sources = (reference.rpartition(":")[0] for reference in references)
    tops = {source.partition(".")[0] for source in sources if not source.endswith(".py")}
    before = list(sys.path)
    sys.path += sorted({str(p.parent) for p in root.glob("plugins*/*") if p.stem in tops})
    try:
        yield
    finally:
        sys.path[:] = before


def _check_data(runs: list[Run], specs: list[Spec]) -> None:
    wanted = {
        (spec.data, RunFolder(run.folder).record()["data"]): spec
        for run, spec in zip(runs, specs, strict=True)
    }
    for (_, fingerprint), spec in wanted.items():
        if load_data(spec).fingerprint != fingerprint:
            raise InputError(
                f"{spec.data.source} does not hold the interactions that the author used. Give "
                "the right copy with --data."
            )


def _verdict(run: Run, again: Run, tolerance: float) -> Verdict:
    if again.state != "done":
        return Verdict(run.folder.name, "failed", again.error)
    claimed, found = (RunFolder(each.folder).summary() for each in (run, again))
    same = claimed["digest"] == found["digest"]
    # With other parameters, only the scores over all users can be expected to agree.
    keys = _COMPARED if same and claimed["format"] > 1 else _COMPARED[:2]
    theirs, ours = (dict(_figures({k: s.get(k) for k in keys}, "")) for s in (claimed, found))
    gaps = {name: abs(value - ours.get(name, math.inf)) for name, value in theirs.items()}
    name = max(gaps, key=gaps.__getitem__)
    detail = f"{name} is {ours.get(name, math.nan):.6g} here, and {theirs[name]:.6g} there"
    if same and gaps[name] < 1e-9:
        return Verdict(run.folder.name, "identical", f"digest {found['digest'][:12]}")
    close = not same and gaps[name] <= tolerance
    detail += "" if same else "; the digests differ"
    return Verdict(run.folder.name, "close" if close else "differs", detail)


def _figures(value: Any, name: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _figures(entry, f"{name} {key}".strip())
    elif isinstance(value, int | float):
        yield name, value
