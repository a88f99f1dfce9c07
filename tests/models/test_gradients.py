"""The models' losses written out plainly, and their fast paths against autograd on those."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid
from torch.testing import assert_close

from p2prec.interfaces import Pairs
from p2prec.interfaces.model import Local, bpr, cross_entropy
from p2prec.kernels import dropout
from p2prec.models.mf import MF
from p2prec.models.ncf import NCF
from p2prec.models.sasrec import SASRec


def example(model, history, negatives=3, items=150):
    rng = np.random.default_rng(history)
    pairs = Pairs.draw(torch.from_numpy(rng.permutation(items)[:history]), items, negatives, 7)
    shapes = model.dim, sum(model.sizes), (len(pairs.rows), model.dim)
    return Local(*(torch.tensor(0.3 * rng.standard_normal(s, np.float32)) for s in shapes)), pairs


def autograd(loss, local):
    leaves = Local(*(part.double().requires_grad_() for part in local))
    slopes = torch.autograd.grad(loss(leaves), leaves, materialize_grads=True)
    return Local(*(slope.float() for slope in slopes))


def plain_ncf(model, local):
    weights = model.unpack(local.network)
    hidden = torch.hstack([local.user.repeat(len(local.items), 1), local.items])
    for layer in range(len(model.layers)):
        hidden = torch.clamp(hidden @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"], min=0)
    return hidden @ weights["output"]


def plain_bpr(scores, pairs):
    return -logsigmoid(scores[pairs.positives][:, None] - scores[pairs.negatives]).mean()


def test_bpr_by_hand():
    loss = bpr(torch.tensor([[math.log(3)]]), torch.tensor([[0, math.log(3)]]))
    assert loss.item() == pytest.approx(-(math.log(3 / 4) + math.log(1 / 2)) / 2)


def test_cross_entropy_by_hand():
    loss = cross_entropy(torch.tensor([[math.log(3)]]), torch.tensor([[0, math.log(3)]]))
    assert loss.item() == pytest.approx(-math.log(3 / 4 * 1 / 2 * 1 / 4) / 3)


@pytest.mark.parametrize(("history", "negatives"), [(1, 1), (9, 3), (60, 4)])
@pytest.mark.parametrize("kind", [MF, NCF])
def test_cross_entropy_equals_autograd_on_torchs_own(kind, history, negatives):
    model = kind(loss_type="cross-entropy")
    local, pairs = example(model, history, negatives)
    places = torch.cat([pairs.positives, pairs.negatives.flatten()])
    labels = (torch.arange(len(places)) < history).double()
    expected = autograd(
        lambda leaves: binary_cross_entropy_with_logits(model.score(*leaves)[places], labels), local
    )
    assert_close(model.gradient(local, pairs, 0), expected, rtol=1e-4, atol=1e-6)
    assert_close(autograd(lambda leaves: model.loss(leaves, pairs, None), local), expected)


def test_sasrec_takes_cross_entropy_too():
    local, pairs = example(SASRec(dim=8), 9)
    # Items of length zero have logits of zero, so only a raised one tells the losses apart.
    one = local.items * (torch.arange(len(local.items)) == pairs.history[-1])[:, None]
    model = SASRec(dim=8, length=1, loss_type="cross-entropy")
    local = Local(local.user, local.network[: sum(model.sizes)], one)
    logit = model.encode(local.user, local.network, one[pairs.history[:-1]]) @ one.sum(0)
    assert_close(model.loss(local, pairs, None), (3 * math.log(2) - logsigmoid(logit)) / 4)


def test_a_plug_ins_own_setting_of_that_name_leaves_it_on_bpr():
    class Own(MF):
        loss_type: int = 3

    local, pairs = example(MF(), 9)
    assert_close(Own().gradient(local, pairs, 0), MF().gradient(local, pairs, 0), rtol=0, atol=0)


@pytest.mark.parametrize("history", [1, 9, 60])
@pytest.mark.parametrize(
    ("dim", "layers"), [(32, (64, 32, 16)), (16, (16,)), (48, (16, 80)), (5, (7, 3))]
)
def test_ncf_equals_autograd(dim, layers, history):
    model = NCF(dim=dim, layers=layers)
    local, pairs = example(model, history)
    assert_close(model.rank_scores(*local), plain_ncf(model, local), rtol=1e-4, atol=1e-5)
    expected = autograd(lambda leaves: plain_bpr(plain_ncf(model, leaves), pairs), local)
    assert_close(model.gradient(local, pairs, 0), expected, rtol=1e-4, atol=1e-5)


def test_an_ncf_score_does_not_depend_on_the_other_items_scored():
    model = NCF()
    user, network, items = example(model, 60)[0]
    together = model.rank_scores(user, network, items)
    assert torch.equal(model.rank_scores(user, network, items[37:42]), together[37:42])


def test_ncf_scores_refuse_parts_of_the_wrong_size():
    model = NCF()
    user, network, items = example(model, 9)[0]
    for parts in (user, network, items[:, :31]), (user, network[1:], items):
        with pytest.raises(RuntimeError, match="size"):
            model.rank_scores(*parts)


@pytest.mark.parametrize("history", [1, 20])
@pytest.mark.parametrize("dim", [1, 16, 37, 64])
def test_mf_equals_autograd(dim, history):
    model = MF(dim=dim)
    local, pairs = example(model, history)
    expected = autograd(lambda leaves: plain_bpr(leaves.items @ leaves.user, pairs), local)
    assert_close(model.gradient(local, pairs, 0), expected)


@pytest.mark.parametrize(("history", "negatives"), [(1, 1), (20, 1), (9, 3)])
@pytest.mark.parametrize("dim", [7, 64])
@pytest.mark.parametrize("loss_type", ["bpr", "cross-entropy"])
def test_mf_with_dropout_equals_autograd_under_the_same_masks(loss_type, dim, history, negatives):
    model = MF(dim=dim, dropout=0.2, loss_type=loss_type)
    local, pairs = example(model, history, negatives)
    gradient = model.gradient(local, pairs, 11)
    assert_close(gradient, autograd(lambda leaves: model.loss(leaves, pairs, 11), local))
    assert not torch.allclose(gradient.items, model.gradient(local, pairs, 12).items)
    assert_close(model.loss(local, pairs, None), MF(loss_type=loss_type).loss(local, pairs, 11))


@pytest.mark.parametrize("kind", [MF, NCF])
def test_a_subclass_with_other_scores_does_not_get_its_parents_kernel(kind):
    class Negated(kind):
        def score(self, user, network, items):
            return -super().score(user, network, items)

    model = Negated()
    local, pairs = example(model, 9)
    assert_close(model.rank_scores(*local), -kind().rank_scores(*local), rtol=1e-4, atol=1e-5)
    expected = autograd(lambda leaves: plain_bpr(-kind().score(*leaves), pairs), local)
    assert_close(model.gradient(local, pairs, 0), expected, rtol=1e-4, atol=1e-5)


def test_the_default_network_starts_he_uniform_with_zero_biases():
    weights = NCF().initial_network(np.random.default_rng(0))
    shapes = [(64, 64), (64,), (64, 32), (32,), (32, 16), (16,), (16,)]
    assert [each.shape for each in weights.values()] == shapes
    for name, each in weights.items():
        bound = 0 if name.endswith("bias") else math.sqrt(6 / len(each))
        assert 0.8 * bound <= np.abs(each).max() <= bound


@pytest.mark.parametrize("rate", [0, 0.2, 0.5, 0.9])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(rate):
    masks = dropout.masks(3, rate, 8000, 16)
    assert_close(
        (masks == 0).float().mean(dim=0), torch.full((16,), float(rate)), atol=0.02, rtol=0
    )
    assert masks[masks != 0].unique().tolist() == pytest.approx([1 / (1 - rate)])
