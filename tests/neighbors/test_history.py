import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.errors import InputError
from p2prec.interfaces import NeighborRule, Profile, Roster
from p2prec.kernels.signatures import hadamard
from p2prec.messages.gradient import Gradient
from p2prec.neighbors.history import HistoryHash, turn
from p2prec.neighbors.minhash import MinHash


def signed(rule, *histories):
    profiles = (Profile(None, torch.zeros(900, 1), None, 5, torch.tensor(h)) for h in histories)
    return np.stack([rule.signature(profile) for profile in profiles])


def lists(rule, signatures, count, listed, refresh=0):
    roster = Roster(np.arange(len(signatures)), signatures, None, None, listed, refresh)
    return rule.candidates(roster, count)


def test_the_transform_is_a_product_with_the_hadamard_matrix():
    matrix, rng = np.ones((1, 1)), np.random.default_rng(0)
    while len(matrix) < 128:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    buckets, values = rng.integers(128, size=90), rng.standard_normal(90, np.float32)
    assert_allclose(hadamard(buckets, values, 128), matrix[:, buckets] @ values, atol=1e-4)


@pytest.mark.parametrize("size", [20, 200])
def test_signatures_estimate_the_angle_between_two_histories(size):
    rule, shifts = HistoryHash(), np.array([0, size // 4, size // 2, size])
    signatures = signed(rule, *(range(shift, shift + size) for shift in shifts))
    angles = np.arccos(1 - shifts / size)
    assert_allclose(rule.similarity(signatures[:1], signatures)[0], 1 - angles / np.pi * 2, 0, 0.03)


def test_turns_by_hand():
    # Steps 0, 1, 2, 3 gain 8 * (step / 4) ** 3; the next turn starts from 0.618.
    assert turn(4, 12, 0).tolist() == [0, 1, 3, 6]
    assert turn(4, 12, 1).tolist() == [0, 2, 4, 9]
    assert turn(4, 4, 1).tolist() == [0, 1, 2, 3]


def test_turns_are_distinct_ranks_in_the_pool_and_favour_the_best():
    turns = np.stack([turn(50, 300, refresh) for refresh in range(200)])
    assert (np.diff(turns) > 0).all()
    shares = np.bincount(turns.ravel()).reshape(6, 50).mean(axis=1)
    assert (np.diff(shares) < 0).all()
    assert len(np.unique(turns)) == 300


def test_candidates_are_the_turn_and_then_the_rest_by_centred_similarity():
    rng, rule = np.random.default_rng(0), HistoryHash()
    # The first peer has nothing in common with anyone.
    histories = [range(800, 830), *(np.unique(rng.zipf(1.2, 40) % 90) for _ in range(149))]
    signatures = signed(rule, *histories)
    plain = rule.similarity(signatures, signatures)
    plain -= 0.7 * np.outer(plain.mean(axis=0), plain.mean(axis=0)) / plain.mean()
    np.fill_diagonal(plain, -np.inf)
    found = lists(rule, signatures, 7, listed=4, refresh=1)
    # A tenth of 150 peers is a smaller pool than 6 times 4.
    assert turn(4, 15, 1).tolist() == [0, 2, 5, 11]
    ranked = -np.sort(-plain, axis=1)
    expected = np.vstack([ranked[0, :7], ranked[1:, [0, 2, 5, 11, 1, 3, 4]]])
    assert_allclose(np.take_along_axis(plain, found.senders, axis=1), expected, atol=1e-5)


def test_a_made_up_table_hashes_like_the_items_whose_scores_it_raises(stage):
    seated = stage({"model": "mf", "attack": "explicit-boost"})
    peer, liked = seated.adversaries()[0], torch.tensor([3, 9, 20, 41, 44])
    change = Gradient(torch.tensor([*liked, 7]), torch.outer(torch.ones(6), peer.user_vector))
    change.values[-1] *= -1
    forged, learner = peer.hash(change), seated.learner(peer.id)
    learner.history = liked
    assert forged.tolist() == learner.signature(seated.party(peer.id).start.table).tolist()


def test_the_length_must_be_a_power_of_two(tiny_plan):
    with pytest.raises(InputError, match="power of two"):
        tiny_plan({"neighbors.history.bits": 192})


def test_centres_by_hand():
    bits = np.array([[0b0111], [0b0011], [0b1001], [0b1100]], np.uint64)
    assert HistoryHash().centre(bits[:3]).tolist() == [0b0011]
    assert HistoryHash().centre(bits).tolist() == [0b0111], "ties follow the first"
    assert MinHash().centre(np.uint32([[1, 5], [1, 6], [2, 6]])).tolist() == [1, 6]
    assert NeighborRule().centre(np.float32([[1, 5], [2, 7]])).tolist() == [1.5, 6]
