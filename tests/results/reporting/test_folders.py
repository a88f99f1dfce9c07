"""Which runs a report reads and takes together, and which files it writes."""

import resource
import shutil
import subprocess
import sys

import pytest

import p2prec
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

from .made_up import RIVALS, main_table, rows, write_run, write_sweep


def test_failed_missing_and_stale_cells(tmp_path, undrawn):
    cells = write_sweep(tmp_path) / "cells"
    for number in 6, 9, 10, 11:
        (cells / f"{number}/summary.json").unlink()
        (cells / f"{number}/failure.txt").write_text("Out of patience.\n")
    shutil.rmtree(cells / "7")
    (cells / "15/summary.json").write_text('{"format": 1, "metrics": 3}')
    (cells / "12/failure.txt").write_text("An earlier attempt's.")
    write_run(cells / "stale", "psmu", "none", 3, er=1.0)
    table = main_table(tmp_path)
    assert table["pamn", "no defense"] == ("0.9000", "1 failed, 1 not run, n=1")
    assert table["pamn", "clip"] == ("failed", "")
    assert table["psmu", "no defense"] == ("0.5000 ± 0.1000", "")
    assert table["worst case", "clip"] == ("0.4250 ± 0.1061", "psmu; 1 missing, n=2")
    report = p2prec.report(tmp_path)
    assert "Out of patience." in report.text and "summary.json is damaged" in report.text
    (row,) = rows(tmp_path / "report/results.csv", attack="pamn", defense="clip")
    assert (row["n"], row["mean"], row["failed"]) == ("0", "", "3")
    (row,) = rows(tmp_path / "report/tests.csv", attack="pamn", metric="er@20")
    assert (row["n"], row["difference"], row["ci_low"], row["p"]) == ("1", "0.9", "", "")


def test_a_sweep_that_has_not_begun(tmp_path):
    shutil.rmtree(write_sweep(tmp_path, {("pamn", "clip"): [0, 0]}) / "cells")
    assert "pamn clip 0, 1 not run" in " ".join(p2prec.report(tmp_path).text.split())


def test_shards_side_by_side_are_one_sweep(tmp_path):
    whole = main_table(write_sweep(tmp_path / "whole"))
    for shard in 0, 1:
        cells = write_sweep(tmp_path / f"shards/{shard}") / "cells"
        for number in range(shard, 18, 2):
            shutil.rmtree(cells / str(number))
    assert main_table(tmp_path / "shards") == whole


def test_loose_runs_are_averaged_only_if_just_the_seed_differs(tmp_path):
    plugin = {"defense": "/x/mine.py:Mine"}
    for number, run in enumerate(
        [
            {"defense": "clip", "config": {"defense": {"clip": {"limit": 1}}}},
            {
                "defense": "clip",
                "seed": 1,
                "config": {"defense": {"clip": {"limit": 1}}, "actors": 4},
            },
            {"defense": "clip", "seed": 2, "config": {"defense": {"clip": {"limit": 2}}}},
            plugin | {"inputs": {"plugins": {"/x/mine.py:Mine": "old"}}},
            plugin | {"seed": 1, "inputs": {"plugins": {"/x/mine.py:Mine": "new"}}},
            {},
            {},
            {"seed": 1, "config": {"data": {"source": "/elsewhere/films.csv"}}},
            {"seed": 2, "config": {"rounds": 9}},
            {"seed": 3, "inputs": {"data": "edited"}},
        ]
    ):
        write_run(tmp_path / str(number), **{"config": {}} | run)
    seeds = {
        (study.variant, defense): [run.seed for run in cell.runs]
        for study in studies(find_runs(tmp_path))
        for (_, defense), cell in study.pairings.items()
    }
    assert seeds == {
        ("data.hash=abc", "none"): [0, 1],
        ("data.hash=abc", "clip(limit=1)"): [0, 1],
        ("data.hash=abc", "clip(limit=2)"): [2],
        ("data.hash=abc", "Mine(code=old)"): [0],
        ("data.hash=abc", "Mine(code=new)"): [1],
        ("rounds=9, data.hash=abc", "none"): [2],
        ("data.hash=edited", "none"): [3],
    }


def test_variants_stay_apart_and_leave_no_stale_figures(tmp_path, undrawn):
    variants, out = [{"attack.fraction": 0.01}, {"attack.fraction": 0.05}], tmp_path / "out"
    one = {("pamn", "none"): [0.5, 0.7]}
    first = p2prec.report(write_sweep(tmp_path / "two", one, variants), out)
    assert out / "figures/2-attack-fraction-0-05-spread.png" in first.files
    found = rows(out / "results.csv", kind="test", metric="er@20")
    assert [(row["variant"], row["n"]) for row in found] == [
        ("attack.fraction=0.01", "2"),
        ("attack.fraction=0.05", "2"),
    ]
    overview = "| films, attack.fraction=0.05 | 0.6000 ± 0.1414 (pamn) |"
    assert overview in " ".join((out / "report.md").read_text().split())
    (out / "figures/mine.png").write_text("mine")
    second = p2prec.report(write_sweep(tmp_path / "one", one), out)
    assert set(out.glob("figures/*")) - set(second.files) == {out / "figures/mine.png"}


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, undrawn):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}

    out = p2prec.report(write_run(tmp_path / "first")).page.parent
    before, second = contents(), write_run(tmp_path / "second", "pamn", er=0.5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The figures and the CSV files fit, and the page does not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(p2prec.RunError, match="What was saved before is intact"):
            p2prec.report(second, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


def test_files_of_others_are_left_alone(tmp_path, undrawn):
    run, out = write_run(tmp_path / "run"), tmp_path / "out"
    out.mkdir()
    (out / "report.md").write_text("My notes.")
    with pytest.raises(p2prec.InputError, match=r"report\.md was not written by a report"):
        p2prec.report(run, out)
    assert [path.read_text() for path in out.iterdir()] == ["My notes."]
    (run / "report").mkdir()
    (run / "report/.p2prec-report").write_text(f"../summary.json\n{out / 'report.md'}")
    p2prec.report(run)
    assert (run / "summary.json").exists() and (out / "report.md").exists()


@pytest.mark.parametrize("way", ["relative", "absolute", "linked folder", "linked file"])
def test_a_listing_cannot_lead_outside(tmp_path, way):
    outside, sweep = write_run(tmp_path / "outside"), tmp_path / "sweep"
    listing = write_sweep(sweep, {("none", "none"): [0]}) / "sweep.json"
    (sweep / "link").symlink_to(outside)
    if way == "linked file":
        (sweep / "cells/0/failure.txt").symlink_to(outside / "config.toml")
    else:
        name = {"relative": "../outside", "absolute": str(outside), "linked folder": "link"}[way]
        listing.write_text(listing.read_text().replace("cells/0", name))
    with pytest.raises(p2prec.InputError, match="leads outside"):
        p2prec.report(sweep)


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(p2prec.InputError, match="is not a folder"):
        p2prec.report(tmp_path / "absent")
    with pytest.raises(p2prec.InputError, match="holds no runs"):
        p2prec.report(tmp_path)
    (write_run(tmp_path / "run") / "summary.json").unlink()
    with pytest.raises(p2prec.InputError, match="p2prec resume"):
        p2prec.report(tmp_path / "run")
    (tmp_path / "sweep.json").write_text('{"format": 1, "cells": [{"folder": 3}]}')
    with pytest.raises(p2prec.InputError, match=r"sweep\.json is damaged \(cells\.0\.folder"):
        p2prec.report(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "mine"}, "Did you mean 'Mine'"),
        ({"names": {"pamm": "PAMN"}}, "Did you mean 'pamn'"),
        ({"names": {"clip": "Mine"}}, "Two methods would be shown as 'Mine'"),
        ({"spread": "se"}, "spread cannot be 'se'"),
        ({"width": 84}, "width cannot be 84"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(p2prec.InputError, match=message):
        p2prec.report(write_sweep(tmp_path, RIVALS), **options)
    assert not (tmp_path / "report").exists()


def test_reading_loads_neither_plugins_nor_the_engine(tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit('The plug-in ran.')")
    name = f"{tmp_path}/mine.py:Mine"
    run = write_run(tmp_path / "run", defense=name, inputs={"plugins": {name: "abc"}}, format=1)
    script = (
        "import sys, p2prec; print(p2prec.report(sys.argv[1]).text); "
        "assert not {'torch', 'ray', 'numba', 'p2prec.experiment'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", script, run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Mine" in done.stdout
