"""Tiny populations seated in this process, with every party open to inspection."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import torch

from p2prec.config.defaults import merged
from p2prec.config.parsing import nested, parse
from p2prec.experiment.plan import load_data, make_plan
from p2prec.messages.gradient import Gradient
from p2prec.protocol.coalition import AdversaryView
from p2prec.protocol.view import PeerView
from p2prec.runtime.cluster import Actor, InProcess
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
    """Keeps each party with its arguments, and each call as (party, method, arguments, result)."""

    def __init__(self):
        super().__init__()
        self.arguments, self.parties, self.log = [], [], []

    def start(self, node, title, party, *args):
        self.arguments.append(args)
        self.parties.append(party(self.objects(len(self.parties)), *args))
        return Actor(partial(self.submit, len(self.parties) - 1))

    def objects(self, party):
        return self

    def submit(self, party, method, args):
        result = method(self.parties[party], *args)
        self.log.append((party, method.__name__, args, result))
        return result


class Stage:
    """One run, played round by round."""

    def __init__(self, plan, cluster, nodes, memory=float("inf"), folder=None):
        self.plan, self.cluster, self.round = plan, cluster, 0
        self.topology = plan.topology()
        self.topology.start(cluster, [Place(node, memory, folder) for node in nodes])

    def play(self, rounds=1):
        """The receipts of each round played."""
        first, self.round = self.round + 1, self.round + rounds
        return [self.topology.play(round) for round in range(first, self.round + 1)]

    def finish(self):
        """Play the remaining rounds, and return the digest."""
        self.play(self.plan.spec.rounds - self.round)
        return self.topology.digest(self.round)

    def party(self, id):
        on_host = id < len(self.plan.population)
        return self.cluster.parties[self.topology.host_of[id] if on_host else -1]

    def learner(self, id):
        return self.party(id).learners[id]

    def peer(self, id=0):
        """As a defense would see it in the next round."""
        return PeerView(self.learner(id).enter(self.round + 1), "defense 0")

    def adversaries(self):
        """As the attack would see them in the next round, once they have conferred."""
        self.topology.confer(self.round + 1)
        ids = self.plan.population.adversaries.tolist()
        return [AdversaryView(self.learner(id), self.party(id).coalition) for id in ids]


@pytest.fixture(scope="session")
def tiny_settings():
    """Nested settings of a tiny run, under the given ones."""
    return lambda settings: merged(TINY, nested(settings))


@pytest.fixture(scope="session")
def tiny_plan(tiny_settings):
    """Keywords put objects in place of the plan's methods: `attack`, `defenses`, `rule`."""
    loaded = {}

    def plan(settings=(), **methods):
        spec = parse(tiny_settings(dict(settings)))
        key = spec.data, spec.seed, spec.topology, spec.model.method.sequential
        if key not in loaded:
            loaded[key] = load_data(spec)
        for role, given in methods.items():
            section = {"defenses": "defense", "rule": "neighbors"}.get(role, role)
            listed = given if role == "defenses" else [given]
            named = {f"{type(m).__name__}{place or ''}": m for place, m in enumerate(listed)}
            spec = spec.with_values(section, name="+".join(named) or "none", methods=named)
        return make_plan(spec, loaded[key])

    return plan


@pytest.fixture
def stage(tiny_plan):
    """Seats a run, given by its plan or its settings. `nodes` has the node of each host."""
    with ExitStack() as stack:

        def seat(settings=(), *, nodes=(0,), begin=True, cluster=OpenCluster, place=(), **methods):
            plan = settings if hasattr(settings, "setup") else tiny_plan(settings, **methods)
            seated = Stage(plan, stack.enter_context(cluster()), nodes, *place)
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
