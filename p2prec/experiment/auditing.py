"""Runs the battery against one defense, as two sweeps: the search, then the reported cases."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from p2prec.config.defaults import merged
from p2prec.config.grid import Cell, Grid
from p2prec.config.parsing import parse
from p2prec.config.spec import Spec
from p2prec.errors import InputError, RunError
from p2prec.experiment import battery, scorecard, sweeping
from p2prec.experiment.battery import Contest
from p2prec.experiment.progress import Progress
from p2prec.experiment.scorecard import Case
from p2prec.experiment.sweeping import CellStatus
from p2prec.experiment.tuning import blinded
from p2prec.results.folder import RunFolder, writing
from p2prec.settings import Layer

SCORECARD = "audit.json"


@dataclass(frozen=True)
class Audit:
    scorecard: dict[str, Any] | None
    """What audit.json holds. None while runs are left to other shards."""

    runs: list[CellStatus] = field(repr=False)
    """Of the search, and once that is done, of the reported cases."""


def audit(settings: Layer, out: Path, shard: tuple[int, int], progress: Progress) -> Audit:
    _refuse_fixed(settings)
    spec = parse(base := merged(battery.FIXED, settings))
    if not (out / "search" / "cells").is_dir():
        sweeping.check_folder(out)

    entrants = [(contest, attack) for contest in battery.CONTESTS for attack in contest.attacks]
    trials = _cells(
        base, [_entry(contest, attack, contest.bands[0]) for contest, attack in entrants]
    )
    trials = list(
        map(_shortened, blinded(trials, range(battery.SEARCH_SEED, battery.SEARCH_SEED + 1)))
    )
    runs, searched = _sweep(trials, out / "search", shard, progress)
    with writing(out):
        (out / "cells").mkdir(exist_ok=True)
        (out / SCORECARD).unlink(missing_ok=True)
    if searched is None:
        return Audit(None, runs)

    entries = []
    for contest in battery.CONTESTS:
        own = [(a, case) for (c, a), case in zip(entrants, searched, strict=True) if c is contest]
        winner = max(own, key=lambda each: _harm(contest, each[1]))[0]
        entries += [_entry(contest, winner, band) for band in contest.bands]
    entries += [entry for entry in battery.UNSEARCHED if entry not in entries]
    undefended = base | {"defense": {"name": "none"}}
    # The two whose times are compared come first: a sweep's last cell may get more cores.
    cells = _cells(undefended, [battery.CLEAN]) + _cells(base, [battery.CLEAN, *entries])
    more, cases = _sweep(cells, out, shard, progress)
    if cases is None:
        return Audit(None, runs + more)
    reference, clean, *attacked = cases
    assert more[0].plan is not None
    card = scorecard.compile(spec, more[0].plan.data, reference, clean, attacked, searched)
    RunFolder(out).write_json(SCORECARD, card)
    return Audit(card, runs + more)


def _refuse_fixed(settings: Layer) -> None:
    for section, values in settings.items():
        fixed = battery.FIXED.get(section, {})
        whole = section in ("attack", "evaluation") or not isinstance(fixed, dict)
        for key in values if isinstance(values, dict) else [""]:
            if whole or key in fixed:
                raise InputError(
                    f"The audit's battery is fixed, and decides {section}{key and '.'}{key}. "
                    "Leave that out, or use `p2prec sweep`."
                )
    if "name" not in settings.get("defense", {}):
        raise InputError("An audit needs a defense. Give --defense NAME, or file.py:Class.")


def _entry(contest: Contest, attack: Layer, band: str) -> Layer:
    return attack | {"fraction": contest.fraction, "target_band": band}


def _cells(base: Layer, attacks: Iterable[Layer]) -> list[Cell]:
    grids = (Grid({"clean_runs": "none", "grid": {"attack": [a]}}, Path(), base) for a in attacks)
    return [cell for grid in grids for cell in grid.cells()]


def _shortened(cell: Cell) -> Cell:
    if not isinstance(spec := cell.spec, Spec):
        return cell
    refresh = min(spec.neighbors.refresh_every, battery.SEARCH_REFRESH)
    spec = spec.with_values("neighbors", refresh_every=refresh)
    return cell._replace(
        spec=spec.model_copy(update={"rounds": min(spec.rounds, battery.SEARCH_ROUNDS)})
    )


def _sweep(
    cells: list[Cell], out: Path, shard: tuple[int, int], progress: Progress
) -> tuple[list[CellStatus], list[Case] | None]:
    """The runs, and each cell's outcome if all are done. A defense that fails gets no scorecard."""
    runs = sweeping.sweep(cells, out, shard, progress)
    if stuck := [run for run in runs if run.state in ("failed", "busy")]:
        raise RunError(
            f"{len(stuck)} of the audit's runs did not finish, so there is no scorecard. The first "
            f"is {stuck[0].folder}: {stuck[0].error}"
        )
    folders = [RunFolder(folder) for folder in sweeping.listed_folders(out)]
    if not all(folder.finished for folder in folders):
        return runs, None
    return runs, [Case(cell, folder.summary()) for cell, folder in zip(cells, folders, strict=True)]


def _harm(contest: Contest, case: Case) -> float:
    """A short run may leave the target just outside the list, so a longer list counts too."""
    if contest.goal == "recall":
        return -case.recall
    return case.exposure + case.scores.get("er@100", 0)
