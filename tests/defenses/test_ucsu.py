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


def receiver(**settings):
    """The bank, and a function that takes tables and returns the update."""
    defense, bank = UCSU(**{"limit": 5, "share": 0.5} | settings), np.zeros((4, 2), np.float32)
    peer = SimpleNamespace(table=lambda name: DenseStore(bank))

    def receive(*tables):
        sent = [Gradient.of_table(torch.tensor(t).float(), torch.tensor([100.0])) for t in tables]
        update = defense.aggregate(peer, defense.filter(peer, inbox_of(sent, 4)))
        assert update.network.tolist() == [100], "the network bypasses the defense"
        return update.dense(4)

    return bank, receive


def test_two_rounds_by_hand():
    bank, receive = receiver()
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
        # The empty row has no say in the mean norm.
        ({"share": 1}, [2, 2, 0, 1], [0, 0, 0, 0]),
    ],
    ids=str,
)
def test_ablations_and_readings(settings, applied, banked):
    bank, receive = receiver(**settings)
    assert_allclose(receive(LOUD, QUIET).sum(dim=1), applied, atol=1e-6)
    assert_allclose(bank.sum(axis=1), banked)


def test_nothing_comes_of_nothing():
    assert not receiver()[1](np.zeros((4, 2))).any()
