"""The methods of one config, built and checked against each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from p2prec.config.catalog import ROLES, chain, find, label
from p2prec.config.plugins import Plugin
from p2prec.config.schema import Config
from p2prec.errors import InputError, Refusal

if TYPE_CHECKING:
    from p2prec.attacks.base import Attack
    from p2prec.defenses.base import Defense
    from p2prec.models.base import Model
    from p2prec.neighbors.base import NeighborRule
    from p2prec.results.metrics import Metric

_SERVER_LACKS = {
    "neighbors": "it works on neighbour lists, and a server draws its clients at random",
    "receiver data": "it judges senders on the receiver's own data, and a server has none",
}


@dataclass(frozen=True)
class Methods:
    model: Model
    rule: NeighborRule
    attack: Attack | None
    defenses: tuple[Defense, ...]
    metrics: dict[str, Metric]
    plugins: tuple[Plugin, ...]

    @staticmethod
    def names(section: str, choice: Any) -> list[str]:
        if section == "evaluation":
            return list(choice.metrics)
        names = chain(choice.name) if section == "defense" else [choice.name]
        return [name for name in names if name != "none" or section not in ("attack", "defense")]

    @classmethod
    def of(cls, config: Config) -> Methods:
        built: dict[str, dict[str, Any]] = {}
        plugins = []
        for section in ROLES:
            choice, built[section] = getattr(config, section), {}
            for name in cls.names(section, choice):
                found = find(section, name)
                method = found.kind.model_validate(choice.methods[label(name)])
                built[section][label(name)] = method
                plugins += [found.plugin] if found.plugin else []
                if found.plugin and section == "model":
                    _try_network(method, found.plugin)
                for need in sorted(method.needs) if config.topology == "federated" else ():
                    reason = _SERVER_LACKS.get(need, f"it needs {need}")
                    raise Refusal(f"{label(name)} cannot run in the federated mode: {reason}.")

        aggregators = [name for name, d in built["defense"].items() if d.overrides("aggregate")]
        if len(aggregators) > 1:
            raise Refusal(
                f"{' and '.join(aggregators)} each turn the inbox into one update, so they cannot "
                "be chained. Keep one of them."
            )
        (model,), (rule,) = built["model"].values(), built["neighbors"].values()
        attack = next(iter(built["attack"].values()), None)
        defenses = tuple(built["defense"].values())
        return cls(model, rule, attack, defenses, built["evaluation"], tuple(plugins))


def _try_network(model: Any, plugin: Plugin) -> None:
    """The memory plan needs the network's size, so this hook runs before any other."""
    try:
        sum(model.sizes)
    except Exception as error:
        raise InputError(
            f"{label(plugin.reference)}.initial_network must return a dict of arrays. It gave "
            f"{plugin.explain(error)}"
        ) from error
