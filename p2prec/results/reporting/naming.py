"""Names runs that no sweep lists, so that two share a name only if just the seed differs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from p2prec.results.folder import RunFolder
from p2prec.results.reporting.runs import NONE, Run, checked, read_run, variant_name

Values = dict[str, str]

# Where and how a run is carried out changes none of its figures.
_INCIDENTAL = (
    *("seed", "actors", "address", "checkpoint.", "storage.memory_gb", "storage.folder"),
    *("data.titles", "evaluation.metrics"),
)
# These bring other defaults with them, which a name need not repeat.
_LEADING = "topology", "preset", "data.source", "model.name", "neighbors.name"
# These choose the users and targets that are measured, so a clean run must share them.
_CAST = "fraction", "targets", "target_count", "target_seed"


class _Config(BaseModel):
    seed: int
    attack: dict[str, Any]
    defense: dict[str, Any]
    model: dict[str, Any]
    neighbors: dict[str, Any]


class _Inputs(BaseModel):
    data: str
    plugins: dict[str, str]


@dataclass
class _Described:
    folder: Path
    seed: int
    methods: dict[str, tuple[str, Values]]
    """The name and own settings of its attack and its defense."""

    rest: Values


def named_runs(folders: list[Path]) -> list[Run]:
    described = [_describe(folder) for folder in folders]
    sources: Values = {}
    for rest in (each.rest for each in described):
        # The same data may lie elsewhere for each run, as a DataFrame's copy does.
        rest["data.source"] = sources.setdefault(rest["data.hash"], rest.get("data.source", ""))
    attacks, defenses = (_method_names(described, role) for role in ("attack", "defense"))
    variants = _variants([each.rest for each in described])
    runs = [
        read_run(each.folder, attack, defense, variant, each.seed)
        for each, attack, defense, variant in zip(
            described, attacks, defenses, variants, strict=True
        )
    ]
    return list(_one_per_seed(runs))


def _describe(folder: Path) -> _Described:
    config = RunFolder(folder).config()
    known = checked(_Config, config, folder / "config.toml")
    inputs = checked(_Inputs, RunFolder(folder).inputs(), folder / "run.json")
    for reference, digest in inputs.plugins.items():
        label = reference.rpartition(":")[2]
        for section in config.values():
            if isinstance(section, dict) and isinstance(section.get(label), dict):
                section[label]["code"] = digest[:8]
    for role in "attack", "defense", "model", "neighbors":
        # A method's table bears its label, whereas `name` may hold a path.
        tables = [key for key, value in config[role].items() if isinstance(value, dict)]
        config[role]["name"] = "+".join(tables) or NONE
    methods = {}
    for role in "attack", "defense":
        section = config.pop(role)
        config[role] = {key: section.pop(key) for key in _CAST if key in section}
        name = section.pop("name")
        own = {key.removeprefix(f"{name}."): value for key, value in _flat(section)}
        methods[role] = name, {} if name == NONE else own
    rest = {key: value for key, value in _flat(config) if not key.startswith(_INCIDENTAL)}
    return _Described(folder, known.seed, methods, rest | {"data.hash": inputs.data[:8]})


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value)


def _differences(own: Values, group: list[Values]) -> Values:
    return {key: value for key, value in own.items() if any(o.get(key) != value for o in group)}


def _method_names(described: list[_Described], role: str) -> Iterator[str]:
    namesakes = defaultdict(list)
    for each in described:
        namesakes[each.methods[role][0]].append(each.methods[role][1])
    for name, own in (each.methods[role] for each in described):
        settings = variant_name(_differences(own, namesakes[name]))
        yield f"{name}({settings})" if settings else name


def _variants(configs: list[Values]) -> Iterator[str]:
    leads = [{key: config.get(key, "") for key in _LEADING} for config in configs]
    for lead, config in zip(leads, configs, strict=True):
        alike = [other for its, other in zip(leads, configs, strict=True) if its == lead]
        yield variant_name(_differences(lead, leads) | _differences(config, alike))


def _one_per_seed(runs: list[Run]) -> Iterator[Run]:
    """A repeat counts once. One that came out otherwise ran on other code: it stands apart."""
    seen: set[tuple] = set()
    counts: Counter[tuple] = Counter()
    for run in sorted(runs, key=lambda run: run.state != "done"):
        name = run.attack, run.defense, run.variant, run.seed
        digest = run.summary and run.summary.digest
        if (name, digest) in seen or (counts[name] and digest is None):
            continue
        seen.add((name, digest))
        counts[name] += 1
        apart = ", ".join(filter(None, [run.variant, f"folder={run.folder}"]))
        yield run if counts[name] == 1 else replace(run, variant=apart)
