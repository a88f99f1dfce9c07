"""Defaults that depend on the protocol, the model or the preset. A user's values override them."""

from p2prec.config.spec import PROTOCOLS
from p2prec.data.settings import DataSettings
from p2prec.protocol.topology import Topology
from p2prec.settings import Layer

_VALIDATION_SHARE = 0.1

PAPER: Layer = {
    "training": {
        "table_optimizer": "adam",
        "table_step": 0.001,
        "table_deviation": 0.01,
        "step_decay": 1.0,
    },
    "neighbors": {"name": "item-sign"},
    "defense": {
        "ucsu": {
            "adaptive_on": "applied",
            "share_of": "items",
            "most_rows": 0,
            "keep_rest": True,
        }
    },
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
    protocol = _protocol(given)
    layers = [merged(protocol.defaults)]
    if "validation_share" in given.get("data", {}):
        layers[0].get("data", {}).pop("validation_items", None)
    model = merged(*layers, given).get("model", {}).get("name", "ncf")
    layers.append(protocol.model_defaults.get(str(model), {}))
    if given.get("preset") == "paper":
        layers.append(PAPER)
    return merged(*layers, given)


def safe_to_tune(data: DataSettings, tested: bool, values: Layer) -> DataSettings:
    """A run without test scores gets validation items, and one with those a fixed split.

    If a random split followed the seed, one seed's validation items would be another's test items.
    """
    drawn = data.validation_share or data.validation_items
    if not (tested or drawn or "validation" in data.paths()):
        drawn, data = True, data.model_copy(update={"validation_share": _VALIDATION_SHARE})
    if drawn and data.seed is None and (data.split or _protocol(values).split) == "random":
        data = data.model_copy(update={"seed": 0})
    return data


def as_it_ran(saved: Layer) -> Layer:
    """A run's config.toml. Before `safe_to_tune`, a split always followed the run's seed."""
    data = saved.get("data", {})
    drawn = data.get("validation_share") or data.get("validation_items")
    if drawn and data.get("split") == "random":
        return merged({"data": {"seed": saved.get("seed", 0)}}, saved)
    return saved


def _protocol(given: Layer) -> type[Topology]:
    # An unknown topology is refused later, with the other values.
    return PROTOCOLS.get(str(given.get("topology")), PROTOCOLS["p2p"])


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
