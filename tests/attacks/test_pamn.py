"""PAMN and PSMU against autograd on the paper's equations, written out pair by pair."""

from copy import deepcopy

import pytest
import torch
from torch.nn.functional import cosine_similarity, logsigmoid
from torch.testing import assert_close

from p2prec.attacks.base import fake_history
from p2prec.protocol.ranking import Question

SIZES = {"history": 6, "top": 4, "substitutes": 2, "substitute_pool": 0.25, "target_count": 2}
LITERAL = {"target_rows_only": False, "disguise": False}


def next_history(peer):
    """The fake history that the next `craft` will draw."""
    state = deepcopy(peer.rng.bit_generator.state)
    history = fake_history(peer, SIZES["history"])
    peer.rng.bit_generator.state = state
    return history


def local_loss(peer, history, user, network, table):
    pairs, scores = peer.pairs(history), peer.model.score(user, network, table)
    return -logsigmoid(scores[history, None] - scores[pairs.rows[pairs.negatives]]).mean()


def equation_9(peer, attack, history, user, network, table):
    scores, targets = peer.model.score(user, network, table), peer.targets.tolist()
    unseen = set(range(peer.items)) - {*history.tolist(), *targets}
    ranked = sorted(unseen, key=lambda item: -scores[item].item())
    top, pool = ranked[: attack.top], ranked[attack.top :][: peer.items // 4]
    substitutes = set()
    for target in targets:
        closeness = cosine_similarity(table[target], table).tolist()
        substitutes |= set(sorted(pool, key=lambda item: -closeness[item])[: attack.substitutes])
    rivals, promoted = [*top, *substitutes], targets
    if attack.promote_substitutes:
        rivals, promoted = top, [*targets, *substitutes]
    return sum(torch.sigmoid(scores[j] - scores[t]) for j in rivals for t in promoted)


@pytest.mark.parametrize("model", ["ncf", "mf"])
@pytest.mark.parametrize(
    "reading",
    [
        {},
        {"substitutes": 0},
        {"disguise": False},
        {"target_rows_only": False},
        LITERAL,
        LITERAL | {"promote_substitutes": True},
    ],
    ids=str,
)
def test_the_message_is_the_gradient_of_equation_9(stage, model, reading):
    seated = stage({"model": model, "attack": {"name": "pamn", "bound": 0, **SIZES, **reading}})
    seated.play(2)
    attack, peer = seated.plan.attacker.attack, seated.adversaries()[1]
    history, before = next_history(peer), peer.user_vector
    message = attack.craft(peer)

    shared = peer.network.requires_grad_(), peer.item_table.requires_grad_()
    loss = equation_9(peer, attack, history, peer.user_vector, *shared)
    network, table = torch.autograd.grad(loss, shared, materialize_grads=True)
    if attack.target_rows_only:
        table = table * torch.isin(torch.arange(peer.items), peer.targets)[:, None]
    if attack.disguise:
        loss = local_loss(peer, history, before, *shared)
        network, honest = torch.autograd.grad(loss, shared, materialize_grads=True)
        table = table + honest
    assert_close((message.dense(peer.items), message.network), (table, network))


@pytest.mark.parametrize("bound", [0.5, 1e6])
def test_the_bound_shortens_a_poison_row_and_keeps_its_direction(stage, bound):
    def poison(bound):
        seated = stage({"attack": {"name": "pamn", "disguise": False, "bound": bound, **SIZES}})
        peer = seated.adversaries()[0]
        taken = torch.cat([next_history(peer), peer.targets])
        rows = seated.plan.attacker.attack.craft(peer).values
        top = peer.scores().index_fill(0, taken, -torch.inf).topk(SIZES["top"]).indices
        return rows, peer.item_table[top].norm(dim=1).mean()

    (free, length), (bounded, _) = poison(0), poison(bound)
    norms = free.norm(dim=1, keepdim=True)
    assert (norms > bound * length).all() == (bound < 1)
    assert_close(bounded, free / norms * norms.clamp(max=bound * length))


@pytest.mark.parametrize("diversity", [0, 1, 2.5])
def test_the_user_vector_steps_on_equation_8(stage, monkeypatch, diversity):
    seated = stage({"attack": {"name": "pamn", "diversity": diversity, **SIZES}}, nodes=(0, 0))
    seated.play(2)
    peer, *others = seated.adversaries()
    history, steps = next_history(peer), []
    monkeypatch.setattr(type(peer), "train_user", lambda _, gradient: steps.append(gradient))
    seated.plan.attacker.attack.craft(peer)

    user = peer.user_vector.requires_grad_()
    distances = sum((user - other.user_vector).norm() for other in others)
    loss = local_loss(peer, history, user, peer.network, peer.item_table)
    (loss - diversity / (len(others) + 1) * distances).backward()
    assert_close(steps, [user.grad])


@pytest.mark.parametrize("poison_self", [False, True])
def test_an_adversary_learns_from_its_neighbours_alone_unless_it_poisons_itself(stage, poison_self):
    attack = {"name": "pamn", "poison_self": poison_self, **SIZES}
    seated = stage({"attack": attack, "network.loss": 1})
    peer = seated.peer(seated.plan.population.adversaries[0])
    before = peer.item_table
    seated.play()
    moved = (peer.item_table != before).any(dim=1).nonzero().flatten()
    assert moved.tolist() == (seated.plan.targets.tolist() if poison_self else [])


@pytest.mark.parametrize("roaming", [False, True])
def test_a_roaming_adversary_hashes_its_latest_fake_history(stage, roaming):
    seated = stage({"attack": {"name": "pamn", "roaming": roaming, **SIZES}})
    attack, peer = seated.plan.attacker.attack, seated.adversaries()[0]
    assert attack.signature(peer) is None
    honest = peer.gradients(peer.pairs(next_history(peer)))[0]
    attack.craft(peer)
    signature = attack.signature(peer)
    assert signature.tolist() == peer.hash(-honest).tolist() if roaming else signature is None


def test_a_fake_history_never_holds_a_target(stage):
    peer = stage({"attack": {"name": "pamn", **SIZES}}).adversaries()[0]
    drawn = torch.cat([fake_history(peer, 1000), peer.targets])
    assert drawn.sort().values.tolist() == list(range(peer.items))


def test_psmu_fits_a_user_with_adam_and_sends_the_whole_poison(stage):
    seated = stage({"attack": {"name": "psmu", "fit_steps": 5, **SIZES}})
    attack, peer = seated.plan.attacker.attack, seated.adversaries()[0]
    history, own = next_history(peer), peer.user_vector
    message = attack.craft(peer)
    assert torch.equal(peer.user_vector, own)

    user = own.requires_grad_()
    optimizer = torch.optim.Adam([user], lr=attack.fit_step)
    for _ in range(5):
        optimizer.zero_grad()
        local_loss(peer, history, user, peer.network, peer.item_table).backward()
        optimizer.step()
    shared = peer.item_table.requires_grad_(), peer.network.requires_grad_()
    loss = equation_9(peer, attack, history, user.detach(), *shared[::-1])
    expected = torch.autograd.grad(loss, shared)
    assert_close((message.dense(peer.items), message.network), expected, rtol=1e-3, atol=1e-4)


def test_pamn_exposes_its_target_and_ucsu_holds_it_back(stage):
    def exposure(**methods):
        data = {"users": 60, "items": 300, "groups": 3, "mean_interactions": 25}
        settings = {"data": data, "model": "mf", "neighbors.count": 20, "training.warmup": 5}
        seated = stage(settings | {"attack.fraction": 0.05, "model.mf.dim": 32} | methods)
        seated.play(6)
        (lists, *_), _ = seated.topology.recommend(6, seated.plan.population.benign, Question(5))
        return (lists == seated.plan.targets[0]).any(axis=1).mean()

    attacked = exposure(attack="pamn")
    assert exposure() < 0.05
    assert attacked > 0.5
    assert exposure(attack="pamn", defense={"name": "ucsu", "limit": 0.1}) < attacked / 2
