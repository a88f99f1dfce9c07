from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.defenses.union import Union, contrastive_terms
from p2prec.kernels import dropout

ITEMS = 40


def table_of(dim):
    return torch.from_numpy(np.random.default_rng(dim).standard_normal((ITEMS, dim), np.float32))


def gradient(history, table, rng, rate=0):
    peer = SimpleNamespace(history=history, items=ITEMS, item_vectors=table.__getitem__, rng=rng)
    return Union(dropout=rate).loss_gradient(peer)


def test_each_term_has_another_own_item_and_distinct_foreign_ones():
    history = torch.tensor([7, 3, 30, 11])
    for seed in range(20):
        rows, terms = contrastive_terms(history, ITEMS, 15, np.random.default_rng(seed))
        for own, (item, partner, *negatives) in zip(history, rows[terms].tolist(), strict=True):
            assert item == own != partner
            assert partner in history
            assert len(set(negatives) - set(history.tolist())) == 15


@pytest.mark.parametrize("rate", [0, 0.2])
@pytest.mark.parametrize(("dim", "length"), [(5, 1), (16, 6), (35, 30), (64, 9)])
def test_the_gradient_equals_autograd(dim, length, rate):
    table, history = table_of(dim) / 2, torch.arange(length)
    found = gradient(history, table, np.random.default_rng(0), rate)

    rng = np.random.default_rng(0)
    rows, terms = contrastive_terms(history, ITEMS, 15, rng)
    leaf = table.double().requires_grad_()
    vectors = leaf[rows[terms]]
    if rate:
        vectors = vectors * dropout.masks(int(rng.integers(2**63)), rate, *vectors.shape)
    weights = (vectors[:, :1] * vectors[:, 1:]).sum(dim=2).exp()
    (-(weights[:, 0] / weights.sum(dim=1)).log()).mean().backward()
    assert_close(found.dense(ITEMS), leaf.grad.float())


def test_long_vectors_do_not_overflow():
    table, rng = 100 * table_of(16), np.random.default_rng(0)
    found = gradient(torch.arange(5), table, rng)
    assert found.values.isfinite().all()
    assert found.values.any()


@pytest.mark.parametrize("length", [0, ITEMS])
def test_a_user_with_no_item_or_every_item_adds_nothing(length):
    table, rng = table_of(4), np.random.default_rng(0)
    found = gradient(torch.arange(length), table, rng)
    assert not found.values.any()
