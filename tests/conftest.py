"""Tiny populations seated in this process, with every party open to inspection."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch

from p2prec.config.defaults import merged
from p2prec.config.parsing import nested, parse
from p2prec.experiment.federated import Federated
from p2prec.experiment.peer_to_peer import PeerToPeer
from p2prec.experiment.plan import load_data, make_plan
from p2prec.messages.gradient import Gradient
from p2prec.protocol.context import Adversary, Peer
from p2prec.runtime.cluster import InProcess
from p2prec.runtime.placement import Place

TINY = {
    "actors": 0,
    "rounds": 6,
    "data": {"users": 12, "items": 48, "groups": 2, "mean_interactions": 9},
    "model": {"ncf": {"dim": 16, "layers": [16]}, "mf": {"dim": 8}},
    "neighbors": {"count": 4, "spares": 2, "refresh_every": 2},
    "federated": {"clients": 6},
    "training": {"warmup": 1},
    "attack": {"fraction": 0.25},
    "evaluation": {"k": 5},
}


class OpenCluster(InProcess):
    """Keeps the parties that it seats, and each call with its result."""

    def seat(self, seats, plugins):
        self.seats, self.parties, self.log = seats, [], []

        def keeping(factory):
            def build(*args):
                self.parties.append(factory(*args))
                return self.parties[-1]

            return build

        super().seat([seat._replace(factory=keeping(seat.factory)) for seat in seats], plugins)

    def run(self, calls):
        results = super().run(calls)
        self.log += zip(calls, results, strict=True)
        return results


class Stage:
    """One run, played round by round."""

    def __init__(self, plan, cluster, nodes):
        self.plan, self.cluster, self.round = plan, cluster, 0
        kind = Federated if plan.config.topology == "federated" else PeerToPeer
        self.topology = kind(plan, cluster, [Place(node, float("inf"), None) for node in nodes])
        self.topology.seat()

    def play(self, rounds=1):
        """The receipts of each round played."""
        first, self.round = self.round + 1, self.round + rounds
        return [self.topology.play(round) for round in range(first, self.round + 1)]

    def finish(self):
        """Play the remaining rounds, and return the digest."""
        self.play(self.plan.config.rounds - self.round)
        return self.topology.digest(self.round)

    def party(self, id):
        on_host = id < self.plan.data.users
        return self.cluster.parties[self.topology.host_of[id] if on_host else -1]

    def learner(self, id):
        return self.party(id).learners[id]

    def peer(self, id=0):
        """As a defense would see it in the next round."""
        return Peer(self.learner(id).enter(self.round + 1), "defense 0")

    def adversaries(self):
        """As the attack would see them in the next round, once they have conferred."""
        self.topology.ask_hosts(self.topology.confer(self.round + 1))
        ids = self.plan.adversaries.tolist()
        return [Adversary(self.learner(id), self.party(id).coalition) for id in ids]


@pytest.fixture(scope="session")
def tiny_settings():
    """Nested settings of a tiny run, under the given ones."""
    return lambda settings: merged(TINY, nested(settings))


@pytest.fixture(scope="session")
def tiny_plan(tiny_settings):
    """Keywords put objects in place of the plan's methods: `attack`, `defenses`, `rule`."""
    loaded = {}

    def plan(settings=(), **methods):
        config = parse(tiny_settings(dict(settings)))
        key = config.data, config.seed, config.topology
        if key not in loaded:
            loaded[key] = load_data(config)
        made = make_plan(config, loaded[key])
        return replace(made, methods=replace(made.methods, **methods))

    return plan


@pytest.fixture
def stage(tiny_plan):
    """Seats a run, given by its plan or its settings. `nodes` has the node of each host."""
    with ExitStack() as stack:

        def seat(settings=(), *, nodes=(0,), begin=True, cluster=OpenCluster, **methods):
            plan = settings if hasattr(settings, "setup") else tiny_plan(settings, **methods)
            seated = Stage(plan, stack.enter_context(cluster()), nodes)
            if begin:
                seated.topology.begin(restored=False)
            return seated

        seat.Cluster = OpenCluster
        yield seat


@pytest.fixture(scope="session")
def random_gradient():
    """A gradient on a random share of the items."""

    def draw(rng, items, dim, network=0, share=0.5):
        rows = np.flatnonzero(rng.random(items) < share)
        values, weights = (rng.standard_normal(s, np.float32) for s in ((len(rows), dim), network))
        return Gradient(*map(torch.from_numpy, (rows, values, weights)))

    return draw
