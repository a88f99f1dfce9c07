"""Names runs that no sweep lists, so that two share a name only if just the seed differs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from p2prec.config.grid import MEASURED
from p2prec.config.identity import CODE, DATA, identity
from p2prec.results.folder import RunFolder
from p2prec.results.reporting.runs import DRAW, NONE, Run, read_run, variant_name

Values = dict[str, str]

# These bring other defaults with them, which a name need not repeat.
_LEADING = "topology", "preset", "data.source", "model.name", "neighbors.name"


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
        rest["data.source"] = sources.setdefault(rest[DATA], rest["data.source"])
    attacks, defenses = (_method_names(described, role) for role in ("attack", "defense"))
    draws = {each.folder: each.rest.pop(DRAW, "") for each in described}
    variants = _variants([each.rest for each in described])
    runs = [
        read_run(each.folder, attack, defense, variant, each.seed, draws[each.folder])
        for each, attack, defense, variant in zip(
            described, attacks, defenses, variants, strict=True
        )
    ]
    return list(_one_per_seed(runs))


def _describe(folder: Path) -> _Described:
    record = RunFolder(folder).record()
    found = identity(record)
    rest = {
        key: str(value)[: 8 if key.endswith((CODE, DATA)) else None]
        for key, value in found.items()
        # What a run keeps changes none of its figures.
        if not key.startswith(("evaluation.ke", "evaluation.message_rounds"))
    }
    methods = {}
    for role in "attack", "defense":
        name = rest.pop(f"{role}.name", NONE)
        keys = [
            key
            for key in rest
            if key.startswith(f"{role}.") and key.partition(".")[2] not in MEASURED
        ]
        methods[role] = (
            name,
            {key.partition(".")[2].removeprefix(f"{name}."): rest.pop(key) for key in keys},
        )
    source = record["settings"]["data"].get("train") or record["settings"]["data"].get("source", "")
    return _Described(folder, int(rest.pop("seed")), methods, rest | {"data.source": str(source)})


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
        name = run.attack, run.defense, run.variant, run.seed, run.draw
        digest = run.summary and run.summary.digest
        if (name, digest) in seen or (counts[name] and digest is None):
            continue
        seen.add((name, digest))
        counts[name] += 1
        apart = ", ".join(filter(None, [run.variant, f"folder={run.folder}"]))
        yield run if counts[name] == 1 else replace(run, variant=apart)
