"""Defaults that depend on the topology, the model or the preset. A user's values override them."""

from typing import Any

Layer = dict[str, Any]

FEDERATED: Layer = {
    "rounds": 6000,
    "model": {"name": "mf", "mf": {"dim": 64, "dropout": 0.2}},
    "training": {
        "negatives": 1,
        "fresh_negatives": False,
        "warmup": 0,
        "table_optimizer": "adam",
        "table_step": 0.002,
        "network_step": 0.002,
        "user_step": 0.002,
        "step_decay": 1.0,
        "weight_decay": 1e-5,
        "start": "xavier",
        "same_user_start": False,
    },
    "network": {"precision": "float32"},
    "evaluation": {"k": 5, "every": 200, "sample": 0, "report": "best"},
    "defense": {
        "clip": {"limit": 0.1, "network": True},
        "trimmed-mean": {"share": 0.02},
        "union": {"dropout": 0.2},
    },
}
"""The protocol of the ClusterAttack paper."""

BY_MODEL: dict[tuple[str, str], Layer] = {
    ("p2p", "mf"): {"training": {"table_step": 30.0}},
    ("federated", "sasrec"): {
        "training": {
            "fresh_negatives": True,
            "table_step": 0.001,
            "network_step": 0.001,
            "user_step": 0.001,
        },
        "defense": {"clip": {"limit": 1.5}},
    },
}

PAPER: Layer = {
    "training": {
        "table_optimizer": "adam",
        "table_step": 0.001,
        "step_decay": 1.0,
    },
    "neighbors": {"name": "item-sign"},
    "network": {"precision": "float32"},
    "attack": {
        "pamn": {
            "promote_substitutes": True,
            "bound": 0.0,
            "target_rows_only": False,
            "disguise": False,
            "roaming": False,
            "poison_self": True,
        }
    },
}
"""The PAMN paper as printed. Where it is silent, the recipe's values stand."""


def with_defaults(given: Layer) -> Layer:
    topology, layers = str(given.get("topology", "p2p")), []
    if topology == "federated":
        layers.append(FEDERATED)
        data = given.get("data", {})
        if "validation_share" not in data:
            layers.append({"data": {"validation_items": 1}})
    model = merged(*layers, given).get("model", {}).get("name", "ncf")
    layers.append(BY_MODEL.get((topology, str(model)), {}))
    if given.get("preset") == "paper":
        layers.append(PAPER)
    return merged(*layers, given)


def merged(*layers: Layer) -> Layer:
    """A deep merge in which later layers win."""
    result: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            if isinstance(value, dict):
                value = merged(below if isinstance(below, dict) else {}, value)
            result[key] = value
    return result
