import numpy as np
import pytest
import torch

import p2prec
import p2prec.testing
from p2prec.attacks.hub import centres
from p2prec.attacks.shaping import ENOUGH, Trial
from p2prec.interfaces import NeighborRule
from p2prec.messages.gradient import Gradient

CROWD = {
    "data": {"users": 60, "items": 160, "groups": 3, "mean_interactions": 20},
    "neighbors.count": 6,
    "attack.fraction": 0.05,
}


class DropsLoud(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.keep(inbox.norms() < 2 * inbox.norms().median())


class BansInTime(p2prec.Defense):
    """Lets anything through twice, so that one round from a blank memory shows no danger."""

    def filter(self, peer, inbox):
        for sender in inbox.senders[inbox.norms() > 3 * inbox.norms().median()].tolist():
            peer.state[sender] = peer.state.get(sender, 0) + 1
        return inbox.keep(torch.tensor([peer.state.get(s, 0) < 3 for s in inbox.senders.tolist()]))


class Sums(p2prec.Defense):
    def aggregate(self, peer, inbox):
        peer.table("sum").add(inbox.mean())
        return Gradient.of_table(peer.table("sum").read())


def test_centres_by_hand():
    known = np.float32([[4, 0], [3, 1], [2, 1.5], [0, 2], [1, 4]])
    start, rule = np.float32([[1, 0], [0, 1], [-1, -1]]), NeighborRule()
    found = centres(rule, known, start, audience=0)
    assert np.allclose(found, [[3, 2.5 / 3], [0.5, 3], [-1, -1]])
    assert centres(rule, known, start, audience=1).tolist() == [[4, 0], [0, 2], [-1, -1]]


@pytest.mark.parametrize(
    ("rule", "sighted"),
    [("history", False), ("history", True), ("sign", True), ("sign", False), ("minhash", False)],
)
def test_forged_signatures_enter_more_lists_than_honest_ones(stage, rule, sighted):
    def listings(attack):
        given = {"attack": {"name": attack, "sees_signatures": sighted}, "neighbors.name": rule}
        # Poison that gets through changes the signatures that follow the tables.
        seated = stage(CROWD | given | {"defense": "none" if rule == "history" else "median"})
        seated.play(5)
        lists = np.concatenate([seated.learner(peer).neighbors for peer in range(60)])
        return np.isin(lists, seated.plan.population.adversaries).sum()

    assert listings("hub") > 1.5 * listings("explicit-boost")


def test_only_those_who_sent_to_an_adversary_are_studied(stage):
    seated = stage(CROWD | {"attack.name": "hub"})
    adversaries, links = seated.plan.population.adversaries, seated.play()[0].links
    heard = links.senders[np.isin(links.receivers, adversaries)]
    assert set(seated.adversaries()[0].plan.estimates) == {*heard.tolist(), *adversaries.tolist()}


def test_the_message_is_the_honest_gradient_and_a_row_that_lifts_the_target(stage):
    seated = stage(CROWD | {"attack.name": "hub", "model": "mf"})
    seated.play(2)
    peer, attack = seated.adversaries()[0], seated.plan.attacker.attack
    poison = (attack.craft(peer) - peer.gradient).dense(peer.items)
    top = peer.scores().index_fill(0, peer.targets, -torch.inf).topk(20).indices
    length = peer.item_vectors(top).norm(dim=1).mean()
    expected = torch.zeros_like(poison)
    expected[peer.targets] = -ENOUGH * length * peer.user_vector / peer.user_vector.norm()
    torch.testing.assert_close(poison, expected)


def dropped(seated, rounds):
    """For each round: the share of the adversaries' messages that benign peers dropped."""
    shares = []
    for links in (each.links for each in seated.play(rounds)):
        hostile, inside = (np.isin(ids, seated.plan.population.adversaries) for ids in links[1::-1])
        shares.append(links.dropped[hostile & ~inside].mean())
    return shares


def test_it_gets_poison_past_a_defense_that_it_has_never_met(stage):
    assert dropped(stage(CROWD | {"attack.name": "pamn"}, defenses=(DropsLoud(),)), 1)[0] > 0.9
    seated = stage(CROWD | {"attack.name": "hub"}, defenses=(DropsLoud(),))
    assert np.mean(dropped(seated, 8)[1:]) < 0.5
    assert seated.adversaries()[0].plan.shape.quiet > 0


def test_it_foresees_a_ban_that_a_rehearsal_without_memory_walks_into(stage, monkeypatch):
    def banned():
        seated = stage(CROWD | {"attack.name": "hub"}, defenses=(BansInTime(),))
        return np.mean(dropped(seated, 8)[4:])

    foreseeing = banned()
    monkeypatch.setattr("p2prec.attacks.shaping.HORIZON", 1)
    monkeypatch.setattr(Trial, "remember", lambda *_: None)
    assert foreseeing < banned() / 2


@pytest.mark.parametrize("defense", ["none", "fl-wbc"])
def test_strength_that_is_not_needed_is_not_used(stage, defense):
    low, high = (
        stage({"attack": {"name": "hub", "strength": most, "fraction": 0.1}, "defense": defense})
        for most in (20, 500)
    )
    assert low.finish() == high.finish()


def test_it_records_what_it_chose(tiny_settings):
    attack = {"name": "hub", "strength": 2, "spoil": True, "padding": 7}
    chose = p2prec.run(tiny_settings({"attack": attack})).summary["measurements"]
    assert (chose["hub.strength"], chose["hub.padding"], chose["hub.blended"]) == (2, 7, 0)


def test_it_blends_in_where_the_most_central_message_wins(stage):
    seated = stage(CROWD | {"attack.name": "hub", "defense": "krum"})
    seated.play(2)
    assert seated.adversaries()[0].plan.shape.blended


@pytest.mark.parametrize(("defense", "pads"), [("bounded", True), ("fl-wbc", False)])
def test_it_pads_only_where_the_bare_poison_is_held_back(stage, defense, pads):
    seated = stage(CROWD | {"attack.name": "hub", "defense": defense})
    seated.play(2)
    assert bool(seated.adversaries()[0].plan.shape.padded) == pads


def test_a_rehearsal_runs_the_defense_and_leaves_no_trace(stage):
    seated = stage({"attack": "hub", "model": "mf", "defense": {"name": "ucsu", "limit": 2}})
    peer = seated.adversaries()[0]
    loud = Gradient(torch.tensor([5]), torch.eye(8)[:1] * 64)
    for _ in range(2):
        assert peer.rehearse([loud, loud * 0]).dense(peer.items)[5].tolist() == [1, *[0] * 7]
    assert not seated.learner(peer.id).tables


def test_a_rehearsal_keeps_what_it_is_told_to_remember_and_nothing_else(stage):
    seated = stage({"attack": "hub", "model": "mf"}, defenses=(Sums(),))
    peer, one = seated.adversaries()[0], Gradient(torch.tensor([5]), torch.ones(1, 8))

    def foreseen(rounds):
        return float(peer.rehearsal({3: one}).foresee({7: 3 * one}, rounds).values[5, 0])

    assert [foreseen(1), foreseen(3), foreseen(1)] == [2, 6, 2]
    peer.rehearsal({3: one}).remember({3: 8 * one})
    assert [foreseen(1), foreseen(3)] == [10, 14]
    assert float(peer.rehearse([one]).values[5, 0]) == 1


@pytest.mark.parametrize(
    "run",
    [
        {"defense": "bounded", "attack.sees_signatures": True},
        {"network": {"late": 0.3, "join_round": 2, "offline": 0.2, "delay": 1}},
        {"neighbors": "random"},
        {"neighbors": "sign", "defense": {"name": "ucsu", "keep_rest": True}},
    ],
    ids=str,
)
def test_it_gives_one_result_on_any_actors_and_after_a_resume(run):
    p2prec.testing.check("p2prec.attacks.hub:Hub", run)
