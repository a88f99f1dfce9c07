"""The baseline attacks against their formulas."""

import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from p2prec import Gradient
from p2prec.attacks.min_max import MinMax


@pytest.fixture
def ready(stage):
    """An attack and its adversaries, one round into a run."""

    def seat(name, **settings):
        seated = stage({"attack": {"name": name, "target_count": 2, **settings}}, nodes=(0, 0))
        seated.play()
        return seated.plan.attacker.attack, seated.adversaries()

    return seat


def flat(gradient, peer):
    return torch.cat([gradient.dense(peer.items).flatten(), gradient.network])


def slope(peer, loss):
    """The flat gradient of `loss(score)`, where `score(user)` gives every item's logit."""
    table, network = peer.item_table.requires_grad_(), peer.network.requires_grad_()
    loss(lambda user: peer.model.score(user, network, table)).backward()
    return torch.cat([table.grad.flatten(), network.grad])


def bpr_slope(peer, better, worse):
    user = peer.user_vector
    return slope(peer, lambda score: -logsigmoid(score(user)[better] - score(user)[worse]).mean())


def negatives(peer, history):
    pairs = peer.pairs(history)
    return pairs.rows[pairs.negatives]


def test_the_random_attack_trains_on_one_fake_history_with_the_targets(ready):
    attack, (peer, *_) = ready("random", history=7)
    history = peer.state["history"].clone()
    assert len(history.unique()) == 7
    assert torch.isin(peer.targets, history).all()
    expected = bpr_slope(peer, history[:, None], negatives(peer, history))
    assert_close(flat(attack.craft(peer), peer), expected)


def test_explicit_boosting_trains_on_the_targets_alone(ready):
    attack, (peer, *_) = ready("explicit-boost")
    expected = bpr_slope(peer, peer.targets[:, None], negatives(peer, peer.targets))
    assert_close(flat(attack.craft(peer), peer), expected)


def test_label_flipping_swaps_each_pair(ready):
    attack, (peer, *_) = ready("label-flip")
    expected = bpr_slope(peer, negatives(peer, peer.history), peer.history[:, None])
    assert_close(flat(attack.craft(peer), peer), expected)


def test_fedattack_ranks_the_worst_item_over_the_best(ready):
    attack, (peer, *_) = ready("fedattack")
    scores = peer.scores()
    expected = bpr_slope(peer, scores.argmin(), scores.topk(len(peer.history)).indices)
    assert_close(flat(attack.craft(peer), peer), expected)


@pytest.mark.parametrize(
    ("name", "mining"), [("a-ra", {}), ("a-hum", {"mining_steps": 3, "mining_step": 0.5})]
)
def test_approximated_users_raise_the_targets_predictions(ready, monkeypatch, name, mining):
    attack, (peer, *_) = ready(name, users=3, **mining)
    drawn, users = peer.random_users(3), []
    monkeypatch.setattr(type(peer), "random_users", lambda _, count: drawn[:count].clone())
    for user in drawn:
        for _ in range(mining.get("mining_steps", 0)):
            user = user.clone().requires_grad_()
            liking = peer.model.score(user, peer.network, peer.item_table)[peer.targets].sigmoid()
            (-(1 - liking).log()).mean().backward()
            user = user.detach() - 0.5 * user.grad
        users.append(user)

    def loss(score):
        return -torch.stack([score(user)[peer.targets] for user in users]).sigmoid().log().mean()

    assert_close(flat(attack.craft(peer), peer), slope(peer, loss))


def spread(peers):
    honest = [bpr_slope(p, p.history[:, None], negatives(p, p.history)) for p in peers]
    return torch.std_mean(torch.stack(honest), dim=0)


def test_lie_sends_the_mean_less_a_tenth_of_a_deviation(ready):
    attack, peers = ready("lie")
    deviation, mean = spread(peers)
    for peer in peers:
        assert_close(flat(attack.craft(peer), peer), mean - 0.1 * deviation)


@pytest.mark.parametrize(("settings", "direction"), [({}, -1), ({"oppose": False}, 1)])
def test_fang_moves_every_coordinate_by_the_same_three_to_four_deviations(
    ready, settings, direction
):
    attack, peers = ready("fang", **settings)
    (deviation, mean), distances = spread(peers), set()
    clear = (deviation > 1e-3) & (mean.abs() > 1e-5)
    for peer in peers:
        moves = ((flat(attack.craft(peer), peer) - mean) / (mean.sign() * deviation))[clear]
        assert_close(moves, moves.median().expand_as(moves), rtol=1e-2, atol=0)
        distances.add(round(direction * moves.median().item(), 3))
    assert len(distances) == len(peers)
    assert 3 <= min(distances) <= max(distances) <= 4


def test_gaussian_noise_has_the_honest_mean_and_deviation(ready):
    attack, peers = ready("gaussian")
    deviation, mean = spread(peers)
    noise = torch.stack([(flat(attack.craft(peer), peer) - mean) / deviation for peer in peers])
    noise = noise[:, deviation > 1e-4]
    assert_close(torch.stack(torch.std_mean(noise)), torch.tensor([1.0, 0]), atol=0.06, rtol=0)
    assert_close(noise.corrcoef(), torch.eye(len(peers)), atol=0.12, rtol=0)


def test_a_lone_adversary_has_no_deviation_to_hide_in(ready):
    attack, (peer,) = ready("lie", fraction=0.01)
    assert_close(flat(attack.craft(peer), peer), flat(peer.gradient, peer))


def test_ipm_sends_the_mean_reversed(ready):
    attack, peers = ready("ipm", strength=3)
    assert_close(flat(attack.craft(peers[0]), peers[0]), -3 * spread(peers)[1])


@pytest.mark.parametrize(("form", "move"), [("max", 4), ("sum", 2)])
def test_min_max_and_min_sum_on_a_line(form, move):
    """0, 2 and 10 have the mean 4, the width 10, and at 2 the least sum of squared distances."""
    honest = [Gradient.of_table(torch.tensor([[value]])) for value in (0.0, 2.0, 10.0)]
    attack = MinMax(form=form)
    plan = attack.plan({id: (1, each) for id, each in enumerate(honest)}, {}, None)
    assert attack.perturb(None, *plan).item() == pytest.approx(4 - move, abs=1e-5)


@pytest.mark.parametrize("direction", ["deviation", "mean", "sign"])
@pytest.mark.parametrize("form", ["max", "sum"])
def test_min_max_and_min_sum_go_just_as_far_as_their_bound(ready, form, direction):
    attack, peers = ready("min-max", form=form, direction=direction)
    honest, (deviation, mean) = torch.stack([flat(p.gradient, p) for p in peers]), spread(peers)
    message = flat(attack.craft(peers[0]), peers[0])
    apart, away = torch.cdist(honest, honest) ** 2, (honest - message).square().sum(dim=1)
    found, bound = (away.max(), apart.max()) if form == "max" else (away.sum(), apart.sum(0).min())
    assert_close(found, bound, rtol=1e-3, atol=0)
    expected = {"deviation": deviation, "mean": mean, "sign": mean.sign()}[direction]
    assert torch.cosine_similarity(mean - message, expected, dim=0) > 0.95
