"""`local-dp`: its bound, its noise, its epsilon, and each way round the noise."""

import math
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import p2prec
from p2prec.defenses import BUILT_IN
from p2prec.defenses.local_dp import LocalDP
from p2prec.errors import Refusal
from p2prec.interfaces import Defense, Gradient, NeighborRule
from p2prec.neighbors import BUILT_IN as RULES

PRIVATE = {"defense.name": "local-dp", "neighbors.name": "random"}


def sent(defense, gradient, items=40, weights=6, seed=0):
    model = SimpleNamespace(sizes=[weights])
    peer = SimpleNamespace(items=items, model=model, rng=np.random.default_rng(seed))
    return defense.send(peer, gradient)


def flat(gradient):
    return torch.cat([gradient.values.flatten(), gradient.network])


def test_clipping_by_hand():
    defense = LocalDP(noise=1e-6, limit=2**0.5, share=1)
    gradient = Gradient(torch.tensor([1]), torch.tensor([[3.0, 4]]), torch.tensor([0.5]))
    expected = torch.tensor([0, 0, 0.6, 0.8, 0.5])
    assert_close(flat(sent(defense, gradient, 2, 1)), expected)
    alone = Gradient(gradient.rows, gradient.values)
    assert_close(flat(sent(defense, alone, 2, 0)), expected[:4] * 2**0.5)


def test_the_rows_sent_make_up_for_those_left_out():
    message = sent(LocalDP(noise=1e-6, limit=100), Gradient.of_table(torch.ones(40, 1)))
    assert_close(message.values, torch.full((10, 1), 4.0), atol=1e-3, rtol=0)


def test_any_gradient_gives_the_same_rows_and_stays_within_the_limit(random_gradient):
    defense, rng = LocalDP(limit=0.1), np.random.default_rng(0)
    nothing = sent(defense, Gradient(torch.arange(0), torch.zeros(0, 4)))
    assert (len(nothing.rows), len(nothing.network)) == (10, 6)
    repeated = Gradient(nothing.rows[:1].repeat(50), torch.ones(50, 4), torch.ones(6))
    some = [random_gradient(rng, 40, 4, 6) * size for size in (1, 1e30, math.inf, math.nan)]
    for gradient, moved in zip([repeated, *some], [0.1, 0.1, 0.1, 0, 0], strict=True):
        message = sent(defense, gradient)
        assert torch.equal(message.rows, nothing.rows)
        assert (flat(message) - flat(nothing)).norm().item() == pytest.approx(moved, 1e-4)


def test_the_noise_is_normal_with_the_stated_deviation_and_new_each_time(stage):
    defense = LocalDP(noise=3, limit=0.5, share=1)
    message = sent(defense, Gradient(torch.arange(0), torch.zeros(0, 20)), 1000, 20_000)
    for part in message.values, message.network:
        assert part.std().item() == pytest.approx(1.5, 0.02)
        assert (part.abs() > 3).float().mean().item() == pytest.approx(0.0455, 0.1)
    seated, firsts = stage(PRIVATE), set()
    for _ in range(2):
        peers = seated.peer(0), seated.peer(1)
        firsts |= {defense.send(peer, peer.gradient * 0).values[0, 0].item() for peer in peers}
        seated.play()
    assert len(firsts) == 4


@pytest.mark.parametrize(("noise", "rounds"), [(4, 4), (10, 30), (1, 1)])
def test_the_epsilon_solves_the_gaussian_mechanisms_own_equation(tiny_plan, noise, rounds):
    plan = tiny_plan(PRIVATE | {"defense.noise": noise, "rounds": rounds})
    epsilon, gap, cdf = (
        plan.guarantees["local-dp.epsilon"],
        2 * rounds**0.5 / noise,
        NormalDist().cdf,
    )
    # Balle and Wang 2018, Theorem 8.
    delta = cdf(gap / 2 - epsilon / gap) - math.exp(epsilon) * cdf(-gap / 2 - epsilon / gap)
    assert delta == pytest.approx(1e-5, 1e-3)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"neighbors.name": "history"}, "Set neighbors=random"),
        ({"neighbors.name": "sign", "neighbors.count": 0}, "Set neighbors=random"),
        ({"topology": "federated"}, "weigh_by_examples=false"),
        ({"defense.name": "local-dp+fl-wbc"}, "Put local-dp last"),
        ({"defense.name": "p2prec.defenses.clip:Clip+local-dp"}, "a plug-in defense"),
    ],
)
def test_a_way_round_the_noise_is_refused_or_runs_without_an_epsilon(tiny_plan, settings, remedy):
    with pytest.raises(Refusal, match=remedy):
        tiny_plan(PRIVATE | settings)
    assert tiny_plan(PRIVATE | settings | {"defense.accounting": False}).guarantees == {}


def test_what_it_allows_by_name_gives_nothing_away():
    assert not any(kind.overrides(Defense.accepts) for kind in BUILT_IN.values())
    assert not any(RULES[n].overrides(NeighborRule.signature) for n in ("random", "ring", "file"))


def test_the_summary_says_whom_the_epsilon_covers(tiny_plan, tiny_settings):
    result = p2prec.run(tiny_settings(PRIVATE | {"defense.name": "union+local-dp", "rounds": 2}))
    assert result.summary["measurements"]["local-dp.epsilon"] > 0
    for adoption, names in (0.5, ["local-dp.epsilon_of_adopters"]), (0, []):
        assert [*tiny_plan(PRIVATE | {"defense.adoption": adoption}).guarantees] == names


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_no_message_states_the_length_of_a_history(stage, topology):
    seated = stage(PRIVATE | {"topology": topology, "federated.weigh_by_examples": False})
    assert {seated.learner(id).examples for id in range(12)} == {1}
