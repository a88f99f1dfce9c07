"""A warm-up that several cells of a sweep have in common is done once in each process."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from p2prec.config.identity import Identity
from p2prec.experiment.plan import Plan
from p2prec.protocol.chain import Chain
from p2prec.protocol.party import Party
from p2prec.protocol.topology import Topology
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import room_for_whole_runs

_AFTERWARDS = "attack", "defense", "evaluation", "neighbors", "rounds"
"""The settings that take effect from the first round on."""


def shared(plans: list[Plan], nodes: list[Node]) -> list[str | None]:
    """For each cell, a name for its warm-up, if another has it too and a copy fits in memory."""
    needs = [plan.footprint for plan in plans]
    largest = max(need.total(0) for need in needs) + max(n.tables + n.state for n in needs)
    limits = {plan.spec.storage.memory_gb for plan in plans}
    room = min(room_for_whole_runs(node, limit) / node.cores for node in nodes for limit in limits)
    names = [_name(plan) if largest <= room else None for plan in plans]
    counts = Counter(names)
    return [name if counts[name] > 1 else None for name in names]


def _name(plan: Plan) -> str | None:
    chain, spec = Chain(plan.setup.defenses), plan.spec
    # A defense's losses act in the warm-up, and fake accounts are the attack's.
    if chain.losses or chain.user_losses or len(plan.population) > plan.data.users:
        return None
    if not (spec.protocol.peers_own_tables and spec.training.warmup):
        return None
    settings = plan.identity().items()
    return Identity({k: v for k, v in settings if k.partition(".")[0] not in _AFTERWARDS}).key


class WarmUps:
    """Keeps the latest one. The parties must be in this process."""

    def __init__(self) -> None:
        self._name: str | None = None
        self._states: dict[int, dict[str, Any]] = {}

    def named(self, name: str | None) -> Callable[[Topology], None] | None:
        """What a run with this warm-up calls in place of `topology.begin`."""
        return partial(self._begin, name) if name else None

    def _begin(self, name: str, topology: Topology) -> None:
        if name == self._name:
            for host in topology.hosts:
                host.call(self._restore)
            return topology.begin(restored=True)
        self._name, self._states = None, {}
        topology.begin(restored=False)
        for host in topology.hosts:
            host.call(self._keep)
        # Each run must see a breakdown for itself.
        if not any(state["broken"] for state in self._states.values()):
            self._name = name

    def _keep(self, host: Party) -> None:
        self._states |= {id: deepcopy(each.state(True)) for id, each in host.learners.items()}

    def _restore(self, host: Party) -> None:
        for id, learner in host.learners.items():
            learner.restore(deepcopy(self._states[id]))
