"""UCSU on four items with two coordinates, small enough to follow by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.defenses.ucsu import UCSU
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of
from p2prec.store import DenseStore

# Norms 10 and 3. With a limit of 5, the first is halved and the second is left alone.
LOUD = [[8, 0], [0, 6], [0, 0], [0, 0]]
QUIET = [[2, 0], [0, 1], [0, 0], [0, 2]]

BANKING = {"adaptive_on": "applied", "share_of": "items", "keep_rest": True}


def receiver(**settings):
    """The bank, and a function that takes tables and returns the update."""
    defense, bank = UCSU(**{"limit": 5, "share": 0.5} | settings), np.zeros((4, 2), np.float32)
    peer = SimpleNamespace(items=4, table=lambda name: DenseStore(bank))

    def receive(*tables):
        sent = [Gradient.of_table(torch.tensor(t).float(), torch.tensor([100.0])) for t in tables]
        update = defense.aggregate(peer, defense.filter(peer, inbox_of(sent, 4)))
        assert update.network.tolist() == [100], "the network bypasses the defense"
        return update.dense(4)

    return bank, receive


def test_two_rounds_of_banking_by_hand():
    bank, receive = receiver(**BANKING)
    # The clipped mean has norms 3, 2, 0 and 1. The top two are clipped to their mean, 2.5.
    assert_allclose(receive(LOUD, QUIET), [[2.5, 0], [0, 2], [0, 0], [0, 0]], atol=1e-6)
    assert_allclose(bank, [[0, 0], [0, 0], [0, 0], [0, 1]])
    # Row 3 got the least, but with what it had banked it now passes row 0.
    update = receive([[1, 0], [0, 0], [2.5, 0], [0, 0.5]])
    assert_allclose(update, [[0, 0], [0, 0], [2, 0], [0, 1.5]], atol=1e-6)
    assert_allclose(bank, [[1, 0], [0, 0], [0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("settings", "applied", "banked"),
    [
        ({"adaptive": False}, [3, 2, 0, 0], [0, 0, 0, 1]),
        ({"clipping": "none"}, [4.25, 3.5, 0, 0], [0, 0, 0, 1]),
        ({"clipping": "row"}, [3.25, 3, 0, 0], [0, 0, 0, 1]),
        ({"keep_rest": False}, [2.5, 2, 0, 0], [0, 0, 0, 0]),
        ({"share": 0.01}, [3, 0, 0, 0], [0, 2, 0, 1]),
        ({"share": 0.26}, [2.5, 2, 0, 0], [0, 0, 0, 1]),
        # A third of the three filled rows is one, where a third of the four items is two.
        ({"share": 1 / 3, "share_of": "filled"}, [3, 0, 0, 0], [0, 2, 0, 1]),
        ({"share": 1 / 3}, [2.5, 2, 0, 0], [0, 0, 0, 1]),
        # The empty row has no say in the mean norm.
        ({"share": 1}, [2, 2, 0, 1], [0, 0, 0, 0]),
    ],
    ids=str,
)
def test_ablations_and_readings(settings, applied, banked):
    bank, receive = receiver(**BANKING | settings)
    assert_allclose(receive(LOUD, QUIET).sum(dim=1), applied, atol=1e-6)
    assert_allclose(bank.sum(axis=1), banked)


@pytest.mark.parametrize(
    ("settings", "applied"),
    [
        # After Equation 10 the received rows are 4, 3 and 2, 1, 2. The largest two have mean 3.5,
        # so the mean message is 2.75, 2, 0, 1. Its largest two have mean 2.375.
        ({}, [2.375, 2, 0, 0]),
        ({"adaptive_on": "received"}, [2.75, 2, 0, 0]),
        ({"adaptive_on": "applied"}, [2.5, 2, 0, 0]),
        ({"adaptive": False}, [3, 2, 0, 0]),
        ({"share": 1, "most_rows": 2}, [2.375, 2, 0, 0]),
        ({"most_rows": 1}, [2.75, 0, 0, 0]),
        ({"share": 1, "most_rows": 0}, [5.75 / 3, 5.75 / 3, 0, 1]),
        # All five have mean 2.4: the empty rows have no say.
        ({"adaptive_on": "received", "received_share": 1}, [2.2, 1.7, 0, 0]),
    ],
    ids=str,
)
def test_where_equation_12_acts(settings, applied):
    bank, receive = receiver(**{"received_share": 0.4} | settings)
    for _ in range(2):
        assert_allclose(receive(LOUD, QUIET).sum(dim=1), applied, atol=1e-6)
    assert not bank.any()


def test_the_size_of_the_catalogue_changes_nothing(random_gradient):
    rng, defense = np.random.default_rng(0), UCSU(share=0.3)
    sent = [random_gradient(rng, 30, 4, 3, 0.5) for _ in range(9)]

    def update(items):
        peer = SimpleNamespace(items=items)
        return defense.aggregate(peer, defense.filter(peer, inbox_of(sent, items))).dense(30)

    assert update(30).any(dim=1).sum() == 9
    assert_allclose(update(3000), update(30), rtol=1e-5)


@pytest.mark.parametrize("settings", [{}, BANKING], ids=str)
def test_nothing_comes_of_nothing(settings):
    assert not receiver(**settings)[1](np.zeros((4, 2))).any()
