"""Everything about a run that is settled before any actor starts."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from p2prec.config.identity import Identity, identity, leaves
from p2prec.config.parsing import parse
from p2prec.config.spec import Spec, ignored
from p2prec.data import loading
from p2prec.data.dataset import Dataset, ItemLists
from p2prec.data.sources import read_source
from p2prec.errors import InputError, Refusal
from p2prec.experiment import roles
from p2prec.neighbors.fixed import EdgeList
from p2prec.precision import Precision
from p2prec.protocol.population import Population
from p2prec.protocol.setup import Attacker, Setup
from p2prec.protocol.topology import Topology
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import Footprint, Place, auto_actors, place
from p2prec.version import engine_version

_LARGEST_IN_FLOAT32 = 8e9
_BUDGET, _MANY_USERS = 1024, 60_000


@dataclass(frozen=True)
class Plan:
    spec: Spec
    """With every value resolved, except the number of actors, which follows from the nodes."""

    data: Dataset
    population: Population
    targets: np.ndarray
    notes: list[str]

    @cached_property
    def setup(self) -> Setup:
        spec = self.spec
        return Setup(
            seed=spec.seed,
            users=self.data.users,
            stream_ids=self.population.stream_ids,
            defenders=roles.defenders(spec, self.population),
            items=self.data.items,
            model=spec.model.method,
            rule=spec.neighbors.method,
            defenses=tuple(spec.defense.methods.values()),
            training=spec.training,
            transport=spec.network,
            table_precision=Precision[str(spec.storage.precision)],
            budget=(spec.storage.rows or 0) * spec.protocol.peers_own_tables,
            logged=roles.logged(spec, self.population),
        )

    @cached_property
    def attacker(self) -> Attacker | None:
        if not (attack := self.spec.attack).methods:
            return None
        rounds = range(attack.start, (attack.stop or self.spec.rounds) + 1)
        adversaries = self.population.adversaries
        sees = attack.sees_signatures and not ignored(self.spec.topology, "attack.sees_signatures")
        counts = np.bincount(self.data.train.items, minlength=self.data.items)
        known = (
            counts if attack.sees_popularity else None,
            roles.public_pairs(self.spec, self.population),
        )
        return Attacker(attack.method, adversaries, self.targets, rounds, sees, *known)

    def topology(self) -> Topology:
        """Its protocol, not yet started."""
        own = getattr(self.spec, self.spec.protocol.section)
        return self.spec.protocol(own, self.setup, self.population, self.attacker)

    @cached_property
    def footprint(self) -> Footprint:
        return self.topology().footprint()

    @cached_property
    def parts(self) -> tuple[ItemLists, ...]:
        """The training, validation and test items of each peer."""
        users, parts = (
            self.population.users,
            (self.data.train, self.data.validation, self.data.test),
        )
        # A fake account has none.
        return tuple(
            ItemLists.from_lengths(part.lengths[users] * (users >= 0), part.items) for part in parts
        )

    @cached_property
    def unexposed(self) -> np.ndarray:
        """(peers, targets): true where the peer has never interacted with the target."""
        mask = np.ones((len(self.population), len(self.targets)), np.bool_)
        for part in self.parts:
            found = np.isin(part.items, self.targets)
            mask[part.owners[found], np.searchsorted(self.targets, part.items[found])] = False
        return mask

    @cached_property
    def record(self) -> dict[str, Any]:
        """What run.json holds: the settings, and hashes of what they refer to."""
        edges, plugins = self.population.edges, self.spec.plugins
        return {
            "data": self.data.fingerprint,
            "edges": None if edges is None else hashlib.sha256(edges.tobytes()).hexdigest(),
            "plugins": {plugin.reference: plugin.digest for plugin in plugins},
            "code": {plugin.reference: plugin.code for plugin in plugins},
            "engine": engine_version(),
            "settings": self.spec.to_dict(),
        }

    @cached_property
    def knowledge(self) -> list[str]:
        """What the adversaries are given beyond their own view. It labels the results."""
        attacker, share = self.attacker, self.spec.attack.public_share or 0
        given = {
            "sees signatures": attacker and attacker.sees_signatures,
            "sees popularity": attacker and attacker.popularity is not None,
            f"knows {100 * share:g}% of interactions": attacker and share,
        }
        return [text for text, so in given.items() if so]

    @cached_property
    def guarantees(self) -> dict[str, float]:
        public = {key: value for key, value in self.spec.to_dict().items() if key != "attack"}
        figures: dict[str, float] = {}
        for label, defense in self.spec.defense.methods.items():
            try:
                own = defense.guarantees(public)
            except ValueError as error:
                raise Refusal(f"{label} cannot run with these settings: {error}") from error
            figures |= {f"{label}.{name}": float(value) for name, value in own.items()}
        return figures

    def identity(self) -> Identity:
        return identity(self.record)

    @property
    def unspread(self) -> bool:
        """Whether the whole run stays in one process, because that is quickest."""
        return self.spec.actors == "auto" and self.footprint.light

    @property
    def needs_ray(self) -> bool:
        return self.actors([]) > 0 if self.unspread else self.spec.actors != 0

    def actors(self, nodes: list[Node]) -> int:
        """How many actors host the peers."""
        asked, peers = self.spec.actors, len(self.population)
        if self.unspread:
            # An actor keeps a plug-in's crash from the command, and is what a cluster is for.
            return int(bool(self.spec.plugins or self.spec.address))
        if asked == "auto":
            asked = auto_actors(self.footprint, nodes, self.spec.storage.memory_gb)
        return peers if asked == "per-user" else min(asked, peers)

    def places(self, nodes: list[Node], actors: int) -> list[Place]:
        return place(self.footprint, actors, nodes, self.spec.storage.memory_gb)

    def check_fit(self) -> list[Place]:
        """Refuse now what this machine cannot hold. A cluster is asked once it is joined."""
        if self.spec.address is not None:
            return []
        nodes = [Node.measure(self.spec.storage.folder)]
        return self.places(nodes, self.actors(nodes))


def load_data(
    spec: Spec, frame: object | None = None, read: loading.Reader = read_source
) -> Dataset:
    sequential = spec.model.method.sequential
    return loading.load(spec.data, spec.seed, frame, spec.protocol.split, sequential, read)


def make_plan(spec: Spec, data: Dataset) -> Plan:
    notes = [*data.notes, *_idle_settings(spec)]
    if spec.model.method.sequential and not data.ordered:
        raise InputError(
            f"The model {spec.model.name} reads histories in order, and {data.name} has none. "
            "Set data.time_column, or data.ordered=true if its rows are oldest first."
        )
    spec = spec.model_copy(update={"data": data.settings})
    spec = _with_storage(spec, data)
    if spec.training.table_deviation is None and spec.training.start == "normal":
        sparse = data.train.lengths.mean() < min(40, data.items / 50)
        spec = spec.with_values("training", table_deviation=0.001 if sparse else 0.01)
    spec = _with_assumed_knowledge(spec)
    spec, edges = _with_edges(spec, data, notes)

    population = roles.population(spec, data, edges)
    roles.check_measurable(spec, data, population)
    plan = Plan(spec, data, population, roles.targets(spec, data), notes)
    if not plan.parts[2].lengths[population.benign].any():
        raise InputError("No benign user has a test item. Raise data.test_share, or add data.")
    notes += [f"{name} is {value:.4g}." for name, value in plan.guarantees.items()]
    notes += plan.topology().notes() + _remarks(plan)
    return plan


def _with_storage(spec: Spec, data: Dataset) -> Spec:
    """From the settings and the data's size alone, so that every machine gets the same result."""
    storage, whole = spec.storage, 4 * data.users * data.items * spec.model.method.dim
    large = whole > _LARGEST_IN_FLOAT32 and spec.half_precision_works
    rows = storage.rows
    if rows is None:
        rows = (_BUDGET if data.users <= _MANY_USERS else _BUDGET // 2) if large else 0
    precision = storage.precision or ("float16" if large else "float32")
    return spec.with_values("storage", precision=precision, rows=rows if rows < data.items else 0)


def _with_assumed_knowledge(spec: Spec) -> Spec:
    for attack in spec.attack.methods.values():
        assumed = {
            "sees_popularity": attack.assumes_popularity,
            "public_share": attack.assumes_public_share,
        }
        unset = {key: value for key, value in assumed.items() if getattr(spec.attack, key) is None}
        # Left unset where it is nothing, so that a saved config still serves another attack.
        spec = spec.with_values("attack", **{key: value for key, value in unset.items() if value})
    return spec


def _with_edges(spec: Spec, data: Dataset, notes: list[str]) -> tuple[Spec, np.ndarray | None]:
    rule = spec.neighbors.method
    if not isinstance(rule, EdgeList) or ignored(spec.topology, "neighbors"):
        return spec, None
    path = Path(rule.path).expanduser().resolve()
    edges, remarks = loading.read_edges(path, data.user_ids)
    edges = rule.tidy(edges)
    notes += remarks
    methods = dict.fromkeys(spec.neighbors.methods, rule.model_copy(update={"path": str(path)}))
    longest = int(np.bincount(edges[:, 0], minlength=1).max())
    return spec.with_values("neighbors", count=longest, methods=methods), edges


def _remarks(plan: Plan) -> list[str]:
    spec, users, attacker = plan.spec, plan.data.users, plan.attacker
    remarks = {
        f"Each peer keeps its own items and the {plan.setup.budget:,} other rows that have changed "
        "most (storage.rows).": plan.setup.budget,
        f"There are only {users} users, so there are as many actors.": (
            isinstance(spec.actors, int) and spec.actors > users
        ),
        f"attack.fraction is less than one of {users} users; there is one adversary.": (
            attacker and round(spec.attack.fraction * users) == 0 and not spec.attack.adversaries
        ),
        f"Beyond its own view, the attacker {' and '.join(plan.knowledge)}.": plan.knowledge,
        f"All seeds share the split of data.seed={spec.data.seed}. Keep that setting in the runs "
        "that you report, or their test items will include these validation items.": (
            spec.data.split == "random" and len(plan.data.validation.items) > 0
        ),
        "The server always defends; defense.adoption concerns what its clients do.": (
            spec.defense.adoption < 1 and not spec.protocol.peers_own_tables
        ),
    }
    for target in plan.targets[~plan.unexposed[plan.population.benign].any(axis=0)]:
        item = plan.data.item_ids[target]
        remarks[f"Every benign user already has the target {item!r}, so ER leaves it out."] = True
    return [text for text, due in remarks.items() if due]


def _idle_settings(spec: Spec) -> list[str]:
    """A note on those that have no effect, unless at their defaults, as in a saved config."""
    usual = _defaults(spec.topology, spec.preset)
    changed = [
        key
        for key, value, counts in leaves(spec.to_dict())
        if not counts and (value or None) != (usual.get(key) or None)
    ]
    text = f"No effect with topology={spec.topology} and the other settings: {', '.join(changed)}."
    return [text] if changed else []


@cache
def _defaults(topology: str, preset: str) -> dict[str, Any]:
    return {
        key: value
        for key, value, _ in leaves(parse({"topology": topology, "preset": preset}).to_dict())
    }
