"""PIECK's regulariser: what it mines, and its two terms."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import cosine_similarity
from torch.testing import assert_close

from p2prec.defenses.pieck_regularizer import PieckRegularizer
from p2prec.messages.gradient import Gradient


def sender(table, round, state):
    return SimpleNamespace(
        round=round,
        state=state,
        model=SimpleNamespace(dim=table.shape[1]),
        held_items=lambda: torch.arange(len(table)),
        item_vectors=lambda rows: table[rows],
        gradient=Gradient.of_table(table).select(slice(1, None)),
    )


def test_it_mines_once_between_its_first_two_rounds_after_warm_up():
    defense, state, table = PieckRegularizer(popular=2), {}, torch.ones(4, 2)
    moves = {0: [0, 0, 0, 0], 3: [9, 0, 0, 0], 7: [0, 1, 0, -2], 8: [0, 0, 9, 0]}
    for round, move in moves.items():
        table = table + torch.tensor(move)[:, None]
        peer = sender(table, round, state)
        assert defense.loss_gradient(peer).rows.tolist() == ([2] if round >= 7 else [])
        assert defense.user_loss(peer, torch.ones(2, requires_grad=True)).requires_grad == (
            round >= 7
        )
    assert {key: value.tolist() for key, value in state.items()} == {"popular": [3, 1]}


def test_both_terms_by_hand():
    # The popular items have the weights 4/5 and 1/5, and the last item has no direction.
    table = torch.tensor([[math.log(3), 0], [0, math.log(3)], [0, 2], [0, 0]])
    peer = sender(table, 3, {"popular": torch.arange(2).numpy()})
    defense = PieckRegularizer(item_weight=10, user_weight=2)
    assert_close(defense.loss_gradient(peer).values, torch.tensor([[-10 * 0.8 / 2 / 2, 0], [0, 0]]))
    # The user is (3/4, 1/4) like the first, so only the second is any way off: by ln(3) / 2.
    assert defense.user_loss(peer, table[0]).item() == pytest.approx(-0.2 * math.log(3) / 2)


def test_the_item_term_equals_autograd():
    table = torch.randn(30, 7, generator=torch.Generator().manual_seed(0))
    leaves, weights = table.clone().requires_grad_(), torch.tensor([9, 4, 1]) / 14
    (-weights @ cosine_similarity(table[:3, None], leaves[3:], dim=2).mean(dim=1)).backward()
    peer = sender(table, 3, {"popular": torch.arange(3).numpy()})
    assert_close(PieckRegularizer(item_weight=1).loss_gradient(peer).dense(30), leaves.grad)


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_each_term_changes_a_run_and_neither_changes_nothing(stage, topology):
    def digest(**defense):
        return stage({"topology": topology, "defense": defense}).finish()

    weights = (0, 0), (1, 0), (0, 1)
    found = [digest(name="pieck-regularizer", item_weight=a, user_weight=b) for a, b in weights]
    assert found[0] == digest() and len(set(found)) == 3


def test_under_a_budget_it_remembers_no_whole_table(stage):
    seated = stage({"storage.rows": 3, "defense": "pieck-regularizer"})
    seated.play()
    learner = seated.learner(0)
    (memory,) = learner.memory.values()
    assert len(memory["first"][1]) <= 3 + len(learner.history)
