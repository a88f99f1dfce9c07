import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.defenses.union import Union, smaller_group, two_groups
from p2prec.kernels.uniformity import mean_distances
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of


@pytest.mark.parametrize(("count", "dim"), [(2, 1), (31, 7), (32, 16), (33, 35), (500, 64)])
def test_uniformity_is_the_mean_of_pdist(count, dim):
    rng = np.random.default_rng(dim)
    sets, copies = rng.standard_normal((2, count, dim), np.float32), rng.integers(1, 4, count)
    expected = [torch.pdist(torch.tensor(each.repeat(copies, 0))).mean().item() for each in sets]
    assert mean_distances(torch.from_numpy(sets), copies) == pytest.approx(expected, rel=1e-5)


def squares(values):
    return np.square(values - values.mean()).sum()


def best_cut(values):
    """The least sum of squares in two groups, and the lowest value of the upper one."""
    cuts = np.unique(values)[1:]
    return min((squares(values[values < c]) + squares(values[values >= c]), c) for c in cuts)


def test_the_smaller_group_is_that_of_the_best_split():
    rng = np.random.default_rng(0)
    for _ in range(60):
        scores = rng.standard_t(2, 2 * rng.integers(1, 8) + 1)
        upper = scores >= best_cut(scores)[1]
        assert smaller_group(scores).tolist() == min(upper, ~upper, key=sum).tolist()


@pytest.mark.parametrize("scores", [[1], [2, 2, 2], [0, 9], [0, 0.1, 9, 9.1]])
def test_equal_scores_or_equal_groups_leave_nobody_out(scores):
    assert not smaller_group(np.array(scores, float)).any()


def test_the_gap_test_equals_its_definition():
    def logs(values):
        return np.log([squares(values), best_cut(values)[0]])

    verdicts = []
    for seed in range(24):
        scores = np.random.default_rng(seed).normal(size=10) + (np.arange(10) < 3) * seed / 3
        references = np.array([logs(row) for row in np.random.default_rng(0).random((12, 10))])
        gains = references.mean(axis=0) - logs((scores - scores.min()) / np.ptp(scores))
        verdicts.append(gains[0] < gains[1] - references[:, 1].std() * np.sqrt(1 + 1 / 12))
        assert two_groups(scores, np.random.default_rng(0), references=12) == verdicts[-1]
    assert set(verdicts) == {False, True}


def test_a_score_is_the_mean_distance_after_a_step_on_that_message_alone(stage, random_gradient):
    peer, rng = stage({"training.table_step": 0.5}).peer(), np.random.default_rng(0)
    sent = [random_gradient(rng, peer.items, peer.model.dim) for _ in range(3)]
    state = peer.rng.bit_generator.state
    rows = peer.rng.integers(peer.items, size=20)
    peer.rng.bit_generator.state = state
    tried = [(peer.item_table - 0.5 * message.dense(peer.items))[rows] for message in sent]
    expected = [torch.pdist(vectors).mean().item() for vectors in tried]
    scores = Union(sample=20).scores(peer, inbox_of(sent, peer.items))
    assert scores == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_messages_that_pull_the_items_together_are_dropped(stage, random_gradient, topology):
    seated = stage({"topology": topology, "training.weight_decay": 0})
    rng = np.random.default_rng(0)
    peer = seated.peer(0 if topology == "p2p" else seated.plan.data.users)
    sent = [1e-4 * random_gradient(rng, peer.items, peer.model.dim) for _ in range(20)]
    sent[3] = sent[8] = sent[9] = Gradient.of_table(0.1 * peer.item_table)
    kept = Union(attackers=0).filter(peer, inbox_of(sent, peer.items))
    assert set(range(20)) - set(kept.senders.tolist()) == {3, 8, 9}


@pytest.mark.parametrize("size", [1e3, 1e17, 1e19])
def test_one_huge_row_is_dropped_even_if_distances_overflow(stage, random_gradient, size):
    peer, rng = stage().peer(), np.random.default_rng(0)
    sent = [1e-4 * random_gradient(rng, peer.items, peer.model.dim) for _ in range(9)]
    sent[4] = Gradient(torch.tensor([2]), size * torch.eye(peer.model.dim)[:1])
    kept = Union().filter(peer, inbox_of(sent, peer.items))
    assert kept.senders.tolist() == [0, 1, 2, 3, 5, 6, 7, 8]


@pytest.mark.parametrize(("attackers", "kept"), [(4, 21), (5, 16)])
def test_a_group_within_the_guess_is_dropped_without_the_gap_test(
    stage, monkeypatch, attackers, kept
):
    scores = np.concatenate([np.linspace(0, 1, 16), np.linspace(1.5, 2.5, 5)])

    class Given(Union):
        def scores(self, peer, inbox):
            return scores

    peer = stage().peer()
    assert smaller_group(scores).sum() == 5
    received = inbox_of([Gradient.of_table(torch.ones(1, 1))] * 21, 1)
    monkeypatch.setattr("p2prec.defenses.union.two_groups", lambda *_: False)
    assert len(Given(attackers=attackers).filter(peer, received)) == kept


def test_a_benign_sender_adds_the_weighted_contrastive_gradient(stage):
    def step(**defense):
        network = {"loss": 1, "precision": "float32"}
        seated = stage({"training.warmup": 0, "network": network, "defense": defense})
        before = seated.peer().item_table
        seated.play()
        return seated.peer().item_table - before

    plain, once, thrice = step(), step(name="union"), step(name="union", weight=3)
    assert (once - plain).abs().max() > 1e-3
    assert_close(thrice - plain, 3 * (once - plain))
