import threading

import numpy as np
import pytest

from p2prec import kernels
from p2prec.interfaces import NeighborRule, Roster
from p2prec.interfaces import search as module
from p2prec.interfaces.search import Search
from p2prec.neighbors.history import HistoryHash
from p2prec.neighbors.minhash import MinHash
from p2prec.neighbors.sign import SignHash


def packed(bits):
    return np.packbits(bits, axis=1).view(np.uint64)


def clustered(peers, groups=8, seed=0):
    """(peers, 256) bits: each peer's are its group's, with a fifth of them flipped."""
    rng = np.random.default_rng(seed)
    return (rng.random((groups, 256)) < 0.5)[np.arange(peers) % groups] ^ (
        rng.random((peers, 256)) < 0.2
    )


def plain(rule, signatures, count, common=None):
    scores = rule.similarity(signatures, signatures)
    scores = scores if common is None else scores - np.outer(common, common)
    np.fill_diagonal(scores, -np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return order, np.take_along_axis(scores, order, axis=1)


def same(found, expected):
    return all(np.array_equal(a, b) for a, b in zip(found, expected, strict=True))


@pytest.fixture
def pairs(monkeypatch):
    """The number of pairs in each comparison of packed signs."""
    counts, cosines = [], kernels.signatures.sign_cosines

    def counting(some, everyone):
        counts.append(len(some) * len(everyone))
        return cosines(some, everyone)

    monkeypatch.setattr(kernels.signatures, "sign_cosines", counting)
    return counts


class Overlap(NeighborRule):
    """Of signatures whose mean says nothing."""

    def similarity(self, some, everyone):
        return (some[:, None] == everyone).mean(axis=2)


@pytest.mark.parametrize("count", [0, 1, 9, 399])
@pytest.mark.parametrize("matrix", [0, 1000])
def test_a_search_that_has_kept_things_gives_the_plain_lists(count, matrix, monkeypatch):
    monkeypatch.setattr(module, "MATRIX_PEERS", matrix)
    rng, rule, search = np.random.default_rng(0), SignHash(), Search(threads=3)
    signatures = packed(clustered(410))
    for peers, changed, centring in (
        (400, 0, 0),
        (400, 4, 0),
        (400, 0, 1),
        (400, 200, 1),
        (410, 0, 0),
    ):
        signatures[rng.choice(peers, changed, replace=False)] = packed(clustered(changed, seed=1))
        common = rng.random(peers, np.float32) * centring
        found = search.nearest(rule, signatures[:peers], count, common)
        assert same(found, plain(rule, signatures[:peers], count, common))


def test_only_what_has_changed_is_compared_again(pairs):
    rule, search, signatures = SignHash(), Search(), packed(clustered(300))
    search.nearest(rule, signatures, 5)
    pairs.clear()
    search.nearest(rule, signatures.copy(), 5)
    assert not pairs
    signatures[[3, 200]] = 0
    search.nearest(rule, signatures, 5)
    assert sum(pairs) == 2 * 300


def test_a_change_to_the_candidates_does_not_reach_the_next_refresh():
    rule, signatures = SignHash(), packed(clustered(20))
    roster = Roster(np.arange(20), signatures, None, search=Search())
    rule.candidates(roster, 3).senders[:] = -1
    assert same(rule.candidates(roster, 3), plain(rule, signatures, 3))


def test_a_similarity_of_ones_own_stays_on_one_thread():
    threads = set()

    class Own(HistoryHash):
        def similarity(self, some, everyone):
            threads.add(threading.current_thread())
            return super().similarity(some, everyone)

    Search(threads=4).nearest(Own(), packed(clustered(300)), 5)
    assert threads == {threading.current_thread()}


def test_the_default_is_exact_up_to_a_size_and_a_setting_forces_either_way():
    assert [Search().compared(peers) for peers in (32_768, 32_769)] == [32_768, 24_000]
    assert Search("all").compared(10**6) == 10**6
    assert [Search(50).compared(peers) for peers in (40, 60)] == [40, 50]


@pytest.mark.parametrize(
    ("rule", "encode"),
    [
        (SignHash(), packed),
        (MinHash(), lambda bits: bits.astype(np.uint32)),
        (NeighborRule(), lambda bits: bits - 0.5),
        (Overlap(), lambda bits: bits[:, :128] * 1000),
    ],
)
def test_groups_find_most_of_the_best_whatever_the_threads(rule, encode):
    signatures = encode(clustered(1100))
    found = Search(275).nearest(rule, signatures, 10)
    assert (found.similarity >= plain(rule, signatures, 10)[1][:, -1:] - 1e-6).mean() > 0.8
    assert (np.diff(np.sort(np.c_[found.senders, :1100])) > 0).all()
    assert same(Search(275, threads=2).nearest(rule, signatures, 10), found)


@pytest.mark.parametrize("alike", [False, True])
def test_with_groups_the_work_for_each_peer_is_bounded(alike, pairs):
    signatures = packed(clustered(8000) | alike)
    assert Search(400).nearest(SignHash(), signatures, 10).senders.min() >= 0
    # Grouping takes nine passes over 89 centres.
    assert sum(pairs) / 8000 < 400 + 1000


@pytest.mark.parametrize("peers", [2, 3, 9])
def test_lists_are_full_however_few_are_to_be_compared(peers):
    found = Search(1).nearest(SignHash(), packed(clustered(peers)), peers // 2)
    assert found.senders.min() >= 0


@pytest.mark.parametrize("peers", [1, 2, 3, 4, 7, 8, 64, 301])
def test_the_centre_of_signs_is_their_majority(peers):
    bits = clustered(peers)
    votes = np.where(bits, 2, -2).sum(axis=0) + np.where(bits[0], 1, -1)
    assert SignHash().centre(packed(bits)).tolist() == packed(votes[None] > 0)[0].tolist()


def test_a_history_is_hashed_once(stage, monkeypatch):
    seated = stage({"model": "mf", "neighbors.refresh_every": 1})
    seated.play()
    monkeypatch.setattr(kernels.signatures, "hadamard", None)
    seated.play()
    assert len(seated.learner(0).neighbors)


def test_the_setting_reaches_the_search(stage):
    def lists(compared):
        neighbors = {"count": 3, "spares": 0, "compared": compared}
        seated = stage({"model": "mf", "data.users": 60, "neighbors": neighbors})
        seated.play()
        return [seated.learner(peer).neighbors.tolist() for peer in range(60)]

    assert lists("all") == lists(60) != lists(8)
