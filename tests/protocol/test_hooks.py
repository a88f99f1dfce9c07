"""The hooks and context that no built-in method exercises."""

import numpy as np
import pytest
import torch

import p2prec
from p2prec import Defense
from p2prec.neighbors.base import Candidates


class Anchor(Defense):
    """Half the squared norm of item 3, whose gradient is that item's vector."""

    def loss(self, peer, item_table):
        return item_table[3].square().sum() / 2


class EvenOnly(Defense):
    depth = 3

    def assign(self, candidates, count):
        assert candidates.senders.shape[1] == 11
        senders = np.where(candidates.senders % 2, -1, candidates.senders)
        return Candidates(senders, candidates.similarity)


def sent(seated, sender):
    (bundle,) = next(sent for _, method, _, sent in seated.cluster.log if method == "send")[0]
    header = bundle.headers[bundle.headers["sender"] == sender][0]
    span = slice(header["first"], header["first"] + header["length"])
    dense = np.zeros((seated.plan.data.items, bundle.values.shape[1]), np.float32)
    dense[bundle.rows[span]] = bundle.values[span]
    return dense


def test_a_loss_term_adds_its_gradient_to_the_message(stage):
    settings = {"training.warmup": 0, "network.precision": "float32"}
    plain = stage(settings)
    anchored = stage(settings, defenses=(Anchor(),))
    expected = np.zeros((48, 16), np.float32)
    expected[3] = anchored.peer(0).item_table[3].numpy()
    plain.play(), anchored.play()
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(sent(anchored, 0) - sent(plain, 0), expected, atol=1e-7)


def test_a_defense_limits_the_assignment_and_spares_fill_the_lists(stage):
    seated = stage({"neighbors.spares": 7}, defenses=(EvenOnly(),))
    seated.play()
    for id in range(12):
        neighbors = seated.peer(id).neighbors
        assert len(neighbors) == 4 and not (neighbors % 2).any()


def test_trying_an_update_shows_its_effect_on_the_loss_and_changes_nothing(stage):
    peer = stage().peer(0)
    table, own = peer.item_table, peer.gradient * 0.01
    assert peer.loss(own) < peer.loss() < peer.loss(-own)
    assert torch.equal(peer.item_table, table)


def test_the_best_validation_round_is_reported_with_its_own_test_score(tiny_settings):
    settings = {"topology": "federated", "data.users": 60, "evaluation.every": 3}
    settings |= {"rounds": 24, "training.table_step": 0.5, "training.user_step": 0.5}
    run = p2prec.run(tiny_settings(settings))
    curve = {r["round"]: r["validation"]["recall@5"] for r in run.rounds if "validation" in r}
    best = max(curve, key=curve.get)
    assert run.summary["reported_round"] == best < 24
    stopped = p2prec.run(tiny_settings(settings | {"rounds": best, "evaluation.report": "last"}))
    assert run.metrics == pytest.approx(stopped.metrics)
    assert run.recommendations == stopped.recommendations
