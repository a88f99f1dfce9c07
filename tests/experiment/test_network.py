"""Faults of the emulated network, and messages that cannot be used."""

import numpy as np
import pytest
import torch

from p2prec.interfaces import Attack, Defense
from p2prec.messages.gradient import Gradient

RING = {"neighbors": "ring", "model": "mf", "rounds": 30}
EDGES = 12 * 4


def edges(receipts):
    """(round, receiver, sender) of every delivery."""
    return {
        (round, *edge)
        for round, links in enumerate((each.links for each in receipts), 1)
        for edge in zip(links.receivers.tolist(), links.senders.tolist(), strict=True)
    }


def total(receipts, name):
    return sum(each.counts[name] for each in receipts)


def test_loss_is_seeded_and_strikes_each_recipient_apart(stage):
    def play(seed):
        return stage(RING | {"network.loss": 0.3, "seed": seed}).play(30)

    receipts = play(0)
    assert total(receipts, "sent") == 30 * EDGES
    assert total(receipts, "delivered") / (30 * EDGES) == pytest.approx(0.7, abs=0.04)
    audiences = np.array([np.bincount(each.links.senders, minlength=12) for each in receipts])
    assert (audiences == 4).mean() == pytest.approx(0.7**4, abs=0.07)
    assert edges(receipts) == edges(play(0)) != edges(play(1))


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_a_delayed_message_arrives_whole_once_and_within_the_limit(stage, topology):
    arrivals = []

    class Stamp(Defense):
        def send(self, peer, gradient):
            stamp = torch.full((1, peer.model.dim), peer.round / 1024)
            return Gradient(torch.tensor([peer.id]), stamp)

        def filter(self, peer, inbox):
            assert inbox.rows().tolist() == inbox.senders.unique().tolist()
            for m in inbox:
                arrivals.append((peer.round, peer.id, m.rows.item(), m.values[0, 0].item() * 1024))
            return inbox

    settings = RING | {"topology": topology, "network.delay": 2, "federated.clients": 12}
    receipts = stage(settings, nodes=(0, 1, 1), defenses=(Stamp(),)).play(30)
    assert len({each[1:] for each in arrivals}) == len(arrivals) == total(receipts, "delivered")
    waits = np.bincount([round - int(sent) for round, _, _, sent in arrivals])
    # A third are due after each wait, and a newer message due in the same round replaces one.
    expected = [1 / 3, 1 / 3 * 2 / 3, 1 / 3 * (2 / 3) ** 2]
    assert waits / total(receipts, "sent") == pytest.approx(expected, abs=0.06)


def test_an_offline_peer_neither_sends_receives_nor_trains(stage):
    seated, everyone = stage(RING | {"network.offline": 0.3}), np.arange(12)
    for round in range(1, 9):
        before = seated.party(0).digests()
        links = seated.play()[0].links
        online = set(everyone[seated.plan.setup.online(everyone, round)])
        assert {id for id, now in seated.party(0).digests().items() if now != before[id]} == online
        expected = {(r, (r + step) % 12) for r in online for step in (-2, -1, 1, 2)}
        heard = set(zip(links.receivers, links.senders, strict=True))
        assert heard == {edge for edge in expected if edge[1] in online}


def test_peers_are_away_for_their_share_of_the_time_in_whole_spells(tiny_plan):
    setup = tiny_plan({"network": {"offline": 0.2, "offline_rounds": 4}}).setup
    online = np.array([setup.online(np.arange(12), round) for round in range(1, 1201)])
    assert online.mean() == pytest.approx(0.8, abs=0.03)
    changes = [np.flatnonzero(np.diff(column)) for column in online.T]
    assert all(len(rounds) and not (np.diff(rounds) % 4).any() for rounds in changes)
    assert len({rounds[0] % 4 for rounds in changes}) > 1


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_late_peers_are_unknown_until_they_join(stage, topology):
    network = {"late": 0.4, "join_round": 4}
    seated = stage({"topology": topology, "network": network, "federated.clients": 12})
    early = set(np.flatnonzero(seated.plan.setup.joined(np.arange(12), 1)))
    assert 4 < len(early) < 12
    for round, links in enumerate((each.links for each in seated.play(4)), 1):
        present = early if round < 4 else set(range(12))
        assert {*links.senders, *links.receivers} - {12} == present
        assert len(links.senders) == len(present) * (4 if topology == "p2p" else 1)


@pytest.mark.parametrize("topology", ["p2p", "federated"])
@pytest.mark.parametrize("network", [{"offline": 0.999}, {"late": 0.999, "join_round": 6}], ids=str)
def test_a_round_with_nobody_present_changes_nothing_shared(stage, topology, network):
    settings = {"topology": topology, "network": network | {"delay": 1}, "attack": "pamn"}
    seated = stage(settings, nodes=(0, 1))
    peer = seated.peer(0 if topology == "p2p" else 12)
    before = peer.item_table
    assert total(seated.play(2), "sent") == 0
    assert torch.equal(peer.item_table, before)


def test_bytes_are_counted_for_each_recipient_lost_or_not(stage):
    seated = stage({"neighbors": "ring", "network.loss": 0.5})
    gradients = [seated.peer(id).gradient for id in range(12)]
    sizes = sum(4 * len(g.rows) + 2 * (g.values.numel() + len(g.network)) for g in gradients)
    assert seated.play()[0].counts["bytes"] == 4 * sizes


class Sending(Attack):
    fault: str

    def craft(self, peer):
        rows, values, network = (getattr(peer.gradient, p) for p in ("rows", "values", "network"))
        return {
            "nothing": None,
            "NaN": Gradient(rows, values * torch.nan, network),
            "infinity": Gradient(rows, values, network + torch.inf),
            "shape": Gradient(rows, values[:, 1:], network),
            "index": Gradient(rows + 10**9, values, network),
        }[self.fault]


@pytest.mark.parametrize("topology", ["p2p", "federated"])
@pytest.mark.parametrize("fault", ["NaN", "infinity", "shape", "index"])
def test_a_malformed_message_is_counted_and_has_the_effect_of_none(stage, topology, fault):
    settings = {"topology": topology, "model": "ncf", "defense": "multi-krum+median", "rounds": 3}
    silent = stage(settings, attack=Sending(fault="nothing"))
    faulty = stage(settings, attack=Sending(fault=fault), nodes=(0, 1))
    quiet, receipts = silent.play(3), faulty.play(3)
    assert total(receipts, "malformed") == total(receipts, "sent") - total(quiet, "sent") > 0
    assert edges(receipts) == edges(quiet)
    assert faulty.finish() == silent.finish()


@pytest.mark.parametrize("accept_unlisted", [True, False])
def test_an_adversary_reaches_unlisted_peers_only_if_they_allow_it(stage, accept_unlisted):
    class Shouting(Attack):
        def craft(self, peer):
            return peer.gradient

        def recipients(self, peer):
            return torch.arange(12).repeat(2)

    seated = stage(RING | {"neighbors.accept_unlisted": accept_unlisted}, attack=Shouting())
    copies = np.bincount(seated.play()[0].links.senders)
    assert copies[seated.plan.population.adversaries].tolist() == [11 if accept_unlisted else 4] * 3
