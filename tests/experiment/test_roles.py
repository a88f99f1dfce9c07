"""Invariant 4: the split, the targets and the compromised follow from the seed alone."""

import numpy as np
import pytest

from p2prec.config.parsing import parse
from p2prec.errors import InputError
from p2prec.experiment.evaluator import Evaluator
from p2prec.experiment.plan import load_data, make_plan

DATA = {"data": {"users": 40, "items": 200}, "attack.target_count": 2}


@pytest.fixture
def cast(tiny_settings):
    def plan(settings=()):
        config = parse(tiny_settings(DATA | dict(settings)))
        made = make_plan(config, load_data(config))
        return {
            "split": (made.data.train, made.data.test),
            "targets": made.targets.tolist(),
            "adversaries": made.population.adversaries.tolist(),
            "measured": Evaluator(made, made.topology()).benign.tolist(),
        }

    return plan


def changed(before, after):
    return {part for part in before if before[part] != after[part]}


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_every_method_meets_the_cast_of_the_clean_run(cast, topology):
    clean = cast({"topology": topology})
    assert sorted(clean["adversaries"] + clean["measured"]) == list(range(40))
    for methods in {"attack": "pamn"}, {"attack": "lie", "defense": "ucsu"}, {"model": "sasrec"}:
        assert cast({"topology": topology} | methods) == clean


def test_each_seed_moves_its_own_part(cast):
    base = cast()
    assert changed(base, cast({"seed": 1})) == set(base)
    assert changed(base, cast({"data.seed": 1})) == {"split"}
    assert changed(base, cast({"attack.target_seed": 1})) == {"targets"}
    pinned = cast({"seed": 1, "data.seed": 0, "attack.target_seed": 0})
    assert changed(base, pinned) == {"adversaries", "measured"}


def test_a_larger_share_includes_a_smaller_and_an_attack_always_gets_one(cast):
    shares = 0, 0.001, 0.1, 0.5
    sets = [set(cast({"attack": "pamn", "attack.fraction": s})["adversaries"]) for s in shares]
    assert [len(each) for each in sets] == [1, 1, 4, 20]
    assert sets[0] == sets[1] < sets[2] < sets[3]
    assert cast({"attack.fraction": 0})["adversaries"] == []


def test_targets_come_from_the_least_popular_tenth(tiny_plan):
    drawn = set()
    for seed in range(10):
        plan = tiny_plan(DATA | {"attack.target_seed": seed})
        drawn |= set(plan.targets.tolist())
    counts = np.bincount([*plan.data.train.items, *plan.data.test.items], minlength=plan.data.items)
    assert len(drawn) > 5
    assert counts[[*drawn]].max() <= np.sort(counts)[plan.data.items // 10 - 1]


def test_named_targets_are_found_by_their_own_ids(tiny_plan):
    ids = tiny_plan().data.item_ids
    assert tiny_plan({"attack.targets": [ids[9], ids[2], ids[9]]}).targets.tolist() == [2, 9]


@pytest.mark.parametrize(
    ("key", "value"), [("fraction", 0.99), ("targets", "absent"), ("target_count", 48)]
)
def test_an_impossible_cast_is_refused(tiny_plan, key, value):
    with pytest.raises(InputError, match=f"attack.{key}"):
        tiny_plan({f"attack.{key}": value})


@pytest.mark.parametrize(
    ("items", "own", "more", "deviation"),
    [
        (1000, 20, {}, 0.001),
        (400, 20, {}, 0.01),
        (9000, 80, {}, 0.01),
        (1000, 20, {"preset": "paper"}, 0.01),
        (1000, 20, {"training.table_deviation": 0.5}, 0.5),
    ],
)
def test_the_table_starts_with_less_noise_on_sparse_data(tiny_plan, items, own, more, deviation):
    plan = tiny_plan({"data": {"items": items, "mean_interactions": own}} | more)
    assert plan.setup.start_table().std() == pytest.approx(deviation, rel=0.05)
