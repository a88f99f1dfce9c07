"""Whole rounds of both topologies against plain dense code."""

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from p2prec.errors import RunError
from p2prec.interfaces import Attack, Defense
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of


def loss(peer, user, network, table):
    pairs, scores = peer.pairs(), peer.model.score(user, network, table)
    return -logsigmoid(scores[peer.history, None] - scores[pairs.rows[pairs.negatives]]).mean()


def parameters(peer):
    return [peer.user_vector, peer.network, peer.item_table]


@pytest.mark.parametrize("own_gradient", [True, False])
def test_peers_follow_equation_1(stage, own_gradient):
    exact = {"network.precision": "float32"}
    training = {"own_gradient": own_gradient, "warmup": 1, "step_decay": 0.5}
    seated = stage({"training": training, "data.users": 7} | exact, nodes=(0, 0), begin=False)
    peers = [seated.peer(id) for id in range(7)]
    models = [[part.requires_grad_() for part in parameters(peer)] for peer in peers]
    optimizers = [torch.optim.Adam(model[:2]) for model in models]
    # Where a gradient cancels to rounding error, Adam blows that error up to a whole step.
    # Those weights are copied from the peer, or they would soon open other ReLUs.
    clear = torch.ones(7, len(peers[0].network), dtype=torch.bool)
    seated.topology.begin(restored=False)
    for round in range(4):
        if round > 0:
            seated.play()
        for peer in peers:
            seated.learner(peer.id).enter(round)
        slopes = [torch.autograd.grad(loss(p, *m), m) for p, m in zip(peers, models, strict=True)]
        schedule = 0.5 ** max(round - 1, 0)
        for peer, (user, network, table), adam in zip(peers, models, optimizers, strict=True):
            senders = peer.neighbors.tolist() if round > 0 else []
            heard = senders + [peer.id] * (own_gradient or round <= 0)
            network.grad, slope = (
                sum(slopes[k][part] for k in heard) / max(len(senders), 1) for part in (1, 2)
            )
            user.grad, adam.param_groups[0]["lr"] = slopes[peer.id][0], 0.001 * schedule
            adam.step()
            clear[peer.id] &= network.grad.abs() > 1e-6
            network.data = network.data.where(clear[peer.id], peer.network)
            table.data -= 5 * schedule * slope
    assert clear.float().mean() > 0.25
    for peer, model in zip(peers, models, strict=True):
        assert len(peer.neighbors) == 4
        assert_close(parameters(peer), model)


@pytest.mark.parametrize(("model", "by_examples"), [("mf", True), ("ncf", False)])
def test_the_server_and_its_clients_equal_one_dense_adam(stage, model, by_examples):
    """Clients that are not drawn catch up later with the steps that momentum would have made."""
    settings = {"topology": "federated", "model": model, "model.mf.dropout": 0, "rounds": 12}
    federated = {"clients": 3, "weigh_by_examples": by_examples}
    training = {"weight_decay": 0.01, "step_decay": 0.9}
    seated = stage(settings | {"federated": federated, "training": training}, nodes=(0, 0))
    clients, server = [seated.peer(id) for id in range(12)], seated.peer(12)
    users = torch.stack([client.user_vector for client in clients]).requires_grad_()
    network, table = server.network.requires_grad_(), server.item_table.requires_grad_()
    adam = torch.optim.Adam([users, network, table])
    for round in range(12):
        drawn = seated.play()[0].links.senders.tolist()
        assert len(set(drawn)) == 3
        weights = np.array([len(clients[id].history) if by_examples else 1 for id in drawn])
        losses = [loss(clients[id], users[id], network, table) for id in drawn]
        own = sum(losses) + 0.01 / 2 * users[drawn].square().sum()
        (users.grad,) = torch.autograd.grad(own, users, retain_graph=True)
        decayed = [w for name, w in server.model.unpack(network).items() if "bias" not in name]
        shared = sum(share * each for share, each in zip(weights, losses, strict=True))
        shared = shared / weights.sum() + 0.01 / 2 * sum(
            w.square().sum() for w in [table, *decayed]
        )
        slopes = torch.autograd.grad(shared, (network, table), materialize_grads=True)
        network.grad, table.grad = slopes
        adam.param_groups[0]["lr"] = 0.002 * 0.9**round
        adam.step()
    seated.finish()
    assert_close(torch.stack([client.user_vector for client in clients]), users)
    assert_close((server.network, server.item_table), (network, table))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_trial_shows_the_real_step_and_changes_nothing(stage, random_gradient, optimizer):
    seated = stage({"training": {"table_optimizer": optimizer, "weight_decay": 0.01}})
    seated.play(2)
    peer, rows = seated.peer(), torch.tensor([9, 0, 9, 30])
    update, before = random_gradient(np.random.default_rng(0), peer.items, 16), peer.item_table
    tried = peer.try_update(update, rows)
    each = peer.try_each(inbox_of([-update, update], peer.items), rows)
    assert_close(each, torch.stack([peer.try_update(-update, rows), tried]))
    assert torch.equal(peer.item_table, before)
    seated.learner(0).parameters.step([(update, 1.0)], peer.round)
    assert_close(tried, peer.item_vectors(rows))


def test_half_precision_tables_stay_close_to_single(stage):
    tables = []
    for precision in "float32", "float16":
        seated = stage({"storage.precision": precision, "neighbors": "ring", "model": "mf"})
        seated.play(3)
        tables.append(seated.peer().item_table)
    assert_close(*tables, atol=5e-3, rtol=0)
    assert torch.equal(tables[1], tables[1].half().float())


def test_a_refused_neighbour_is_replaced_by_a_spare(stage):
    class Shunning(Defense):
        def accepts(self, peer, senders):
            return senders != 1

    links = stage({"neighbors": "ring"}, defenses=(Shunning(),)).play()[0].links
    mine = links.where(links.receivers == 0)
    assert mine.senders[mine.delivered].tolist() == [2, 3, 10, 11]
    assert mine.senders[mine.dropped].tolist() == [1]


def test_chained_filters_run_in_turn_and_their_verdicts_are_reported(stage):
    class DropFirst(Defense):
        def filter(self, peer, inbox):
            peer.suspect(inbox.senders[-1:], torch.tensor([7.0]))
            return inbox.keep(torch.arange(len(inbox)) > 0)

    (receipts,) = stage(defenses=(DropFirst(), DropFirst())).play()
    mine = receipts.links.where(receipts.links.receivers == 5)
    assert mine.dropped.tolist() == [True, True, False, False]
    peers, senders, values = receipts.records["DropFirst", "suspicion"]
    assert (senders[peers == 5].tolist(), set(values)) == ([mine.senders[-1]] * 2, {7})


def test_a_sender_of_weight_zero_is_as_good_as_dropped_for_any_later_rule(stage):
    class Unweigh(Defense):
        def filter(self, peer, inbox):
            return inbox.weigh(torch.arange(len(inbox)) > 0)

    class Drop(Defense):
        def filter(self, peer, inbox):
            return inbox.keep(torch.arange(len(inbox)) > 0)

    class First(Defense):
        def aggregate(self, peer, inbox):
            return inbox[0]

    assert len({stage(defenses=(kind(), First())).finish() for kind in (Unweigh, Drop)}) == 1


def test_a_sender_trains_on_its_true_gradient_whatever_it_sends(stage):
    class Mute(Defense):
        def send(self, peer, gradient):
            gradient.values.zero_()
            return gradient

    assert stage({"network.loss": 1}, defenses=(Mute(),)).finish() == (
        stage({"network.loss": 1}).finish()
    )


def test_adversaries_are_ordinary_peers_until_the_attack_starts(stage):
    clean, attacked = stage(), stage({"attack": {"name": "pamn", "start": 3}})
    same = []
    for round in 1, 2, 3:
        clean.play(), attacked.play()
        same.append(clean.topology.digest(round) == attacked.topology.digest(round))
    assert same == [True, True, False]


@pytest.mark.parametrize(
    ("row", "width", "value"), [(48, 16, 0.0), (-1, 16, 0.0), (0, 3, 0.0), (0, 16, torch.nan)]
)
def test_a_bad_aggregate_names_its_defense(stage, row, width, value):
    class Careless(Defense):
        def aggregate(self, peer, inbox):
            return Gradient(torch.tensor([row]), torch.full((1, width), value))

    with pytest.raises(RunError, match=r"Careless failed at peer .* in round 1.*The update"):
        stage(defenses=(Careless(),)).play()


@pytest.mark.parametrize("model", ["ncf", "mf"])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda pairs: {"negatives": torch.full_like(pairs.negatives, len(pairs.rows))},
        lambda pairs: {"positives": -torch.ones_like(pairs.positives)},
        lambda pairs: {"negatives": pairs.negatives[:-1]},
    ],
    ids=["past the end", "negative", "too few"],
)
def test_pairs_that_do_not_fit_their_rows_never_reach_a_kernel(stage, model, mistake):
    class Careless(Attack):
        def craft(self, peer):
            return peer.gradients(peer.pairs()._replace(**mistake(peer.pairs())))[0]

    with pytest.raises(RunError, match=r"Careless failed .*Pairs"):
        stage({"model": model}, attack=Careless()).play()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"attack": "pamn", "defense": {"name": "clip+fl-wbc", "adoption": 0.5}},
        {"storage.precision": "float16", "network": {"loss": 0.6, "delay": 1, "offline": 0.2}},
        {"network.precision": "float32", "model.loss_type": "cross-entropy", "data.items": 900},
        {"training": {"fresh_negatives": False, "warmup": 3}, "neighbors.count": 11},
    ],
    ids=str,
)
def test_peers_in_a_block_get_the_same_bits_as_one_by_one(stage, monkeypatch, settings):
    quick = stage(settings, nodes=(0, 0))
    assert quick.party(0)._block.learners
    monkeypatch.setattr("p2prec.protocol.block.Block.of", lambda *_: None)
    assert stage(settings).finish() == quick.finish()


def test_a_block_fills_one_bundle_after_another(stage, monkeypatch):
    expected = stage().finish()
    monkeypatch.setattr("p2prec.messages.bundle._BUNDLE_BYTES", 4000)
    seated = stage()
    assert seated.finish() == expected
    assert len(next(sent for _, method, _, sent in seated.cluster.log if method == "send")[0]) > 2


@pytest.mark.parametrize("attack", ["none", "pamn", "hub"])
def test_under_own_rows_a_message_holds_the_senders_items_and_it_trains_on_all(stage, attack):
    rows = {}

    class Noting(Defense):
        def filter(self, peer, inbox):
            if peer.id in benign:
                rows.update(
                    zip(inbox.senders.tolist(), (m.rows.tolist() for m in inbox), strict=True)
                )
            return inbox

    settings = {"network.rows": "own", "attack": {"name": attack, "pamn.history": 5}}
    seated = stage(settings, defenses=(Noting(),))
    benign = seated.plan.population.benign
    seated.play()
    hostile = seated.plan.population.adversaries if attack != "none" else ()
    for id, sent in rows.items():
        own = sorted(seated.peer(id).history.tolist())
        if id not in hostile:
            assert sent == own
        else:
            assert len({*sent} - {*seated.plan.targets}) <= (5 if attack == "pamn" else len(own))
    alone = {"network.loss": 1}
    assert stage(alone | {"network.rows": "own"}).finish() == stage(alone).finish()


@pytest.mark.parametrize("attack", ["pamn", "hub"])
def test_a_disguise_goes_through_the_senders_hooks(stage, attack):
    lengths = set()

    class Padding(Defense):
        def send(self, peer, gradient):
            return Gradient.of_table(gradient.dense(peer.items), gradient.network)

        def filter(self, peer, inbox):
            # At an adversary, this is a rehearsal.
            lengths.update(inbox.lengths().tolist() if peer.id in benign else ())
            return inbox

    seated = stage({"attack": attack, "data.items": 400}, defenses=(Padding(),))
    benign = seated.plan.population.benign
    seated.play(2)
    assert lengths == {400}
