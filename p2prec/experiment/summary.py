"""Writes a run's results. summary.json comes last: its presence means that the run is done."""

import platform
from importlib.metadata import version
from time import perf_counter
from typing import Any

from p2prec.experiment.evaluator import Evaluator
from p2prec.experiment.plan import Plan
from p2prec.protocol.topology import Topology
from p2prec.results.folder import FORMAT, RunFolder
from p2prec.results.rankings import Rankings
from p2prec.settings import Choice
from p2prec.version import engine_version


def method_names(plan: Plan) -> dict[str, str]:
    choices: dict[str, Choice] = {
        "model": plan.spec.model,
        "attack": plan.spec.attack,
        "defense": plan.spec.defense,
    }
    return {role: "+".join(choice.methods) or "none" for role, choice in choices.items()}


def label(plan: Plan) -> str:
    names = method_names(plan)
    return f"{plan.data.name}, attack {names['attack']}, defense {names['defense']}"


def write_results(
    plan: Plan,
    folder: RunFolder,
    topology: Topology,
    evaluator: Evaluator,
    kept: Rankings,
    figures: dict[str, Any],
    records: list[dict[str, Any]],
    seconds: dict[str, float],
    started: float,
) -> None:
    spec, data, names = plan.spec, plan.data, plan.population.names
    kept.save(folder)
    lists = kept.reported.lists[:, : max(spec.evaluation.lengths)]
    rows = [
        (names[peer], rank, data.item_ids[item])
        for peer, items in zip(evaluator.benign.tolist(), lists.tolist(), strict=True)
        for rank, item in enumerate(items, 1)
        if item >= 0
    ]
    folder.write_csv("recommendations.csv", [("user", "rank", "item"), *rows])
    targets = [data.item_ids[item] for item in plan.targets]
    if data.titles:
        named = sorted({*targets, *(row[2] for row in rows)} & data.titles.keys())
        folder.write_csv("titles.csv", [("item", "title"), *((i, data.titles[i]) for i in named)])
    if topology.has_graph:
        folder.write_json("graph.json", evaluator.spread.graph(names), indent=None)

    def total(key: str) -> float:
        return sum(record.get(key, 0) for record in records)

    per_round = {
        name: total(key) / spec.rounds
        for name, key in (
            ("round", "seconds"),
            ("refresh", "refresh_seconds"),
            ("search", "search_seconds"),
        )
    }
    summary = {
        "format": FORMAT,
        "data": {"name": data.name, "synthetic": data.synthetic, "hash": data.fingerprint},
        "users": data.users,
        "items": data.items,
        "interactions": data.interactions,
        "topology": spec.topology,
        **method_names(plan),
        "seed": spec.seed,
        "rounds": spec.rounds,
        "k": spec.evaluation.lengths[0],
        "test": spec.evaluation.test,
        "targets": targets,
        "adversaries": [names[peer] for peer in plan.population.adversaries],
        "sees_signatures": plan.attacker is not None and plan.attacker.sees_signatures,
        "storage": {"rows": plan.setup.budget, "precision": spec.storage.precision},
        "accounts": spec.attack.accounts,
        "knowledge": plan.knowledge,
        **figures,
        "reach": records[-1].get("reach"),
        "messages": {name: total(name) for name in ("sent", "delivered", "malformed")},
        "bytes_per_peer_round": total("bytes") / spec.rounds / topology.senders_per_round,
        "bytes_between_nodes": total("bytes_between_nodes"),
        "seconds": {"total": perf_counter() - started, **per_round, **seconds},
        "recommendations": len(rows),
        "notes": plan.notes + evaluator.notes,
        "versions": {
            "p2prec": engine_version(),
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "numpy", "numba", "ray")},
        },
    }
    folder.write_json("summary.json", summary)
