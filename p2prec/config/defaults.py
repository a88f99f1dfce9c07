"""Defaults that depend on the protocol, the model or the preset. A user's values override them."""

from p2prec.config.spec import PROTOCOLS
from p2prec.settings import Layer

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
    # An unknown topology is refused later, with the other values.
    protocol = PROTOCOLS.get(str(given.get("topology")), PROTOCOLS["p2p"])
    layers = [merged(protocol.defaults)]
    if "validation_share" in given.get("data", {}):
        layers[0].get("data", {}).pop("validation_items", None)
    model = merged(*layers, given).get("model", {}).get("name", "ncf")
    layers.append(protocol.model_defaults.get(str(model), {}))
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
