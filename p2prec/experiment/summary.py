"""Writes a run's results. summary.json comes last: its presence means that the run is done."""

from __future__ import annotations

import platform
from importlib.metadata import version
from time import perf_counter
from typing import Any

import numpy as np

from p2prec.config import catalog
from p2prec.experiment.evaluator import Evaluator
from p2prec.experiment.plan import Plan
from p2prec.results.folder import FORMAT, RunFolder
from p2prec.version import __version__


def method_names(plan: Plan) -> dict[str, str]:
    config = plan.config
    defenses = "+".join(map(catalog.label, catalog.chain(config.defense.name)))
    model, attack = catalog.label(config.model.name), catalog.label(config.attack.name)
    return {"model": model, "attack": attack, "defense": defenses}


def label(plan: Plan) -> str:
    names = method_names(plan)
    return f"{plan.data.name}, attack {names['attack']}, defense {names['defense']}"


def write_results(
    plan: Plan,
    folder: RunFolder,
    evaluator: Evaluator,
    lists: np.ndarray,
    figures: dict[str, Any],
    records: list[dict[str, Any]],
    seconds: dict[str, float],
    started: float,
) -> None:
    config, data = plan.config, plan.data
    rows = [
        (data.user_ids[user], rank, data.item_ids[item])
        for user, items in zip(evaluator.benign.tolist(), lists.tolist(), strict=True)
        for rank, item in enumerate(items, 1)
        if item >= 0
    ]
    folder.write_csv("recommendations.csv", [("user", "rank", "item"), *rows])
    targets = [data.item_ids[item] for item in plan.targets]
    if data.titles:
        named = sorted({*targets, *(row[2] for row in rows)} & data.titles.keys())
        folder.write_csv("titles.csv", [("item", "title"), *((i, data.titles[i]) for i in named)])
    if config.topology == "p2p":
        folder.write_json("graph.json", evaluator.spread.graph(data.user_ids), indent=None)

    def total(key: str) -> float:
        return sum(record.get(key, 0) for record in records)

    senders = data.users if config.topology == "p2p" else min(config.federated.clients, data.users)
    per_round = {
        name: total(key) / config.rounds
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
        "topology": config.topology,
        **method_names(plan),
        "seed": config.seed,
        "rounds": config.rounds,
        "k": config.evaluation.k,
        "targets": targets,
        "adversaries": [data.user_ids[user] for user in plan.adversaries],
        "sees_signatures": config.attack.sees_signatures and plan.plot is not None,
        **figures,
        "reach": records[-1].get("reach"),
        "messages": {name: total(name) for name in ("sent", "delivered", "malformed")},
        "bytes_per_peer_round": total("bytes") / config.rounds / senders,
        "bytes_between_nodes": total("bytes_between_nodes"),
        "seconds": {"total": perf_counter() - started, **per_round, **seconds},
        "notes": plan.notes,
        "versions": {
            "p2prec": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "numpy", "numba", "ray")},
        },
    }
    folder.write_json("summary.json", summary)
