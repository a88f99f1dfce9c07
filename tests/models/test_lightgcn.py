"""LightGCN on a star: by hand, against the graph's matrix, and its fast gradient."""

import pytest
import torch
from torch.testing import assert_close

from p2prec.interfaces import Local, Model, Pairs
from p2prec.interfaces.model import bpr
from p2prec.models.lightgcn import LightGCN


def example(history):
    pairs = Pairs.draw(torch.arange(history) * 2, 50, 3, 7)
    vectors = torch.randn(1 + len(pairs.rows), 32, generator=torch.Generator().manual_seed(0)) / 3
    return Local(vectors[0], torch.zeros(0), vectors[1:]), pairs


def test_the_user_by_hand():
    user, items = torch.tensor([2.0, 0]), torch.tensor([[1.0, 0], [1, 2], [0, 2], [2, 0]])
    assert LightGCN().encode(user, torch.zeros(0), items).tolist() == [2, 1]
    assert LightGCN().encode(user, torch.zeros(0), items[:0]).tolist() == [1, 0]


def test_with_the_item_term_it_is_one_layer_on_the_normalised_adjacency_matrix():
    local, pairs = example(9)
    nodes = torch.vstack([local.user, local.items])
    edges = torch.zeros(len(nodes), len(nodes))
    edges[0, 1 + pairs.history] = edges[1 + pairs.history, 0] = 1
    scale = edges.sum(dim=0).clamp(min=1).rsqrt()
    mean = (nodes + scale[:, None] * edges * scale @ nodes) / 2
    # Ours leaves out the half in the item vectors, which changes no ranking.
    scores = 2 * mean[1:] @ mean[0]
    expected = bpr(scores[pairs.positives, None], scores[pairs.negatives])
    assert_close(LightGCN(item_term=True).loss(local, pairs, None), expected)


@pytest.mark.parametrize("history", [1, 20])
@pytest.mark.parametrize("loss_type", ["bpr", "cross-entropy"])
@pytest.mark.parametrize("item_term", [False, True])
def test_its_gradient_equals_autograd(item_term, loss_type, history):
    model, (local, pairs) = LightGCN(item_term=item_term, loss_type=loss_type), example(history)
    assert_close(model.gradient(local, pairs, 0), Model.gradient(model, local, pairs, 0))
