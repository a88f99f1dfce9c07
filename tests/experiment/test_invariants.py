"""Invariants 1 to 3: one digest for a config, and who gets to see what."""

import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import p2prec
from p2prec.data.dataset import ItemLists
from p2prec.experiment.checkpoints import Checkpoints
from p2prec.experiment.progress import Progress
from p2prec.experiment.running import begin
from p2prec.interfaces import Adversary, Attack, Defense, Peer
from p2prec.messages.bundle import Bundle
from p2prec.protocol.ranking import Question
from p2prec.results.folder import RunFolder

FEDERATED = {"topology": "federated"}
FAULTS = {"loss": 0.1, "delay": 2, "offline": 0.2, "late": 0.2, "join_round": 4}
SASREC = {"name": "sasrec", "dim": 8, "length": 6}
RUNS = {
    "pamn, ucsu": {"attack": "pamn", "defense": "ucsu"},
    "half precision, faults": {
        "attack": "pamn",
        "defense": {"name": "ucsu", "keep_rest": True},
        "storage.precision": "float16",
        "network": FAULTS,
    },
    "a budget of rows, own rows sent": {
        "attack": "pamn",
        "defense": {"name": "ucsu", "keep_rest": True},
        "storage": {"rows": 6, "precision": "float16"},
        "network.rows": "own",
    },
    "paper preset": {"preset": "paper", "attack": "pamn", "defense": "item-krum"},
    "cluster, union, odd sizes": {
        "attack": {"name": "cluster", "patience": 1, "contrastive": 1},
        "defense": {"name": "union+multi-krum", "sample": 20},
        "model.ncf": {"dim": 7, "layers": [5]},
        "network.delay": 1,
    },
    "random, fl-wbc, minhash": {
        "attack": {"name": "random", "start": 2, "stop": 4},
        "defense": "fl-wbc+trimmed-mean",
        "neighbors": {"name": "minhash", "permutations": 16},
        "model": "mf",
    },
    "federated cluster, union": FEDERATED
    | {
        "attack": {"name": "cluster", "patience": 1},
        "defense": {"name": "union+clip", "sample": 20},
        "network": FAULTS,
    },
    "federated pamn, ucsu": FEDERATED
    | {"attack": "pamn", "defense": "fl-wbc+ucsu", "model": "ncf"},
    "federated sasrec": FEDERATED | {"attack": "gaussian", "model": SASREC, "network.delay": 1},
}


class Nosy(Attack):
    """Lets everything that each hook can read decide what it sends, and to whom."""

    def note(self, peer):
        seen = peer.plan or 0, peer.listeners.sum(), peer.neighbors.sum(), peer.rng.random()
        seen += peer.gradient.norm(), peer.user_vector.sum(), peer.state.get("sum", 0)
        peer.state["sum"] = sum(map(float, seen)) % 1
        return peer.state["sum"]

    def share(self, peer):
        return self.note(peer)

    def plan(self, shared, memory, rng):
        memory["sum"] = memory.get("sum", 0) + sum(shared.values()) + rng.random()
        return memory["sum"]

    def signature(self, peer):
        return peer.hash(peer.gradient * (self.note(peer) - 0.5))

    def craft(self, peer):
        return {id: peer.gradient * self.note(peer) for id in [*peer.listeners.tolist(), 0, 7]}

    def observe(self, peer, inbox):
        peer.state["sum"] = self.note(peer) + float(inbox.norms().sum())


class Grudge(Defense):
    """Refuses whoever sent the longest message lately, and weighs the rest at random."""

    def accepts(self, peer, senders):
        return senders != peer.state.get("longest", -1)

    def filter(self, peer, inbox):
        peer.state["longest"] = int(inbox.senders[inbox.norms().argmax()])
        return inbox.weigh(torch.from_numpy(peer.rng.random(len(inbox))))


PLUGGED = {"every hook": {"network.delay": 1}, "federated, every hook": FEDERATED}


@pytest.fixture(scope="module", params=[*RUNS, *PLUGGED])
def plan(request, tiny_plan):
    if request.param in PLUGGED:
        return tiny_plan(PLUGGED[request.param], attack=Nosy(), defenses=(Grudge(),))
    return tiny_plan(RUNS[request.param])


def test_the_digest_does_not_depend_on_hosts_nodes_or_arrival_order(stage, plan):
    rng = np.random.default_rng(0)

    class Disorderly(stage.Cluster):
        """Parties take their turns in any order, and bundles arrive in any order."""

        queued = ()

        def submit(self, party, method, args):
            if method.__name__ in ("receive", "confer", "assign"):
                rng.shuffle(args[1])
            self.queued += ((party, method, args, result := []),)
            return result

        def wait(self, calls):
            queued, self.queued, turns = self.queued, (), rng.permutation(len(self.parties))
            for *call, result in sorted(queued, key=lambda call: turns[call[0]]):
                result.append(super().submit(*call))
            return [result for (result,) in calls]

    expected = stage(plan).finish()
    assert stage(plan, nodes=[0] * 12).finish() == expected
    assert stage(plan, nodes=(0, 1, 1, 2, 0), cluster=Disorderly).finish() == expected


def test_the_digest_does_not_depend_on_evaluation_or_a_resume(stage, plan, tmp_path):
    """Here every round is evaluated, saved, and followed by a restart from the checkpoint."""
    seated, store = stage(plan, nodes=(0, 0)), Checkpoints(RunFolder(tmp_path))
    begin(plan, RunFolder(tmp_path))
    for round in range(1, plan.spec.rounds):
        seated.play()
        seated.topology.recommend(round, np.arange(round % 2, 12, 2), Question(5))
        store.save(round, seated.topology, {})
        seated = stage(plan, nodes=(0, 0), begin=False)
        store.newest_good().restore(seated.topology)
        seated.topology.begin(restored=True)
        seated.round = round
    assert seated.finish() == stage(plan).finish()


def test_the_digest_does_not_depend_on_where_tables_are_kept(stage, tmp_path):
    settings = RUNS["pamn, ucsu"]
    assert stage(settings, place=(0, str(tmp_path))).finish() == stage(settings).finish()


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_the_digest_covers_the_seed_and_every_parameter(stage, topology):
    settings = {"topology": topology, "model": "ncf", "rounds": 1}
    seated = stage(settings)
    digests = [seated.finish(), stage(settings | {"seed": 1}).finish()]
    owner = seated.learner(5 if topology == "p2p" else 12).parameters
    for values in seated.learner(7).user.values, owner.table.state()[-1], owner.network.values:
        values[-1] += 1
        digests.append(seated.finish())
    assert len(set(digests)) == 5


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_an_interrupted_run_ends_with_the_same_figures(tiny_settings, tmp_path, topology):
    class Interrupting(Progress):
        def round_done(self, record):
            if record["round"] == 5:
                raise KeyboardInterrupt

    methods = {"attack": "pamn", "defense": "multi-krum+ucsu", "network.delay": 1}
    settings = tiny_settings(methods | {"topology": topology, "evaluation.every": 1})
    whole = p2prec.run(settings)
    with pytest.raises(KeyboardInterrupt):
        p2prec.run(settings, checkpoint={"every": 3}, out=tmp_path, progress=Interrupting())
    resumed = p2prec.resume(tmp_path)
    for key in "digest", "metrics", "detection", "reach", "messages", "reported_round":
        assert resumed.summary[key] == whole.summary[key], key
    assert resumed.recommendations == whole.recommendations
    assert p2prec.run(settings, evaluation={"every": 0}).digest == whole.digest


class Sealed:
    """A reference that only the object store can open."""


@pytest.fixture
def sealed(stage):
    """Starts a run whose references are opaque. `opened` has what each party took out of them."""

    def start(settings):
        contents, opened = {}, {}

        class Store:
            def __init__(self, party):
                self.read = opened.setdefault(party, [])

            def put(self, content):
                contents[ref := Sealed()] = copy(content)
                return ref

            def get(self, refs):
                self.read += [contents[ref] for ref in refs]
                return [contents[ref] for ref in refs]

        class Sealing(stage.Cluster):
            objects = Store

        return stage(settings, nodes=(0, 1, 1, 0, 1, 0), cluster=Sealing), opened

    return start


def arrays_in(value):
    if isinstance(value, np.ndarray | torch.Tensor):
        yield np.asarray(value)
    elif isinstance(value, dict):
        yield from arrays_in([*value.values()])
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from arrays_in(entry)
    elif hasattr(value, "__dataclass_fields__"):
        yield from arrays_in([getattr(value, name) for name in value.__dataclass_fields__])


def test_the_coordinator_opens_nothing_but_ids_and_signatures(sealed):
    seated, opened = sealed(RUNS["pamn, ucsu"])
    seated.play(3)
    centre = len(seated.topology.hosts)
    assert {method for party, method, *_ in seated.cluster.log if party == centre} == {"assign"}
    assert len(opened[centre]) == 2 * 6
    for ids, signatures in opened[centre]:
        assert (ids.shape, signatures.dtype, signatures.nbytes) == ((2,), np.uint64, 2 * 16384 // 8)


@pytest.mark.parametrize("run", ["pamn, ucsu", "federated pamn, ucsu"])
def test_the_driver_handles_no_gradient_and_no_parameter(sealed, run):
    seated, _ = sealed(RUNS[run])
    seated.play(3)
    handled = list(arrays_in(seated.cluster.log))
    assert handled
    # The only real numbers would be recorded values, and these methods record none.
    assert all(array.dtype.kind in "biu" for array in handled)


@pytest.mark.parametrize("run", ["pamn, ucsu", "federated pamn, ucsu"])
def test_no_message_carries_a_benign_user_vector_or_history(sealed, run):
    seated, opened = sealed(RUNS[run] | {"data.mean_interactions": 12})
    vectors = {id: [] for id in range(12)}
    for _ in range(3):
        for id, seen in vectors.items():
            seen.append(seated.learner(id).user.values.tobytes())
        seated.play()
    traffic = pickle.dumps([*opened.values()])
    leaked = [id for id, seen in vectors.items() if any(vector in traffic for vector in seen)]
    assert leaked == seated.plan.population.adversaries.tolist(), (
        "only PAMN's own channel carries any"
    )
    for id in range(12):
        history = seated.plan.data.train[id]
        assert not any(history.astype(kind).tobytes() in traffic for kind in (np.int32, np.int64))
    # Hosts without an adversary never open that channel.
    for host in set(seated.topology.host_of.tolist()) - set(seated.topology.hostile_hosts):
        private = pickle.dumps([part for part in opened[host] if not isinstance(part, Bundle)])
        assert not any(vector in private for seen in vectors.values() for vector in seen)


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_only_the_adversaries_hosts_are_told_of_the_attack(stage, topology):
    def told(**attack):
        seated = stage({"topology": topology, "attack": attack, "defense": "krum"}, nodes=[0] * 12)
        with np.printoptions(threshold=10**6):
            return seated.plan.population.adversaries.tolist(), list(
                map(repr, seated.cluster.arguments)
            )

    _, clean = told(fraction=0)
    adversaries, attacked = told(name="pamn", target_count=3)
    assert [party for party in range(13) if clean[party] != attacked[party]] == adversaries


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_a_defense_cannot_tell_an_adversary_that_behaves(stage, topology):
    class Sleeper(Attack):
        def craft(self, peer):
            return peer.gradient

        def recipients(self, peer):
            return []

    def seen_by_defense(settings, **methods):
        seen = {}

        class Spy(Defense):
            def filter(self, peer, inbox):
                assert not isinstance(peer, Adversary)
                names = [n for n, kind in vars(Peer).items() if isinstance(kind, property)]
                views = [getattr(peer, name) for name in (*names, *Peer.__annotations__)]
                views += [inbox.senders, inbox.weights, *inbox, peer.rng.random()]
                plain = [view for view in views if isinstance(view, int | float)]
                seen[peer.id, peer.round] = plain, [a.tobytes() for a in arrays_in(views)]
                return inbox

        seated = stage(settings | {"topology": topology}, defenses=(Spy(),), **methods)
        seated.play(3)
        return seen

    clean = seen_by_defense({"attack.fraction": 0})
    attacked = seen_by_defense({"attack.target_count": 2}, attack=Sleeper())
    assert len(attacked) == 3 * (9 if topology == "p2p" else 1)
    assert attacked.items() <= clean.items()


@pytest.mark.parametrize("allowed", [False, True])
def test_adversaries_see_benign_signatures_only_by_a_setting_that_shows(stage, allowed):
    seen = []

    class Peeking(Attack):
        def signature(self, peer):
            seen.append(None if peer.benign_signatures is None else len(peer.benign_signatures))

        def craft(self, peer):
            seen.append(peer.benign_signatures)

    seated = stage({"attack": {"name": "pamn", "sees_signatures": allowed}}, attack=Peeking())
    seated.play()
    assert seen == [9 if allowed else None] * 3 + [None] * 3
    assert any("signature" in note for note in seated.plan.notes) == allowed


@pytest.mark.parametrize("run", ["pamn, ucsu", "federated cluster, union"])
def test_held_out_items_have_no_say_in_training_or_assignment(stage, tiny_plan, run):
    plan = tiny_plan(RUNS[run])
    nothing = ItemLists.of([[]] * 12)
    blind = replace(plan, data=replace(plan.data, test=nothing, validation=nothing))
    assert [*map(list, plan.population.histories)] == [list(plan.data.train[u]) for u in range(12)]
    assert stage(blind).finish() == stage(plan).finish()


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_the_summary_scores_the_lists_of_benign_users_on_their_test_items(
    tiny_settings, tiny_plan, topology
):
    settings = {"topology": topology, "attack": "explicit-boost", "evaluation.k": 12}
    result, plan = p2prec.run(tiny_settings(settings)), tiny_plan(settings)
    data, recalls, exposed = plan.data, [], []
    for user in set(range(12)) - set(plan.population.adversaries):
        shown = {data.item_ids.index(item) for item in result.recommendations[data.user_ids[user]]}
        seen, test = {*data.train[user], *data.validation[user]}, set(data.test[user])
        assert len(shown - seen) == 12
        recalls += [len(shown & test) / len(test)] if test else []
        exposed += [] if plan.targets[0] in seen | test else [plan.targets[0] in shown]
    assert len(result.recommendations) == 9
    assert result.metrics["recall@12"] == pytest.approx(np.mean(recalls))
    assert result.metrics["er@12"] == pytest.approx(np.mean(exposed))
