"""The robust rules and FL-WBC, on numbers that can be checked by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.defenses.clip import Clip
from p2prec.defenses.fl_wbc import WhiteBloodCell
from p2prec.defenses.item_krum import ItemKrum
from p2prec.defenses.krum import Krum, MultiKrum
from p2prec.defenses.median import Median
from p2prec.defenses.trimmed_mean import TrimmedMean
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of


def inbox(*messages):
    """Each message is {item: value}; its network gradient is the value of item 0."""
    sent = [
        Gradient(torch.tensor([*m]), torch.tensor([*m.values()])[:, None], torch.tensor([m[0]]))
        for m in messages
    ]
    return inbox_of(sent, 2)


@pytest.mark.parametrize(
    ("defense", "expected"),
    [
        (Median(), [3, 0]),
        (Median(touched_only=True), [3, 6]),
        (TrimmedMean(share=0.2), [4, 2]),
        (TrimmedMean(share=0.19), [4, 2]),
        (TrimmedMean(share=0), [12, 3.6]),
        (TrimmedMean(share=0.2, touched_only=True), [4, 6]),
        (ItemKrum(), [7, 6]),
        (ItemKrum(touched_only=True), [7, 6]),
    ],
    ids=repr,
)
def test_rules_that_aggregate(defense, expected):
    received = inbox({0: 1}, {0: 2, 1: -3}, {0: 3}, {0: 7, 1: 6}, {0: 47, 1: 15})
    update = defense.aggregate(None, received)
    assert update.dense(2).flatten().tolist() == pytest.approx(expected)
    assert update.network.item() == pytest.approx(expected[0])


def test_a_server_that_has_lost_an_upload_still_trims():
    received = inbox(*[{0: 1.0}] * 48, {0: 50.0})
    assert TrimmedMean(share=0.02).aggregate(None, received).values[0].item() == pytest.approx(1)


@pytest.mark.parametrize(
    "rule", [Median(), TrimmedMean(), ItemKrum(), Krum(), MultiKrum()], ids=repr
)
@pytest.mark.parametrize("silence", ["weigh", "scale"])
def test_a_silenced_sender_has_no_vote(rule, silence):
    def update(received):
        peer = SimpleNamespace(suspect=lambda *_: None)
        return rule.aggregate(peer, rule.filter(peer, received)).dense(2).tolist()

    honest = [{0: 1.0}, {0: 2.0}, {0: 4.0}, {0: 9.0}]
    crowded = inbox(*honest, *[{0: 50.0}] * 5)
    silenced = getattr(crowded, silence)(torch.tensor([1.0] * 4 + [0.0] * 5))
    assert update(silenced) == update(inbox(*honest)) != update(crowded)


def test_item_krum_may_choose_the_zero_of_a_sender_who_left_the_item_alone():
    received = inbox({0: 1}, {0: 1}, {0: 1, 1: 9})
    rules = ItemKrum(), ItemKrum(touched_only=True)
    assert [rule.aggregate(None, received).dense(2)[1].item() for rule in rules] == [0, 9]


@pytest.mark.parametrize(
    ("defense", "costs", "kept"),
    [
        (MultiKrum(attackers=1), [10, 5, 13, 52, 458], [0, 1, 2, 3]),
        (MultiKrum(attackers=2), [1, 1, 4, 16, 169], [0, 1, 2]),
        (MultiKrum(attackers=9), [1, 1, 4, 16, 169], [0]),
    ],
    ids=repr,
)
def test_krum_sums_the_squared_distances_to_the_nearest_others(defense, costs, kept):
    reports = []
    peer = SimpleNamespace(suspect=lambda senders, scores: reports.append(scores))
    survivors = defense.filter(peer, inbox(*({0: value} for value in (0, 1, 3, 7, 20))))
    assert survivors.senders.tolist() == kept
    # Each value counts twice: in the table and in the network.
    assert (reports[0] / 2).tolist() == costs
    assert len(defense.filter(peer, inbox({0: 1}))) == 1


def test_krum_takes_the_cheapest_message_alone():
    peer = SimpleNamespace(suspect=lambda senders, scores: None)
    chosen = Krum().aggregate(peer, inbox(*({0: value} for value in (0, 1, 3, 7, 20))))
    assert (chosen.values.item(), chosen.network.item()) == (1, 1)


@pytest.mark.parametrize("network", [False, True])
def test_clip_shrinks_the_long_message_alone(network):
    long = Gradient.of_table(torch.tensor([[3.0], [4.0]]), torch.tensor([12.0]))
    short = Gradient.of_table(torch.tensor([[0.5], [0.0]]), torch.tensor([0.5]))
    first, second = Clip(limit=1, network=network).filter(None, inbox_of([long, short], 2))
    expected = [3 / 13, 4 / 13, 12 / 13] if network else [3 / 5, 4 / 5, 12]
    assert [*first.values.flatten(), *first.network] == pytest.approx(expected)
    assert_close((second.values, second.network), (short.values, short.network))


def test_fl_wbc_keeps_its_laplace_noise_where_it_exceeds_the_gradients_change():
    size, defense = 20_000, WhiteBloodCell(scale=0.5)
    peer = SimpleNamespace(state={}, items=size + 1, rng=np.random.default_rng(0))

    def noise(value):
        sent = Gradient(
            torch.arange(size), torch.full((size, 1), value), torch.full((size,), value)
        )
        got = defense.send(peer, sent)
        assert (sent.values == value).all(), "the peer still trains on the true gradient"
        assert got.values[size] != 0, "an untouched row has not changed at all"
        return torch.stack([got.values[:size, 0], got.network]) - value

    assert not noise(64.0).any()
    unmasked = noise(64.0)
    assert unmasked.mean().item() == pytest.approx(0, abs=0.02)
    assert unmasked.abs().mean().item() == pytest.approx(0.5, abs=0.02)
    masked = noise(65.0)
    assert masked[masked != 0].abs().min() >= 1
    assert (masked != 0).float().mean().item() == pytest.approx(np.exp(-1 / 0.5), abs=0.01)
