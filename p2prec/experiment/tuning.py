"""Chooses among a grid's values without a look at what will be reported."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import tomli_w

from p2prec.config.defaults import merged, safe_to_tune
from p2prec.config.grid import Cell, Grid, tuned_role
from p2prec.config.spec import Evaluation, Spec
from p2prec.data.dataset import Dataset
from p2prec.errors import InputError, RunError, unknown
from p2prec.experiment import roles, sweeping
from p2prec.experiment.plan import load_data
from p2prec.experiment.progress import Progress
from p2prec.experiment.sweeping import CellStatus
from p2prec.results import sampled
from p2prec.results.folder import RunFolder, write_atomically


class Candidate(NamedTuple):
    method: str
    values: dict[str, Any]
    """On the axes that are tuned."""

    objective: float | None
    """None if one of its runs failed, or if a defense let peers be wrecked."""

    case: str
    """Where the objective was taken, or why there is none."""

    scores: dict[str, float]
    """On validation items in that case, as means over the seeds."""

    chosen: bool = False


@dataclass(frozen=True)
class Tuning:
    config: Path
    """The grid to report on: the chosen values, and the split that they were chosen on."""

    about: str
    """The objective, the seeds and the split, in words."""

    candidates: list[Candidate] = field(repr=False)
    """Best first."""

    runs: list[CellStatus] = field(repr=False)


class Objective:
    def __init__(self, name: str | None, evaluation: Evaluation) -> None:
        self._k, self._name = evaluation.lengths[0], (name or "").removeprefix("-")
        self.sign = -1 if (name or "").startswith(("-", "er@")) else 1
        """1 if a defender wants it high."""
        kinds = "recall", "precision", "hit", "ndcg", "er", *evaluation.methods
        known = [f"{kind}@{k}" for kind in kinds for k in evaluation.lengths]
        known += [sampled.NAME] * evaluation.sampled
        if name and self._name not in known and name.partition(".")[0].lstrip("-") not in kinds[5:]:
            raise unknown("objective", self._name, known)

    def __str__(self) -> str:
        return self._name or f"recall@{self._k} * (1 - er@{self._k})"

    def __call__(self, scores: dict[str, float]) -> float:
        if not self._name:
            # A product, so that stopping an attack by learning nothing earns nothing.
            return scores[f"recall@{self._k}"] * (1 - scores.get(f"er@{self._k}", 0))
        if self._name not in scores:
            raise unknown("objective", self._name, scores)
        return scores[self._name]


def tune(
    grid: Grid, out: Path, objective: str | None, repeats: int | None, progress: Progress
) -> Tuning:
    reported = grid.cells()
    specs = [cell.spec for cell in reported if isinstance(cell.spec, Spec)]
    if not specs:
        raise InputError(str(reported[0].spec))
    role, goal = _role(reported), Objective(objective, specs[0].evaluation)
    seeds = list(dict.fromkeys(int(cell.seed) for cell in reported))
    others = range(max(seeds) + 1, max(seeds) + 1 + (repeats or len(seeds)))
    cells = [
        cell for cell in blinded(reported, others) if role == "defense" or cell.attack != "none"
    ]
    runs = sweeping.sweep(cells, out, (1, 1), progress)
    listed = sweeping.listed_folders(out)
    if busy := [run for run in runs if run.state == "busy"]:
        raise RunError(f"{busy[0].error} Then tune again.")

    # A defender wants its worst case to be good; an attacker, the defenders' best to be bad.
    sign = goal.sign if role == "defense" else -goal.sign
    candidates = list(_candidates(list(zip(cells, listed, strict=True)), role, goal, sign))
    candidates.sort(key=lambda each: -_merit(each, sign))
    candidates = _with_choice(candidates, role, sign)
    chosen = [each for each in candidates if each.chosen]
    values = {key: value for each in chosen for key, value in each.values.items()}
    config = grid.narrowed(role, [each.method for each in chosen], values)
    if "data.seed" not in config.get("grid", {}):
        config = merged({"data": {"seed": 0}}, config)

    about = (
        f"Objective: the {'highest' if sign > 0 else 'lowest'} {goal} on validation items, in the "
        f"{role}'s worst case. Tuned on seed{'s' * (len(others) > 1)} "
        f"{', '.join(map(str, others))}, with other targets than the reported ones. No test item "
        "was used, as long as the reported runs keep the data.seed in tuned.toml."
    )
    names = list(dict.fromkeys(name for each in candidates for name in each.scores))
    rows = [
        (
            each.method,
            _words(each.values),
            each.chosen,
            each.objective,
            each.case,
            *map(each.scores.get, names),
        )
        for each in candidates
    ]
    header = role, "values", "chosen", "objective", "case", *names
    RunFolder(out).write_csv("tuning.csv", [header, *rows])
    note = "# data.seed gives every seed the split whose test items the tuning never saw.\n"
    write_atomically(out / "tuned.toml", note + tomli_w.dumps(config))
    return Tuning(out / "tuned.toml", about, candidates, runs)


def _role(cells: list[Cell]) -> str:
    """The side that has a choice. The defense's includes the model and its training."""
    for role in "defense", "attack":
        forms = defaultdict(set)
        for cell in cells:
            method, values = _form(cell, role)
            forms[_family(method)].add(repr((method, values)))
        if any(len(own) > 1 for own in forms.values()):
            return role
    raise InputError(
        'The grid has nothing to tune. Give it values to try, such as "defense.limit" = [0.5, 1].'
    )


def _family(method: str) -> str:
    return method.partition("(")[0]


def _form(cell: Cell, role: str) -> tuple[str, dict[str, Any]]:
    """Its method, and its values on the tuned axes that can affect that."""
    method = getattr(cell, role)

    def concerns(key: str) -> bool:
        section, *middle, _ = key.split(".") if "." in key else ("", key)
        own = method != "none" and set(middle) <= set(_family(method).split("+"))
        return tuned_role(key) == role and (section != role or own)

    return method, {key: value for key, value in cell.variant.items() if concerns(key)}


def blinded(reported: list[Cell], seeds: range) -> list[Cell]:
    """One seed's cells on other seeds and targets, on one split, and without its test items."""
    datasets: dict[tuple, Dataset] = {}

    def on_one_split(spec: Spec) -> tuple[Spec, Dataset]:
        spec = spec.with_values("data", seed=spec.data.seed or 0)
        key = spec.data, spec.topology, spec.model.method.sequential
        if key not in datasets:
            datasets[key] = load_data(spec)
        return spec, datasets[key]

    spared = set()
    for spec, data in (on_one_split(c.spec) for c in reported if isinstance(c.spec, Spec)):
        spared |= {*spec.attack.spared, *(data.item_ids[i] for i in roles.targets(spec, data))}

    def blind(spec: Spec, seed: int) -> Spec:
        spec, data = on_one_split(spec)
        count = len(spec.attack.targets) or spec.attack.target_count
        spec = spec.with_values("attack", targets=(), target_count=count, spared=(*sorted(spared),))
        settings = safe_to_tune(spec.data, len(data.validation.items) > 0, {})
        spec = spec.with_values("evaluation", test=False)
        return spec.model_copy(update={"seed": seed, "data": settings})

    return [
        cell._replace(
            seed=seed, spec=blind(cell.spec, seed) if isinstance(cell.spec, Spec) else cell.spec
        )
        for seed in seeds
        for cell in reported
        if cell.seed == reported[0].seed
    ]


def _candidates(
    cells: list[tuple[Cell, Path]], role: str, goal: Objective, sign: int
) -> Iterator[Candidate]:
    rival = "attack" if role == "defense" else "defense"
    forms: dict[str, tuple[str, dict[str, Any]]] = {}
    cases = defaultdict[str, dict[str, dict[Path, None]]](lambda: defaultdict(dict))
    for cell, folder in cells:
        forms[key := repr(_form(cell, role))] = _form(cell, role)
        rest = {
            axis: value
            for axis, value in cell.variant.items()
            if tuned_role(axis) != role and axis != "attack.target_seed"
        }
        name = f"no {rival}" if getattr(cell, rival) == "none" else getattr(cell, rival)
        cases[key][", ".join(filter(None, [name, _words(rest)]))][folder] = None
    for key, form in forms.items():
        found = [
            Candidate(form[0], form[1], *_outcome(case, list(folders), goal, role))
            for case, folders in cases[key].items()
        ]
        yield min(found, key=lambda each: _merit(each, sign))


def _outcome(
    case: str, folders: list[Path], goal: Objective, role: str
) -> tuple[float | None, str, dict[str, float]]:
    if not all(RunFolder(folder).finished for folder in folders):
        return None, f"{case}: failed", {}
    summaries = [RunFolder(folder).summary() for folder in folders]
    if role == "defense" and any(summary["wrecked"] for summary in summaries):
        return None, f"{case}: wrecked", {}
    runs = [summary["validation"] for summary in summaries]
    means = {name: fmean(run[name] for run in runs if name in run) for name in runs[0]}
    return fmean(map(goal, runs)), case, means


def _merit(candidate: Candidate, sign: int) -> float:
    return -math.inf if candidate.objective is None else sign * candidate.objective


def _with_choice(ranked: list[Candidate], role: str, sign: int) -> list[Candidate]:
    """Each method's best, under those values of the shared settings that serve them best."""
    best: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for each in ranked:
        shared = {key: value for key, value in each.values.items() if not key.startswith(role)}
        best[repr(shared)].setdefault(_family(each.method), each)

    def merit(own: dict[str, Candidate]) -> tuple[int, float]:
        """Running without a defense has a say only if nothing else runs."""
        voters = [each for name, each in own.items() if name != "none" or len(own) == 1]
        sound = [_merit(each, sign) for each in voters if each.objective is not None]
        return len(sound), sum(sound)

    chosen = max(best.values(), key=merit)
    for name, each in chosen.items():
        rivals = sum(_family(other.method) == name for other in ranked) > 1
        if each.objective is None and rivals and (name != "none" or len(chosen) == 1):
            raise RunError(
                f"No values can be chosen for {name}: each has a run that failed or was wrecked "
                f"({each.case}). Try other values."
            )
    return [each._replace(chosen=each in chosen.values()) for each in ranked]


def _words(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
