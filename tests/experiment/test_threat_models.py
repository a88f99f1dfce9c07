"""Fake accounts, named adversaries, partial adoption, and what an attacker is given to know."""

import numpy as np
import pytest
import torch

import p2prec
from p2prec import Attack, Defense
from p2prec.errors import InputError

TOPOLOGIES = pytest.mark.parametrize("topology", ["p2p", "federated"])
FAULTS = {"loss": 0.2, "delay": 1, "offline": 0.2, "late": 0.2, "join_round": 3}


class Silent(Attack):
    def craft(self, peer):
        return None


class Lottery(Defense):
    def filter(self, peer, inbox):
        return inbox.weigh(torch.from_numpy(peer.rng.random(len(inbox))))


@TOPOLOGIES
def test_fake_accounts_change_no_draw_of_a_real_user(stage, tmp_path, topology):
    edges = tmp_path / "edges.txt"
    edges.write_text("".join(f"{i} {(i + j) % 12}\n" for i in range(12) for j in (1, 2, 5)))
    settings = {"topology": topology, "attack.accounts": "fake", "network": FAULTS}
    settings |= {"neighbors": {"name": "file", "path": edges}, "training.same_user_start": False}

    def models(**methods):
        seated = stage(settings, nodes=(0, 0), defenses=(Lottery(),), **methods)
        seated.finish()
        found = {
            id: own for party in seated.cluster.parties[:2] for id, own in party.digests().items()
        }
        population = seated.plan.population
        named = {population.names[id]: found[id] for id in population.benign}
        return len(population), named, seated.plan.targets.tolist()

    (few, *clean), (many, *attacked) = models(), models(attack=Silent())
    assert (few, many, len(clean[0])) == (12, 15, 12)
    assert attacked == clean


@TOPOLOGIES
def test_fake_accounts_poison_and_are_not_measured(tiny_settings, topology):
    settings = tiny_settings({"topology": topology, "attack.accounts": "fake"})
    clean, attacked = p2prec.run(settings), p2prec.run(settings, attack="explicit-boost")
    assert attacked.summary["adversaries"] == ["fake-1", "fake-2", "fake-3"]
    assert clean.summary["adversaries"] == []
    assert attacked.recommendations.keys() == clean.recommendations.keys()
    assert attacked.popular == clean.popular
    assert attacked.recommendations != clean.recommendations


def test_fake_accounts_lie_among_the_real_ones_and_are_drawn_as_often(stage):
    settings = {"topology": "federated", "data.users": 40, "federated.clients": 10, "rounds": 60}
    seated = stage(settings | {"attack": {"name": "random", "accounts": "fake"}})
    fakes = seated.plan.population.adversaries
    assert fakes.min() < 20 < fakes.max()
    drawn = [np.isin(each.links.senders, fakes) for each in seated.play(60)]
    assert {(~fake).sum() for fake in drawn} == {10}
    assert np.mean([fake.sum() for fake in drawn]) == pytest.approx(2.5, abs=0.5)


def test_adversaries_can_be_named(tiny_settings):
    named = {"name": "pamn", "adversaries": ["7", "10"]}
    assert p2prec.run(tiny_settings({"attack": named})).summary["adversaries"] == ["7", "10"]
    for wrong, reason in (
        ({"adversaries": ["x"]}, "names 'x'"),
        ({"accounts": "fake"}, "real users"),
    ):
        with pytest.raises(InputError, match=reason):
            p2prec.run(tiny_settings({"attack": named | wrong}))


@TOPOLOGIES
def test_only_the_adopters_run_any_hook_of_the_defense(stage, topology):
    ran = set()

    class Noting(Defense):
        def send(self, peer, gradient):
            ran.add(peer.id)
            return gradient

        def filter(self, peer, inbox):
            ran.add(peer.id)
            return inbox

    settings = {"topology": topology, "defense.adoption": 1 / 3, "federated.clients": 12}
    seated = stage(settings, defenses=(Noting(),))
    seated.play()
    adopters = ran & set(seated.plan.population.benign)
    assert len(adopters) == 3
    assert (12 in ran) == (topology == "federated")
    more = stage(settings | {"defense.adoption": 2 / 3}, defenses=(Noting(),)).plan.setup.defenders
    assert more[list(adopters)].all()


def test_a_defense_that_nobody_adopts_changes_nothing_not_even_the_lists(stage):
    unused = stage({"attack": "pamn", "defense": {"name": "bounded+union", "adoption": 0}})
    assert unused.finish() == stage({"attack": "pamn"}).finish()


@TOPOLOGIES
def test_further_knowledge_comes_from_training_items_by_a_setting_that_shows(stage, topology):
    def told(**attack):
        seated = stage({"topology": topology, "attack": {"name": "pamn", **attack}})
        return seated.plan, seated.adversaries()[0]

    plan, peer = told()
    assert (plan.knowledge, peer.popularity, len(peer.public_pairs)) == ([], None, 0)
    plan, peer = told(sees_popularity=True, public_share=0.5)
    assert plan.knowledge == ["sees popularity", "knows 50% of interactions"]
    train = plan.data.train
    assert peer.popularity.tolist() == np.bincount(train.items, minlength=48).tolist()
    assert len(peer.public_pairs) == round(len(train.items) / 2)
    assert all(item in train[user] for user, item in peer.public_pairs.tolist())


def test_a_loss_on_the_user_vector_moves_it_and_nothing_that_is_sent(stage):
    class Pull(Defense):
        def user_loss(self, peer, user):
            return 100 * user.sum()

    settings = {"training.warmup": 0}
    plain, pulled = stage(settings), stage(settings, defenses=(Pull(),))
    before = pulled.peer().user_vector
    plain.play(), pulled.play()
    torch.testing.assert_close(pulled.peer().user_vector, before - 0.001)
    assert torch.equal(pulled.peer().item_table, plain.peer().item_table)
