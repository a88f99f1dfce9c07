"""The published tables, and the command that renews them."""

import csv
import importlib

import pytest

from p2prec.config.grid import Grid

TINY = "actors=0", "rounds=1", "data.users=12", "data.items=60"


@pytest.fixture
def reproduce(pytestconfig, monkeypatch):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "experiments")
    return importlib.import_module("reproduce")


def table(path):
    return list(csv.reader(path.read_text().splitlines()))[1:]


def test_each_table_has_a_row_for_every_cell_of_its_grid_and_no_other(reproduce):
    tables = {path.stem: path for path in reproduce.HERE.glob("results/*.csv")}
    grids = [path for path in reproduce.HERE.glob("grids/*.toml") if path.stem in tables]
    assert grids
    for grid in grids:
        cells = set(map(reproduce.key, Grid.read(grid, {}).cells()))
        assert {tuple(row[:4]) for row in table(tables[grid.stem])} == cells, grid.stem


def test_only_the_rows_of_the_named_method_are_renewed(reproduce, tmp_path, monkeypatch):
    for name in "grids", "results":
        (tmp_path / name).mkdir()
    (tmp_path / "grids/g.toml").write_text(
        'grid.defense = ["median", { name = "clip", limit = 2 }, "clip+median"]'
    )
    path = tmp_path / "results/g.csv"
    names = "dropped", "clip(limit=2)", "median", "none"
    path.write_text("\n".join(["header", *(f",none,{name},0,old" for name in names)]))
    monkeypatch.setattr(reproduce, "HERE", tmp_path)
    words = ["g", "--data=synthetic", f"--out={tmp_path}/out", *(f"--set={s}" for s in TINY)]

    monkeypatch.setattr("sys.argv", ["reproduce.py", *words, "--only", "clip"])
    reproduce.main()
    found = {row[2]: row[4] for row in table(path)}
    assert found == {"none": "old", "median": "old", "clip(limit=2)": "20", "clip+median": "20"}

    monkeypatch.setattr("sys.argv", ["reproduce.py", *words, "--only", "krum"])
    with pytest.raises(SystemExit, match="no cell with krum"):
        reproduce.main()
