import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from p2prec.interfaces import Pairs
from p2prec.interfaces.model import Local
from p2prec.models.sasrec import SASRec


def start(model, items=30):
    rng = np.random.default_rng(0)
    network = np.concatenate([np.ravel(each) for each in model.initial_network(rng).values()])
    network += 0.1 * rng.standard_normal(len(network))
    table = rng.standard_normal((items, model.dim))
    return Local(torch.zeros(model.dim), *(torch.tensor(a).float() for a in (network, table)))


def pairs_of(length):
    """Items 0, 1, 2... in order, against the negatives 15, 16, 17..."""
    history = torch.arange(length)
    return Pairs(torch.arange(30), history, history, history[:, None] + 15)


def plain_state(model, network, read, positions):
    """The state after the last of `read`. It has no mask, since it is given no later item."""
    weights, width = model.unpack(network), model.dim // model.heads

    def layer(hidden, name):
        return hidden @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(hidden, site):
        centred = hidden - hidden.mean()
        unit = centred / (centred.square().mean() + 1e-5).sqrt()
        return unit * weights[f"norm{site}.weight"] + weights[f"norm{site}.bias"]

    states = list(read * model.dim**0.5 + weights["positions"][positions])
    for block in range(model.blocks):
        seen = []
        for step, state in enumerate(states):
            seen.append(layer(norm(state, 2 * block), f"{block}.attend").view(3, -1, width))
            queries, keys, values = torch.stack(seen).unbind(1)
            attention = ((keys * queries[-1]).sum(dim=2) / width**0.5).softmax(dim=0)
            state = state + (attention[:, :, None] * values).sum(dim=0).flatten()
            inner = layer(norm(state, 2 * block + 1), f"{block}.inner").relu()
            states[step] = state + layer(inner, f"{block}.outer")
    return norm(states[-1], 2 * model.blocks)


@pytest.mark.parametrize(("length", "heads"), [(10, 1), (4, 2)])
def test_each_item_is_predicted_from_the_items_before_it_alone(length, heads):
    model = SASRec(dim=8, length=length, heads=heads)
    local, steps = start(model), min(6, length)
    terms = []
    for item in range(7 - steps, 7):
        read = local.items[6 - steps : item]
        state = plain_state(model, local.network, read, length - steps + torch.arange(len(read)))
        terms.append(-logsigmoid(state @ (local.items[item] - local.items[item + 15])))
    assert model.examples(7) == steps
    assert_close(model.loss(local, pairs_of(7), None), torch.stack(terms).mean())


def test_a_user_is_the_state_after_their_latest_items():
    model = SASRec(dim=8, length=4)
    user, network, items = start(model)
    expected = plain_state(model, network, items[5:9], torch.arange(4))
    assert_close(model.encode(user, network, items[:9]), expected)
    assert not model.encode(user, network, items[:0]).any()


def test_dropout_follows_the_key():
    model = SASRec(dim=8, length=10)
    losses = [model.loss(start(model), pairs_of(7), key).item() for key in (1, 1, 2, None)]
    assert losses[0] == losses[1]
    assert len(set(losses)) == 3


def test_a_history_of_one_item_still_has_a_gradient():
    model = SASRec(dim=8, length=10)
    gradient = model.gradient(start(model), pairs_of(1), 0)
    assert gradient.items.any(dim=1).nonzero().flatten().tolist() == [0, 15]
    assert gradient.network.isfinite().all()
