"""A grid file: a base config, `seeds`, and a `[grid]` table of the values to cross."""

import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from p2prec.config.catalog import ROLES, chain, label
from p2prec.config.classes import reference_to
from p2prec.config.defaults import merged
from p2prec.config.parsing import anchored, labels, nested, parse, read_toml
from p2prec.config.spec import SCORING, AttackChoice, Spec, ignored
from p2prec.errors import InputError, Refusal
from p2prec.settings import Layer

log = logging.getLogger("p2prec")

MOST_CELLS = 10_000

_FIXED = (
    *("actors", "address", "seed"),
    *(f"evaluation.{key}" for key in SCORING),
)
# These choose the users and targets that are measured, so the clean run must share them.
MEASURED = (
    *("fraction", "accounts", "adversaries"),
    *("targets", "target_count", "target_seed", "target_band", "spared"),
)


class Cell(NamedTuple):
    attack: str
    defense: str
    variant: dict[str, Any]
    """Its values on the other axes."""

    seed: int
    spec: Spec | str
    """Or the reason why this combination is refused."""


class Grid(NamedTuple):
    content: Layer
    folder: Path
    """Where its files are looked for first."""

    overrides: Layer

    @classmethod
    def read(cls, source: Mapping[str, Any] | str | os.PathLike | None, overrides: Layer) -> Grid:
        if isinstance(source, str | os.PathLike):
            return cls(read_toml(Path(source)), Path(source).parent, overrides)
        return cls(dict(source or {}), Path(), overrides)

    def cells(self) -> list[Cell]:
        """Every combination, and for each the runs without an attack that it is compared with."""
        return _cells(dict(self.content), self.folder, self.overrides)

    def narrowed(self, role: str, methods: list[str], values: dict[str, Any]) -> Layer:
        """A grid with only these methods in this role, and these values on the tuned axes.

        Both are given as cells show them. Its paths hold from any folder.
        """
        top = {key: value for key, value in self.content.items() if key != "grid"}
        top |= {"seeds": list(top["seeds"])} if "seeds" in top else {}
        base, table = merged(anchored(nested(top), self.folder), self.overrides), {}
        for key, choices in _axes(self.content.get("grid", {}), ""):
            if key in (role, f"{role}.name"):
                choices = [each for each in choices if _name(_unmeasured(each)) in methods]
            elif tuned_role(key) == role:
                choices = [each for each in choices if _shown(key, each) == values.get(key)]
            layers = [anchored(nested({key: each}), self.folder) for each in choices]
            if len(layers) == 1:
                base = merged(base, *layers)
            elif layers:
                table[key] = [_plain(reduce(getitem, key.split("."), each)) for each in layers]
        return base | ({"grid": table} if table else {})


def tuned_role(axis: str) -> str | None:
    """Whose choice an axis is. None if it is a condition of the study, such as the data."""
    section, _, setting = axis.partition(".")
    if section == "attack":
        return "attack" if setting and setting not in AttackChoice.model_fields else None
    if section in ("defense", "model"):
        return "defense" if setting not in ("", "name", "adoption") else None
    return "defense" if section in ("training", "neighbors", "federated", "rounds") else None


def _plain(choice: Any) -> Any:
    return choice["name"] if isinstance(choice, dict) and choice.keys() == {"name"} else choice


def _unmeasured(choice: Any) -> Any:
    if not isinstance(choice, Mapping):
        return choice
    return {key: value for key, value in choice.items() if key not in MEASURED}


def _cells(content: Layer, folder: Path, overrides: Layer) -> list[Cell]:
    table, seeds = content.pop("grid", {}), content.pop("seeds", None)
    clean_runs = content.pop("clean_runs", "all")
    if clean_runs not in ("all", "undefended", "none"):
        raise InputError(f"clean_runs must be all, undefended or none, not {clean_runs!r}.")
    if not isinstance(table, Mapping):
        raise InputError("grid must be a table, such as [grid] with attack = [...] below it.")
    axes, base = dict(_axes(table, "")), merged(anchored(nested(content), folder), overrides)
    if lengths := axes.pop("evaluation.k", None):
        log.warning("One run gives every evaluation.k, so that axis makes no variants.")
        base = merged(base, {"evaluation": {"k": lengths}})
    for key in (key for key in axes if ".".join(key.split(".")[:2]) in _FIXED):
        advice = "Write seeds = [0, 1, 2] at the top." if key == "seed" else "Set it at the top."
        raise InputError(f"{key} cannot be an axis of the grid. {advice}")
    seeds = [base.get("seed", 0)] if seeds is None else seeds
    listed = isinstance(seeds, list | tuple | range) and len(seeds) > 0
    if not (listed and all(isinstance(seed, int | str) for seed in seeds)):
        raise InputError(f"seeds must be a list, such as [0, 1, 2], not {seeds!r}.")

    named = {}
    for role in "attack", "defense":
        fallback = base.get(role, {}).get("name", "none")
        named[role] = axes.pop(role, []) or axes.pop(f"{role}.name", [fallback])
    contests = _contests(named["attack"], named["defense"], clean_runs)
    size = len(contests) * len(seeds) * math.prod(map(len, axes.values()))
    if size > MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells; the limit is {MOST_CELLS:,}. Split it.")

    layers: dict[tuple[str, str, str], tuple[dict[str, Any], Layer]] = {}
    for *values, (attack, defense, measured) in itertools.product(*axes.values(), contests):
        variant = dict(zip(axes, values, strict=True)) | measured
        parts = [nested(part) for part in (variant, {"attack": attack, "defense": defense})]
        layer = merged(base, *(anchored(part, folder) for part in parts))
        shown = {key: _shown(key, value) for key, value in variant.items()}
        names = _name(attack), _name(defense), repr(shown)
        if layers.setdefault(names, (shown, layer))[1] != layer:
            raise InputError(
                f"Two methods in the grid have one name (attack {names[0]}, defense {names[1]}"
                f"{f', {shown}' if shown else ''}). Rename the class of one of them."
            )
    tables = {name for _, layer in layers.values() for name in labels(layer)}
    varied = [role for role, choices in named.items() if set(map(_name, choices)) != {"none"}]
    return _without_idle_axes(
        Cell(attack, defense, shown, *_checked(layer | {"seed": seed}, tables, varied))
        for seed in dict.fromkeys(seeds)
        for (attack, defense, _), (shown, layer) in layers.items()
    )


def _without_idle_axes(cells: Iterable[Cell]) -> list[Cell]:
    """An axis that a cell's protocol ignores would give several names to one run."""
    distinct, idle = dict[str, Cell](), dict[str, str]()
    for cell in cells:
        if isinstance(cell.spec, Spec):
            own = {
                key: cell.spec.topology for key in cell.variant if ignored(cell.spec.topology, key)
            }
            cell = cell._replace(variant={k: v for k, v in cell.variant.items() if k not in own})
            idle |= own
        distinct.setdefault(repr(cell[:4]), cell)
    for key, topology in idle.items():
        log.warning(
            f"The axis {key} has no effect with topology={topology}, and is left out there."
        )
    return list(distinct.values())


def _with_references(choice: Any) -> Any:
    """With a class, alone or in a method's table, replaced by its name in a config."""
    if isinstance(choice, Mapping):
        return {key: _with_references(value) for key, value in choice.items()}
    return reference_to(choice) if isinstance(choice, type) else choice


def _axes(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, list]]:
    for key, values in table.items():
        if isinstance(values, Mapping):
            yield from _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list | tuple) and values:
            yield prefix + key, [_with_references(value) for value in values]
        else:
            raise InputError(f"grid.{prefix}{key} must be a list of values, not {values!r}.")


def _contests(
    attacks: list, defenses: list, clean_runs: str
) -> list[tuple[Any, Any, dict[str, Any]]]:
    """(attack, defense, measured), the clean ones first. `measured` makes a variant."""
    clean, attacked = [], []
    unattacked = {"all": ["none", *defenses], "undefended": ["none"], "none": []}[clean_runs]
    for attack in attacks:
        measured = {}
        if isinstance(attack, Mapping):
            measured = {f"attack.{key}": attack[key] for key in MEASURED if key in attack}
            attack = _unmeasured(attack)
        clean += [("none", defense, measured) for defense in unattacked]
        attacked += [(attack, defense, measured) for defense in defenses]
    return list({repr(contest): contest for contest in clean + attacked}.values())


def _shown(key: str, value: Any) -> Any:
    section, _, setting = key.partition(".")
    names_a_method = section in ROLES and setting in ("", "name")
    return _name(value) if names_a_method and section != "evaluation" else value


def _name(choice: Any) -> str:
    """`clip`, or `clip(limit=0.5)` for a table with settings."""
    if not isinstance(choice, Mapping):
        return "+".join(map(label, chain(str(choice))))
    if "name" not in choice:
        raise InputError(f'A method in the grid needs a name, as in {{name = "clip"}}: {choice}')
    settings = ", ".join(f"{key}={value}" for key, value in choice.items() if key != "name")
    return _name(choice["name"]) + (f"({settings})" if settings else "")


def _checked(layer: Layer, tables: set[str], varied: list[str]) -> tuple[int, Spec | str]:
    for role in varied:
        if layer[role]["name"] == "none":
            # Settings meant for the methods of other cells; those cells check them.
            own = "name", *(MEASURED if role == "attack" else ())
            kept = {k: v for k, v in layer[role].items() if k in own or isinstance(v, dict)}
            layer = layer | {role: kept}
    try:
        spec = parse(layer, tables)
    except Refusal as refusal:
        return layer["seed"], str(refusal)
    return spec.seed, spec
