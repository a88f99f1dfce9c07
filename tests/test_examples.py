"""The examples in the docs do what their pages say."""

import re
from pathlib import Path

import pytest

import p2prec
from p2prec.testing import check

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
CLIP = f"{EXAMPLES}/median_clip.py:MedianClip"
REPUTATION = f"{EXAMPLES}/reputation.py:Reputation"

ATTACKED = {
    "actors": 0,
    "rounds": 8,
    "data": {"users": 100, "items": 400, "mean_interactions": 40},
    "neighbors": {"count": 15},
    "attack": {"name": "pamn", "fraction": 0.05},
    "evaluation": {"every": 0},
}


@pytest.fixture(scope="module")
def undefended():
    return p2prec.run(ATTACKED)


@pytest.fixture(scope="module")
def reputation():
    return p2prec.run(ATTACKED, defense=REPUTATION)


@pytest.mark.parametrize("example", [CLIP, REPUTATION])
def test_contracts(example):
    check(example)


def test_both_stop_pamn_and_keep_recall(undefended, reputation):
    assert undefended.metrics["er@20"] > 0.7
    for defended in p2prec.run(ATTACKED, defense=CLIP), reputation:
        assert defended.metrics["er@20"] < 0.15
        assert defended.metrics["recall@20"] > 0.95 * undefended.metrics["recall@20"]


def test_reputation_finds_the_adversaries(reputation):
    found = reputation.summary["detection"]
    assert found["auc"] > 0.95
    assert found["true_positive_rate"] > 0.9
    assert found["false_positive_rate"] < 0.1
    assert found["detected"] == 1


def test_reputation_replaces_those_it_refuses(stage):
    settings = ATTACKED | {"defense": REPUTATION, "attack": {"name": "label-flip", "fraction": 0.1}}
    run = stage(settings | {"neighbors": {"count": 10, "spares": 30, "refresh_every": 9}})
    run.play(3)
    hostile = set(run.plan.population.adversaries.tolist())
    benign = [run.learner(id) for id in range(100) if id not in hostile]
    assigned = sum(len(hostile & set(each.candidates[:10].tolist())) for each in benign)
    listed = sum(len(hostile & set(each.neighbors.tolist())) for each in benign)
    assert listed < assigned / 5
    assert {len(each.neighbors) for each in benign} == {10}


def test_reputation_gives_one_digest_across_actor_layouts(reputation):
    in_actors = p2prec.run(ATTACKED, defense=REPUTATION, actors=3)
    assert (in_actors.summary["actors"], in_actors.digest) == (3, reputation.digest)
    assert in_actors.summary["detection"] == reputation.summary["detection"]


def test_the_methods_in_the_manual_run_together(tmp_path):
    page = (EXAMPLES.parent / "extending.md").read_text(encoding="utf-8")
    file = tmp_path / "manual.py"
    classes = re.findall(r"```python\n(class .*?)```", page, re.DOTALL)
    file.write_text("\n".join(["import p2prec", *classes]))
    result = p2prec.run(
        ATTACKED,
        attack=f"{file}:Push",
        defense=f"{file}:Cap",
        model=f"{file}:Weighted",
        neighbors=f"{file}:Drift",
        evaluation={"metrics": f"{file}:Coverage"},
    )
    shown = {item for items in result.recommendations.values() for item in items}
    assert result.metrics["Coverage@20"] == len(shown) / 400
    assert result.metrics["er@20"] > 0.5
