"""Tuning sees nothing of what will be reported."""

import tomllib

import pytest

import p2prec
from p2prec.config.grid import Grid
from p2prec.experiment import roles
from p2prec.experiment.plan import load_data
from p2prec.results.folder import RunFolder
from p2prec.results.rankings import Rankings


def pairs(lists):
    return set(zip(lists.owners.tolist(), lists.items.tolist(), strict=True))


@pytest.fixture(scope="module")
def tuned(tiny_settings, tmp_path_factory):
    axes = {"attack": ["pamn"], "defense": ["none", "clip"], "defense.clip.limit": [0.01, 0.3, 1e3]}
    grid = tiny_settings({"rounds": 4}) | {"seeds": [0, 1, 2], "grid": axes}
    return p2prec.tune(grid, tmp_path_factory.mktemp("tuning"), repeats=1)


def test_no_reported_test_item_or_target_has_a_part_in_the_choice(tuned):
    reported = [cell.spec for cell in Grid.read(tuned.config, {}).cells()]
    assert {spec.seed for spec in reported} == {0, 1, 2}
    for run in tuned.runs:
        used, result = run.plan.data, p2prec.Result.open(run.folder)
        assert result.metrics == result.popular == result.summary["last_round"] == {}
        assert not any("metrics" in record for record in result.rounds)
        assert "test" not in Rankings.load(RunFolder(run.folder)).parts
        for spec in reported:
            data = load_data(spec)
            assert not pairs(data.test) & (pairs(used.validation) | pairs(used.train))
            assert not set(roles.targets(spec, data)) & set(run.plan.targets)


def test_the_best_worst_case_is_written_into_the_config(tuned):
    worst = {}
    for run in tuned.runs:
        if run.cell.defense == "clip":
            scores = p2prec.Result.open(run.folder).summary["validation"]
            limit = run.cell.variant["defense.clip.limit"]
            worst[limit] = min(worst.get(limit, 1), scores["recall@5"] * (1 - scores["er@5"]))
    clips = [each for each in tuned.candidates if each.method == "clip"]
    assert {each.values["defense.clip.limit"]: each.objective for each in clips} == worst
    assert len(tuned.candidates) == 4 and len(set(worst.values())) > 1
    config = tomllib.loads(tuned.config.read_text())
    assert config["defense"]["clip"]["limit"] == max(worst, key=worst.get)
    assert config["grid"] == {"defense": ["none", "clip"]}


def test_an_attack_is_tuned_for_the_attacker(tiny_settings, tmp_path):
    attacks = [{"name": "pamn", "start": 4}, {"name": "pamn", "start": 1}]
    grid = tiny_settings({"rounds": 4}) | {"grid": {"attack": attacks}}
    found = p2prec.tune(grid, tmp_path, objective="er@5")
    assert found.candidates[0].objective > found.candidates[1].objective
    assert p2prec.run(found.config).config["attack"]["start"] == 1


def test_what_cannot_be_tuned_is_refused_before_any_run(tiny_settings, tmp_path):
    with pytest.raises(p2prec.InputError, match="nothing to tune"):
        p2prec.tune(tiny_settings({}) | {"grid": {"attack": ["pamn"]}}, tmp_path)
    with pytest.raises(p2prec.InputError, match="Did you mean 'ndcg@5'"):
        p2prec.tune(tiny_settings({}) | {"grid": {"rounds": [1, 2]}}, tmp_path, objective="ndgc@5")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("own", [{"data.validation_share": 0.2}, {"evaluation.test": False}])
def test_by_default_no_seeds_validation_item_is_anothers_test_item(tiny_plan, own):
    first, second = (tiny_plan(own | {"seed": seed}).data for seed in (1, 2))
    assert pairs(first.validation) and not pairs(first.validation) & pairs(second.test)
    assert tiny_plan({"seed": 1}).data.test != tiny_plan({"seed": 2}).data.test
