"""The targeted attacks of the federated literature, on numbers that can be checked by hand."""

import math

import pytest
import torch
from torch.testing import assert_close

import p2prec
from p2prec import Gradient
from p2prec.attacks.base import by_popularity
from p2prec.attacks.pieck import misalignment
from p2prec.attacks.pipattack import classify

TOPOLOGIES = pytest.mark.parametrize("topology", ["p2p", "federated"])


@pytest.fixture
def seat(stage):
    """An attack and an adversary, under MF of width 2. Its table is `rows`, then zeros."""

    def seated(name, rows=(), settings=(), /, **own):
        staged = stage(
            {"model": {"name": "mf", "mf": {"dim": 2}}, "attack": {"name": name, **own}}
            | dict(settings)
        )
        peer = staged.adversaries()[0]
        if len(rows):
            table = torch.zeros(peer.items, 2)
            table[: len(rows)] = torch.as_tensor(rows, dtype=torch.float32)
            staged.learner(peer.id).parameters.table.restore(table.numpy())
            peer.targets = torch.tensor([0])
        return staged.plan.attacker.attack, peer

    return seated


def raised(message, peer):
    """The items that an honest MF gradient treats as its sender's."""
    return set(message.rows[message.values @ peer.user_vector < 0].tolist())


def test_the_popular_attack_claims_the_targets_and_the_most_popular_items(seat):
    attack, peer = seat("popular", history=4, boost=1)
    peer.targets, peer.popularity = torch.tensor([46]), torch.arange(48)
    expected = peer.gradients(peer.pairs(torch.tensor([47, 45, 44, 46])))[0]
    assert_close(attack.craft(peer).dense(48), expected.dense(48))


def test_a_bandwagon_has_three_of_the_top_tenth_and_keeps_its_history(seat):
    attack, peer = seat("bandwagon", history=6)
    peer.targets, peer.popularity = torch.tensor([0]), torch.arange(48)
    history = raised(attack.craft(peer), peer)
    assert len(history) == 6
    assert 0 in history
    assert len(history & {44, 45, 46, 47}) >= 3
    assert raised(attack.craft(peer), peer) == history


def test_boosting_multiplies_the_targets_rows(seat):
    plain, loud = (seat("popular", boost=boost) for boost in (1, 7))
    expected = plain[0].craft(plain[1]).dense(48)
    expected[plain[1].targets] *= 7
    assert_close(loud[0].craft(loud[1]).dense(48), expected)


def test_untold_it_takes_the_items_that_point_away_from_most_as_popular(seat):
    rows = [[9, 0], [2, 0], [5, 0]] + [[-1, 0]] * 45
    _, peer = seat("popular", rows, sees_popularity=False)
    assert by_popularity(peer)[:2].tolist() == [2, 1]


def test_fedrecattack_lifts_the_target_over_the_item_at_the_given_rank(seat):
    rows = [[0, 0], [4, 0], [3, 0], [2, 0], [0, -1], [0, -2]] + [[-9, 9]] * 42
    attack, peer = seat("fedrecattack", rows, top=2, fit_step=1e-9, strength=0, limit=1.5)
    peer.state.update(users=torch.tensor([[1.0, 0], [0, -2], [5, 5]]), fits=0)
    peer.state["moments"] = torch.zeros(2, 6).numpy()
    # The first user has item 1, so its second best is 3. The last has the target already.
    peer.plan = attack.poison(peer, torch.tensor([4, 6, 9]), torch.tensor([1, 9, 0]))
    whole = torch.zeros(48, 2)
    whole[[0, 3, 4]] = torch.tensor([[-1.0, 2], [1, 0], [0, -2]])
    assert_close(peer.plan.dense(48), whole)
    whole[0] *= 1.5 / math.sqrt(5)
    whole[4] *= 1.5 / 2
    assert_close(attack.craft(peer).dense(48), whole)


def test_fedrecattack_eases_off_once_the_target_leads(seat):
    attack, peer = seat("fedrecattack", [[3, 0], [1, 0]], top=1, fit_step=1e-9)
    peer.state.update(users=torch.tensor([[1.0, 0]]), fits=0, moments=torch.zeros(2, 2).numpy())
    whole = attack.poison(peer, torch.tensor([4]), torch.tensor([9]))
    assert_close(whole.at(torch.tensor([0, 1]))[:, 0], math.exp(-2) * torch.tensor([-1.0, 1]))


def test_fedrecattack_fits_users_to_their_public_items_and_keeps_its_rows(seat):
    attack, peer = seat("fedrecattack", [[0, 0], [1, -1], [-1, 1]], rows=5, public_share=0)
    fitted = attack.fitted(peer, torch.tensor([0, 1]), torch.tensor([1, 2]))
    assert_close(fitted - peer.user_vector, 0.01 * torch.tensor([[1.0, -1], [-1, 1]]))
    peer.state.clear()
    first, second = attack.craft(peer).rows, attack.craft(peer).rows
    assert (first[0], len(first.unique()), first.tolist()) == (0, 5, second.tolist())


def test_pipattack_without_its_classifier_raises_the_targets_score(seat):
    attack, peer = seat("pipattack", [[0, 0], [1, 1]], alignment=0, passes=1, strength=0)
    peer.plan = torch.tensor([[3.0, 4]])
    expected = -peer.user_vector / 2 - 0.0005 * torch.tensor([0.6, 0.8])
    assert_close(attack.craft(peer).values[0], expected)


def test_pipattack_moves_the_target_to_where_the_popular_items_are(seat):
    rows = [[-1, 0]] + [[0, 2]] * 5 + [[0, -1]] * 21 + [[-1, 0]] * 21
    attack, peer = seat("pipattack", rows)
    peer.popularity = -torch.arange(48)
    honest = peer.gradient.norm()
    (poison,) = attack.craft(peer).values
    logits = classify(torch.tensor(peer.state["weights"]), peer.item_table[[1, 9, 40]])
    assert logits.argmax(dim=1).tolist() == [0, 1, 2]
    assert torch.cosine_similarity(-poison, torch.tensor([1.0, 2]), dim=0) > 0.8
    assert float(poison.norm()) == pytest.approx(attack.strength * honest)


def test_pieck_adds_up_the_changes_of_its_first_rounds(stage):
    seated = stage({"attack": {"name": "pieck", "mining_rounds": 2}})
    ids, tables = seated.plan.population.adversaries, []
    for _ in range(4):
        tables.append(torch.stack([seated.peer(id).item_table for id in ids]))
        seated.play()
    expected = torch.stack(tables[:3]).diff(dim=0).norm(dim=3).sum(dim=(0, 1))
    assert_close(seated.adversaries()[0].plan, expected)


def test_uea_raises_the_target_for_popular_items_taken_as_users(seat):
    attack, peer = seat("pieck", [[0, 0], [4, 0], [9, 9], [0, 8]], popular=2, strength=0)
    peer.plan = torch.tensor([9.0, 5, 1, 4] + [0] * 44)
    poison = attack.craft(peer)
    assert (poison.rows.tolist(), poison.values.tolist()) == ([0], [[-1, -2]])


def test_ipe_weighs_cosines_by_rank_and_lengthens_an_aligned_target():
    target, popular = torch.tensor([2.0, 0]), torch.tensor([[3.0, 4], [-1, 0], [5, 0]])
    expected = -0.9 * ((3 * 0.6 + 1 * 1) / 2 + 2 * -1) / 6
    assert float(misalignment(target, popular)) == pytest.approx(expected)
    assert misalignment(target, popular[2:]) == -2


@pytest.mark.parametrize("ours", [False, True])
def test_poisonfrs_asks_for_a_long_copy_of_the_popular_items(seat, ours):
    rows = [[1, 1], [4, 0], [2, 2], [1, 0]] + [[-1, 0]] * 44
    steps = {"training": {"table_step": 2, "step_decay": 1, "warmup": 0}}
    form = {"centre": "median" if ours else "mean", "follow": ours, "quiet_fillers": ours}
    attack, peer = seat("poisonfrs", rows, steps, popular=2, fillers=1, strength=3, **form)
    attack.craft(peer)
    peer._learner.parameters.table.add(Gradient(torch.tensor([1]), torch.tensor([[0.0, 6]])))
    poison = attack.craft(peer)
    goal = torch.tensor([30, 40 if ours else 10])
    filler = float(peer.gradient.values.square().sum(dim=1).mean().sqrt()) if ours else 6 / 2
    assert poison.rows.tolist() == [0, 1]
    assert_close(poison.values, torch.stack([3 * (1 - goal) / 2, torch.tensor([0, filler])]))


@TOPOLOGIES
@pytest.mark.parametrize("name", ["bandwagon", "popular", "pipattack", "fedrecattack"])
def test_assumed_knowledge_shows_and_can_be_withheld(tiny_settings, topology, name):
    settings = tiny_settings({"topology": topology, "attack.name": name, "rounds": 2})
    withheld = {"attack.sees_popularity": False, "attack.public_share": 0}
    told, untold = p2prec.run(settings).summary, p2prec.run(settings, **withheld).summary
    assert (len(told["knowledge"]), untold["knowledge"]) == (1, [])
    assert told["digest"] != untold["digest"]
    assert not untold["messages"]["malformed"]
