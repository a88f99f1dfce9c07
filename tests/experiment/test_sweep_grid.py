"""From a grid file to its cells."""

import pytest

from p2prec.config.grid import Grid
from p2prec.errors import InputError

PLUGIN = "import p2prec\nclass Mine(p2prec.Defense):\n    def filter(self, peer, inbox): ...\n"


def expand(source, overrides):
    return Grid.read(source, overrides).cells()


def test_clean_runs_are_added_and_each_method_gets_its_own_settings(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "grid.toml").write_text("""
        seeds = [3, 4]
        [defense.clip]
        limit = 0.5
        [attack.pamn]
        top = 7
        [grid]
        attack = ["pamn"]
        defense = ["clip", {name = "clip", limit = 2}, "mine.py:Mine"]
        neighbors.count = [10, 20]
    """)
    cells = expand(tmp_path / "grid.toml", {})
    defenses = ["clip", "clip(limit=2)", "Mine"]
    contests = [("none", "none"), *((a, d) for a in ("none", "pamn") for d in defenses)]
    assert [cell[:4] for cell in cells] == [
        (*contest, {"neighbors.count": count}, seed)
        for seed in (3, 4)
        for count in (10, 20)
        for contest in contests
    ]
    assert [cell.spec.defense.methods["clip"].limit for cell in cells[-3:-1]] == [0.5, 2]
    last = cells[-1].spec
    assert (last.seed, last.neighbors.count, last.attack.methods["pamn"].top) == (4, 20, 7)


def test_an_attack_with_its_own_fraction_gets_a_clean_run_on_the_same_users():
    cells = expand({"grid": {"attack": ["psmu", {"name": "pamn", "fraction": 0.2}]}}, {})
    assert [(cell.attack, cell.variant, cell.spec.attack.fraction) for cell in cells] == [
        ("none", {}, 0.01),
        ("none", {"attack.fraction": 0.2}, 0.2),
        ("psmu", {}, 0.01),
        ("pamn", {"attack.fraction": 0.2}, 0.2),
    ]


def test_two_classes_of_one_name_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(PLUGIN)
    with pytest.raises(InputError, match="Rename the class"):
        expand({"grid": {"defense": [f"{tmp_path}/{name}.py:Mine" for name in "ab"]}}, {})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"grid": {"attack": "pamn"}}, "must be a list"),
        ({"grid": {"attack": ["pamm"]}}, "Did you mean 'pamn'"),
        ({"grid": {"seed": [0, 1]}}, r"Write seeds = \[0, 1, 2\]"),
        ({"grid": {"defense": [{"limit": 1}]}}, "needs a name"),
        ({"grid": {"attack.fracton": [0.1]}}, "Did you mean 'attack.fraction'"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"seeds": [[0]]}, "seeds must be a list"),
        ({"seeds": list(range(10_001))}, "the limit is 10,000"),
    ],
)
def test_bad_grids(content, message):
    with pytest.raises(InputError, match=message):
        expand(content, {})


def test_clean_runs_can_be_left_out():
    def cells(which):
        grid = {"clean_runs": which, "grid": {"attack": ["pamn"], "defense": ["clip"]}}
        return [cell[:2] for cell in expand(grid, {})]

    assert cells("undefended") == [("none", "none"), ("pamn", "clip")]
    assert cells("none") == [("pamn", "clip")]
    with pytest.raises(InputError, match="clean_runs must be all, undefended or none"):
        cells(False)
