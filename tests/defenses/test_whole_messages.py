"""Robust gossip, RFA, Bulyan, UBAR and FLTrust: by hand, and against their dense formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.defenses.bulyan import Bulyan
from p2prec.defenses.clipped_gossip import ClippedGossip
from p2prec.defenses.fltrust import FLTrust
from p2prec.defenses.geometric_median import GeometricMedian
from p2prec.defenses.ubar import UBAR
from p2prec.kernels import bulyan
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of


def point(x, y=0.0, network=0.0):
    """A gradient of two items with one value each. It leaves a zero row untouched."""
    values = torch.tensor([[x], [y]]).float()
    return Gradient.of_table(values, torch.tensor([network]).float()).select(values[:, 0] != 0)


def inbox(*points):
    return inbox_of([point(*each) for each in points], 2)


def receiver(*own, **more):
    return SimpleNamespace(gradient=point(*own or (0,)), suspect=lambda *_: None, **more)


def flat(gradient, items=2):
    return np.append(gradient.dense(items), gradient.network)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # The messages lie 3, 4, 12 and 26 from (1, 0).
        ({"attackers": 1}, [1 + (3 - 4) / 4, (4 + 4) / 4]),
        ({"radius": "clipped-gossip"}, [1 + (3 - 12) / 4, (4 + 13) / 4]),
        ({"attackers": 2}, [1, 0]),
        ({"radius": "clipped-gossip", "attackers": 4}, [1, 0]),
        ({"attackers": 0}, [1 + (3 - 12) / 4, (4 + 26) / 4]),
    ],
)
def test_clipped_gossip_by_hand(settings, expected):
    got = inbox((4, 0, 8), (1, 4), (-11, 0), (1, 26))
    update = ClippedGossip(**settings).aggregate(receiver(1, 0, 7), got)
    assert_allclose(flat(update), [*expected, 2], atol=1e-5)


def test_clipped_gossip_pulls_the_network_too_if_asked():
    got = inbox((1, 0, 2), (1, 0, 3), (4, 0, 5))
    update = ClippedGossip(network=True).aggregate(receiver(1, 0, 1), got)
    assert_allclose(flat(update), [1 + 0.6 / 3, 0, 1 + (1 + 1 + 0.8) / 3], atol=1e-5)


def test_the_geometric_median_by_hand():
    got = inbox((1, 0, 7), (2,), (4,))
    # Weights of 1, 1/2 and 1/4 give 12/7, from which the messages lie 5/7, 2/7 and 16/7.
    assert_allclose(flat(GeometricMedian(steps=1).aggregate(receiver(), got)), [12 / 7, 0, 4], 1e-5)
    second = GeometricMedian(steps=2).aggregate(receiver(), got)
    assert_allclose(flat(second)[0], np.average([1, 2, 4], weights=[1 / 5, 1 / 2, 1 / 16]), 1e-4)
    assert_allclose(flat(GeometricMedian(floor=9).aggregate(receiver(), got))[0], 7 / 3, 1e-5)


@pytest.mark.parametrize("far", [9, 1e18])
def test_the_geometric_median_of_a_quadrilateral_is_where_its_diagonals_cross(far):
    got = inbox((0, 0, 1), (2, 0, 0), (0, 0, 3), (far, 0, far + 1))
    update = GeometricMedian(steps=200, network=True).aggregate(receiver(), got)
    assert_allclose(flat(update), [0.8, 0, 1.8], atol=1e-2)


def test_fltrust_by_hand():
    # Cosines of 1, 0.6, 0 and -1, and an empty message.
    got = inbox((9, 0, 8), (0.3, 0.4), (0, 5), (-1, 0), (0, 0))
    kept = FLTrust().filter(receiver(2), got)
    assert_allclose(kept.weights, [1, 0.6, 0, 0, 0], atol=1e-6)
    assert_allclose(flat(kept.mean()), np.array([2 + 0.6 * 1.2, 0.6 * 1.6, 8]) / 1.6, 1e-5)
    assert not FLTrust().filter(receiver(0), got).weights.any()


def test_fltrust_on_whole_messages_is_blind_to_their_lengths():
    for factor in 1, 1e-6, 1e6:
        kept = FLTrust(network=True).filter(receiver(3, 0, 4), inbox((0, 0, factor), (7,)))
        assert_allclose(flat(kept.mean()), np.array([0.6 * 5, 0, 0.8 * 5]) / 1.4, 1e-5)


@pytest.mark.parametrize(
    ("share", "messages", "kept"),
    [
        (0.75, [(2,), (-0.5,), (9,), (1, 2)], [0, 3]),
        (0.1, [(3,), (2,)], [1]),
        (0.7, [(-1,), (-0.5, 3), (9,)], [1]),
    ],
)
def test_ubar_by_hand(share, messages, kept):
    assert UBAR(share=share).filter(receiver(1), inbox(*messages)).senders.tolist() == kept


def test_exact_ubar_also_drops_a_step_that_overshoots():
    def loss(update=None):
        return (1 - (flat(update)[0] if update else 0)) ** 2 / 2

    peer, got = receiver(1, loss=loss), inbox((0.5,), (-1,), (3,))
    assert UBAR(share=1).filter(peer, got).senders.tolist() == [0, 2]
    assert UBAR(share=1, exact=True).filter(peer, got).senders.tolist() == [0]


def test_bulyan_by_hand():
    # Krum takes 4, 2, 7 and 1; then 11 and 16 tie. Nearest the median of the five are 2, 4 and 1.
    got = inbox(*((x, 0, x) for x in (1, 2, 4, 7, 11, 16, 1e18)))
    assert_allclose(flat(Bulyan().aggregate(receiver(), got)), [7 / 3, 0, 5], 1e-5)
    assert_allclose(flat(Bulyan(network=True).aggregate(receiver(), got))[2], 7 / 3, 1e-5)
    few = got.keep(torch.arange(7) < 6)
    assert_allclose(flat(Bulyan().aggregate(receiver(), few))[0], 41 / 6, 1e-5)


def plain_picks(vectors, attackers):
    distances, left = np.square(vectors[:, None] - vectors).sum(axis=2), [*range(len(vectors))]
    while len(left) > 2 * attackers:
        nearest = np.sort(distances[np.ix_(left, left)])[:, 1:]
        left.pop(nearest[:, : max(len(left) - attackers - 2, 1)].sum(axis=1).argmin())
    return ~np.isin(np.arange(len(vectors)), left)


def plain_bulyan(vectors, attackers):
    if len(vectors) < 4 * attackers + 3:
        return vectors.sum(axis=0) / max(len(vectors), 1)
    picked = vectors[plain_picks(vectors, attackers)]
    nearest = np.abs(picked - np.median(picked, axis=0)).argsort(axis=0)
    return np.take_along_axis(picked, nearest[: len(vectors) - 4 * attackers], 0).mean(axis=0)


@pytest.mark.parametrize(("senders", "attackers", "dim"), [(7, 1, 3), (20, 2, 16), (37, 8, 21)])
def test_both_forms_of_bulyan_equal_the_dense_formula(senders, attackers, dim, random_gradient):
    rng, shares = np.random.default_rng(senders), np.linspace(0, 1, 12)
    sent = [random_gradient(rng, 12, dim, 19, shares) for _ in range(senders)]
    dense, got = np.array([flat(each, 12) for each in sent]), inbox_of(sent, 12)
    whole = Bulyan(attackers=attackers, network=True).aggregate(receiver(), got)
    assert_allclose(flat(whole, 12), plain_bulyan(dense, attackers), atol=1e-5)

    expected = []
    for part in np.split(dense, dim * np.arange(1, 13), axis=1):
        rows = part[part.any(axis=1)]
        expected.append(plain_bulyan(rows, int(0.2 * len(rows))) * len(rows) / senders)
    by_item = Bulyan(per_item=True, share=0.2, network=True).aggregate(receiver(), got)
    assert_allclose(flat(by_item, 12), np.concatenate(expected), atol=1e-5)


def test_repeated_krum_equals_the_plain_loop_at_every_size_and_with_ties():
    for count in range(7, 70):
        points = np.random.default_rng(count).integers(6, size=(count, 3)).astype(np.float32)
        distances, attackers = np.square(points[:, None] - points).sum(axis=2), (count - 3) // 4
        assert (bulyan.pick(distances, attackers) == plain_picks(points, attackers)).all()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_inbox_measures_against_a_gradient_as_scaled(precision, random_gradient):
    rng = np.random.default_rng(0)
    other, *sent = (random_gradient(rng, 9, 5, 37) for _ in range(5))
    got = inbox_of(sent, 9, precision).scale(torch.tensor([1, 2, 0, -1.0]), network=True)
    dense, vector = np.array([flat(each, 9) for each in got]), flat(other, 9)
    assert_allclose(got.network_dot(other), dense[:, 45:] @ vector[45:], 1e-4)
    for network, end in (True, None), (False, 45):
        expected = np.linalg.norm((dense - vector)[:, :end], axis=1)
        assert_allclose(got.distances_to(other, network), expected, 1e-3)
    assert_allclose(flat(got.without_network().mean(), 9), dense[:, :45].mean(axis=0), atol=1e-6)
    with pytest.raises(ValueError, match="37 weights"):
        got.network_dot(point(1))
    with pytest.raises(ValueError, match="one must be left"):
        got.around_median(3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:p2prec.messages.inbox")
@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("kind", [ClippedGossip, GeometricMedian, Bulyan, UBAR, FLTrust])
def test_one_message_of_any_size_moves_no_item_far(kind, network, random_gradient):
    # A catalogue too large to be taken whole.
    rng, defense, items = np.random.default_rng(0), kind(network=network), 3000
    own, *honest = (random_gradient(rng, items, 3, 5, 0.02) for _ in range(9))
    peer = SimpleNamespace(gradient=own, suspect=lambda *_: None)
    for size in 0, 1e-40, 1e-22, 1e-10, 1e10, 1e18, 1e30, 5e37:
        for hostile in own * size, own * -size:
            got = defense.filter(peer, inbox_of([hostile, *honest], items))
            assert defense.aggregate(peer, got).values.abs().max() < 10, size
