"""A grid file: a base config, `seeds`, and a `[grid]` table of the values to cross."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from p2prec.config.catalog import ROLES, chain, label
from p2prec.config.defaults import Layer, merged
from p2prec.config.parsing import SECTIONS, anchored, nested, parse, read_toml
from p2prec.config.schema import Config
from p2prec.errors import InputError, Refusal

MOST_CELLS = 10_000

_FIXED = "actors", "address", "seed"


class Cell(NamedTuple):
    attack: str
    defense: str
    variant: dict[str, Any]
    """Its values on the other axes."""

    seed: int
    config: Config | str
    """Or the reason why this combination is refused."""


def expand(source: Mapping[str, Any] | str | os.PathLike | None, overrides: Layer) -> list[Cell]:
    """Every combination, and for each the runs without an attack that it is compared with."""
    if isinstance(source, str | os.PathLike):
        content, folder = read_toml(Path(source)), Path(source).parent
    else:
        content, folder = dict(source or {}), Path()
    table, seeds = content.pop("grid", {}), content.pop("seeds", None)
    if not isinstance(table, Mapping):
        raise InputError("grid must be a table, such as [grid] with attack = [...] below it.")
    axes, base = dict(_axes(table, "")), merged(anchored(nested(content), folder), overrides)
    for key in axes.keys() & _FIXED:
        advice = "Write seeds = [0, 1, 2] at the top." if key == "seed" else "Set it at the top."
        raise InputError(f"{key} cannot be an axis of the grid. {advice}")
    seeds = [base.get("seed", 0)] if seeds is None else seeds
    if not (isinstance(seeds, list | tuple | range) and seeds):
        raise InputError(f"seeds must be a list, such as [0, 1, 2], not {seeds!r}.")

    named = {}
    for role in "attack", "defense":
        fallback = base.get(role, {}).get("name", "none")
        named[role] = axes.pop(role, []) or axes.pop(f"{role}.name", [fallback])
    pairs = list(itertools.product(named["attack"], named["defense"]))
    pairs = [("none", "none"), *(("none", defense) for defense in named["defense"]), *pairs]
    size = len(pairs) * len(seeds)
    for values in axes.values():
        size *= len(values)
    if size > MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells; the limit is {MOST_CELLS:,}. Split it.")

    layers = {}
    for values, (attack, defense) in itertools.product(itertools.product(*axes.values()), pairs):
        variant = dict(zip(axes, values, strict=True))
        parts = [nested(part) for part in (variant, {"attack": attack, "defense": defense})]
        layer = merged(base, *(anchored(part, folder) for part in parts))
        shown = {key: _name(value) if key in ROLES else value for key, value in variant.items()}
        layers[_name(attack), _name(defense), repr(shown)] = shown, layer
    labels = {
        label(name)
        for _, layer in layers.values()
        for role in ROLES
        for name in chain(str(layer.get(role, {}).get("name", "")))
    }
    return [
        Cell(attack, defense, shown, *_checked(layer | {"seed": seed}, labels))
        for seed in dict.fromkeys(seeds)
        for (attack, defense, _), (shown, layer) in layers.items()
    ]


def _axes(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, list]]:
    for key, values in table.items():
        if isinstance(values, Mapping):
            yield from _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list | tuple) and values:
            yield prefix + key, list(values)
        else:
            raise InputError(f"grid.{prefix}{key} must be a list of values, not {values!r}.")


def _name(choice: Any) -> str:
    """`clip`, or `clip(limit=0.5)` for a table with settings."""
    if not isinstance(choice, Mapping):
        return "+".join(map(label, chain(str(choice))))
    if "name" not in choice:
        raise InputError(f'A method in the grid needs a name, as in {{name = "clip"}}: {choice}')
    settings = ", ".join(f"{key}={value}" for key, value in choice.items() if key != "name")
    return _name(choice["name"]) + (f"({settings})" if settings else "")


def _checked(layer: Layer, labels: set[str]) -> tuple[int, Config | str]:
    for role in "attack", "defense":
        if layer[role]["name"] == "none":
            # Settings meant for the methods of other cells; those cells check them.
            own = SECTIONS[role].model_fields
            kept = {k: v for k, v in layer[role].items() if k in own or isinstance(v, dict)}
            layer = layer | {role: kept}
    try:
        config = parse(layer, labels)
    except Refusal as refusal:
        return layer["seed"], str(refusal)
    return config.seed, config
