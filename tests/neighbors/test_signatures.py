import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.interfaces import NeighborRule, Profile, Roster
from p2prec.neighbors.minhash import MinHash
from p2prec.neighbors.sign import ItemSignHash, SignHash
from p2prec.precision import Precision
from p2prec.store import DenseStore


def sign(rule, change, start=None, precision=np.float32, key=5):
    start = np.zeros_like(change, np.float32) if start is None else start
    table = DenseStore(Precision[np.dtype(precision).name].encode(start + change))
    return rule.signature(Profile(table, torch.tensor(start), lambda items: items[:, 0], key))


def unit(vectors):
    flat = vectors.reshape(len(vectors), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True)


def roster(signatures):
    return Roster(np.arange(len(signatures)), signatures, np.random.default_rng(0))


@pytest.mark.parametrize("precision", [np.float32, np.float16])
@pytest.mark.parametrize("dim", [5, 32, 37])
def test_sign_hashes_estimate_the_angle_between_what_two_peers_learnt(dim, precision):
    rng = np.random.default_rng(dim)
    a, b, start = rng.standard_normal((3, 300, dim), np.float32)
    # A few rows hold most of a real change.
    sizes = rng.pareto(3, (300, 1))
    changes = np.stack([sizes * (np.cos(t) * a + np.sin(t) * b) for t in np.linspace(0, np.pi, 7)])
    rule = SignHash()
    signatures = np.stack([sign(rule, change, start, precision) for change in changes])
    angles = np.arccos(np.clip(unit(changes) @ unit(changes).T, -1, 1))
    assert signatures.nbytes == 7 * 4096 // 8
    assert_allclose(rule.similarity(signatures, signatures), 1 - 2 * angles / np.pi, atol=0.07)


def test_a_sign_hash_ignores_scale_and_follows_the_key():
    change, rule = np.random.default_rng(0).standard_normal((40, 100)), SignHash(bits=64)
    assert sign(rule, change) == sign(rule, 4 * change) != sign(rule, change, key=6)


def test_the_item_hash_gives_each_row_bits_of_its_own():
    table, rule = np.random.default_rng(0).standard_normal((32, 6)), ItemSignHash()
    flipped = table * np.where(np.arange(32) < 8, -1, 3)[:, None]
    signatures = np.stack([sign(rule, table), sign(rule, flipped)])
    assert rule.similarity(signatures[:1], signatures).tolist() == [[1, (24 - 8) / 32]]


@pytest.mark.parametrize("packed", [True, False])
def test_candidates_are_the_top_of_the_plain_cosine(packed):
    # More peers than are compared at a time.
    bits = np.random.default_rng(0).random((300, 256)) < 0.5
    vectors = np.where(bits, 1.0, -1.0)
    if packed:
        found = SignHash().candidates(roster(np.packbits(bits, axis=1).view(np.uint64)), 7)
    else:
        found = NeighborRule().candidates(roster(vectors * 2.0 ** (np.arange(300) % 3)[:, None]), 7)
    cosines = unit(vectors) @ unit(vectors).T
    np.fill_diagonal(cosines, -np.inf)
    expected = np.argsort(-cosines, axis=1, kind="stable")[:, :7]
    assert found.senders.tolist() == expected.tolist()
    assert_allclose(found.similarity, np.take_along_axis(cosines, expected, axis=1), atol=1e-6)


def test_minhash_estimates_the_overlap_of_the_items_whose_scores_rose_most():
    def liking(first, last):
        rise = np.full((200, 1), 0.4)
        rise[first:last] = np.linspace(0.6, 1, last - first)[:, None]
        return sign(MinHash(), rise, np.arange(200, dtype=np.float32)[:, None])

    signatures = np.stack([liking(0, 60), liking(0, 60), liking(20, 80), liking(100, 160)])
    similarity = MinHash().similarity(signatures[:1], signatures)[0]
    assert similarity.tolist() == [1, 1, pytest.approx(40 / 80, abs=0.07), 0]


@pytest.mark.parametrize("rule", ["history", "sign", "minhash"])
def test_peers_are_given_neighbours_who_share_their_items(stage, rule):
    data = {"users": 40, "items": 160, "groups": 4, "mean_interactions": 20}
    seated = stage({"data": data, "model": "mf", "neighbors": {"name": rule, "sign.bits": 4096}})
    seated.play()
    owned = np.zeros((40, 160))
    owned[seated.plan.data.train.owners, seated.plan.data.train.items] = 1
    overlap = unit(owned) @ unit(owned).T
    listed = np.mean([overlap[peer, seated.learner(peer).neighbors] for peer in range(40)])
    assert listed > 1.7 * overlap[~np.eye(40, dtype=bool)].mean()
