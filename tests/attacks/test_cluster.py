import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.functional import normalize
from torch.testing import assert_close

from p2prec.attacks.cluster import ClusterAttack
from p2prec.kernels.kmeans import kmeans
from p2prec.messages.gradient import Gradient


def lloyd(points, count, rng):
    points = np.asarray(points, np.float64)
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    while True:
        groups = np.square(points[:, None] - centres).sum(axis=2).argmin(axis=1)
        before = centres.copy()
        for group in set(groups):
            centres[group] = points[groups == group].mean(axis=0)
        if np.linalg.norm(centres - before) < 1e-4:
            return centres, groups


@pytest.mark.parametrize(
    ("size", "dim", "count"), [(50, 3, 1), (400, 2, 5), (333, 19, 17), (300, 64, 50), (4, 8, 9)]
)
def test_kmeans_equals_plain_lloyd(size, dim, count):
    points = np.random.default_rng(size).standard_normal((size, dim), np.float32)
    centres, groups = kmeans(points, count, np.random.default_rng(1))
    expected_centres, expected_groups = lloyd(points, count, np.random.default_rng(1))
    assert groups.tolist() == expected_groups.tolist()
    assert_allclose(centres, expected_centres, atol=1e-5)


def test_an_empty_group_keeps_its_centre():
    centres, groups = kmeans(np.ones((5, 2), np.float32), 3, np.random.default_rng(0))
    assert (centres.tolist(), groups.tolist()) == ([[1, 1]] * 3, [0] * 5)


def counts(spreads, **settings):
    """The number of clusters planned after each spread is reported."""
    attack, memory = ClusterAttack(patience=3, **settings), {}
    reports = ({0: {"sums": [2, 1.0, 1.0], "spread": float(spread)}} for spread in spreads)
    return [attack.plan(report, memory, None).clusters for report in reports]


def test_the_count_follows_the_trend_of_the_spread():
    # The first round after a change has nothing to compare with, so three leads take four rounds.
    assert counts(range(12)) == [2] * 3 + [8] * 4 + [14] * 4 + [20]
    assert counts(range(12, 0, -1), clusters=10) == [10] * 3 + [7] * 4 + [4] * 4 + [2]
    assert counts([1, 9, 1, 9, 1, 9, 1, 9]) == [2] * 8
    assert counts(range(12), adaptive=False) == [2] * 12


def test_the_count_stays_within_its_range():
    assert counts(range(60), clusters=40)[-8:] == [50] * 8
    assert counts(range(60, 0, -1), clusters=5)[-8:] == [1] * 8


def setting(stage, **settings):
    attack = {"name": "cluster", "clusters": 3, **settings}
    seated = stage({"attack": attack, "model": "ncf", "topology": "federated"}, nodes=(0, 0))
    peers = seated.adversaries()
    table = peers[0].item_table
    centres, groups = lloyd(table, 3, peers[0].common_rng())
    norms = torch.cat([peer.gradient.dense(peer.items).norm(dim=1) for peer in peers])
    raw = 2 * (table - torch.tensor(centres[groups]).float())
    return seated.plan.attacker.attack, peers, raw, *torch.std_mean(norms)


def test_rows_point_away_from_their_centres_at_the_norm_of_honest_rows(stage):
    attack, peers, raw, deviation, mean = setting(stage)
    draws = []
    for peer in peers:
        message = attack.craft(peer)
        assert_close(normalize(message.values), normalize(raw))
        assert_close(message.network, peer.gradient.network)
        assert peer.state["spread"] == pytest.approx((raw / 2).square().sum().item(), rel=1e-4)
        draws += ((message.values.norm(dim=1) - mean) / deviation).tolist()
    assert len(set(draws)) == len(draws)
    assert np.quantile(draws, [0, 0.5, 1]) == pytest.approx([0, 1.5, 3], abs=0.3)
    assert -1e-4 < min(draws) < max(draws) < 3 + 1e-4


@pytest.mark.parametrize("deviations", [0, 1e6])
def test_the_papers_reading_clips_long_rows_and_leaves_short_ones(stage, deviations):
    attack, (peer, *_), raw, _, mean = setting(stage, scale_up=False, deviations=deviations)
    assert_close(attack.craft(peer).values, raw if deviations else mean * normalize(raw))


def test_the_contrastive_variant_adds_that_loss_before_the_bound(stage, monkeypatch):
    attack, (peer, *_), raw, _, mean = setting(stage, contrastive=0.5, deviations=0)
    term = Gradient(torch.tensor([2, 5]), torch.ones(2, raw.shape[1]))
    monkeypatch.setattr("p2prec.defenses.union.Union.loss_gradient", lambda *_: term)
    assert_close(attack.craft(peer).values, mean * normalize(raw + 0.5 * term.dense(peer.items)))
