import numpy as np
import pytest
import torch

from p2prec.interfaces import Pairs


@pytest.mark.parametrize("distinct", [False, True])
def test_negatives_are_never_in_the_history(distinct):
    rng = np.random.default_rng(0)
    for key in range(200):
        items = int(rng.integers(1, 40))
        history = torch.from_numpy(rng.permutation(items)[: rng.integers(items + 1)])
        pairs, free = Pairs.draw(history, items, 4, key, distinct), items - len(history)
        negatives = pairs.rows[pairs.negatives]
        assert negatives.shape == (len(history), min(4, free) if distinct or not free else 4)
        assert torch.equal(pairs.rows[pairs.positives], history)
        assert torch.equal(pairs.rows, torch.cat([history, negatives.flatten()]).unique())
        assert not torch.isin(negatives, history).any()
        assert (negatives < items).all()
        assert not distinct or (negatives.sort().values.diff() > 0).all()


def test_a_user_with_every_item_gets_no_negatives():
    assert Pairs.draw(torch.arange(500), 500, 4, key=0).negatives.shape == (500, 0)


@pytest.mark.parametrize("history", [4, 16])
def test_negatives_are_uniform_over_the_other_items(history):
    pairs = Pairs.draw(torch.arange(history), 20, 32_000 // history, key=1)
    counts = pairs.rows[pairs.negatives].flatten().bincount()[history:]
    assert counts.tolist() == pytest.approx([32_000 / (20 - history)] * (20 - history), rel=0.08)


def test_the_key_decides_the_draw():
    first, again, other = (Pairs.draw(torch.arange(5), 900, 4, key).rows for key in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_items_become_positions():
    pairs = Pairs.of(torch.tensor([9, 2]), torch.tensor([5]), torch.tensor([[2, 7]]))
    assert [part.tolist() for part in pairs] == [[2, 5, 7, 9], [3, 0], [1], [[0, 2]]]


@pytest.mark.parametrize("item", [-1, 10])
def test_a_history_of_unknown_items_is_refused(item):
    with pytest.raises(IndexError):
        Pairs.draw(torch.tensor([0, item]), 10, 1, key=0)
