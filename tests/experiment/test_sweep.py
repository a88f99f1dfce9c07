"""Sweeps of tiny runs in this process."""

import csv
import shutil
from unittest import mock

import pytest

import p2prec
from p2prec.config.catalog import ROLES
from p2prec.experiment import side_by_side, sweeping
from p2prec.experiment.progress import Progress
from p2prec.protocol.exchange import PeerHost
from p2prec.runtime.machine import Node

PLUGIN = """
import p2prec

class Mine(p2prec.Defense):
    limit: float = 1.0

    def filter(self, peer, inbox):
        return inbox.clip(self.limit)

class Broken(p2prec.Defense):
    def filter(self, peer, inbox):
        raise ValueError("no good")
"""


class Watcher(Progress):
    """Counts the runs begun and the rounds played, and presses Ctrl-C after `stop` rounds."""

    def __init__(self, stop=None):
        self.runs, self.rounds, self.stop = 0, 0, stop

    def run_started(self, label, rounds, notes):
        self.runs += 1

    def round_done(self, record):
        self.rounds += 1
        if self.rounds == self.stop:
            raise KeyboardInterrupt


@pytest.fixture
def grid(tiny_settings):
    def build(axes, **settings):
        return tiny_settings({"rounds": 3} | settings) | {"grid": axes}

    return build


def begun(grid, out, **options):
    watcher = Watcher()
    p2prec.sweep(grid, out, progress=watcher, **options)
    return watcher.runs


def digests(runs):
    return {run.folder.name: p2prec.Result.open(run.folder).digest for run in runs}


def test_a_sweep_and_its_report_agree_with_single_runs(grid, tmp_path):
    contest = grid({"attack": ["explicit-boost"], "defense": ["none", "clip"]}, seeds=[0, 1])
    runs = p2prec.sweep(contest, tmp_path)
    assert [run.state for run in runs] == ["done"] * 8
    base = {key: value for key, value in contest.items() if key not in ("grid", "seeds")}
    alone = [p2prec.run(base, attack="explicit-boost", defense="clip", seed=s) for s in (0, 1)]
    assert p2prec.Result.open(runs[-1].folder).digest == alone[1].digest

    p2prec.report(tmp_path)
    wanted = {"attack": "explicit-boost", "defense": "clip", "kind": "test", "metric": "ndcg@5"}
    with (tmp_path / "report/results.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if wanted.items() <= row.items())
    assert float(row["mean"]) == pytest.approx(sum(run.metrics["ndcg@5"] for run in alone) / 2)
    assert (tmp_path / "report/figures/spread.png").exists()


def test_it_carries_on_from_the_checkpoint_of_a_stopped_cell(grid, tmp_path):
    contest = grid({"defense": ["clip", "median"]}, checkpoint={"every": 1})
    with pytest.raises(KeyboardInterrupt):
        p2prec.sweep(contest, tmp_path / "stopped", progress=Watcher(stop=5))
    watcher = Watcher()
    runs = p2prec.sweep(contest, tmp_path / "stopped", progress=watcher)
    assert (watcher.runs, watcher.rounds) == (2, 5)
    assert digests(runs) == digests(p2prec.sweep(contest, tmp_path / "straight"))


def test_a_cell_runs_again_only_if_something_that_decides_it_changed(grid, tmp_path, monkeypatch):
    out, home = tmp_path / "out", tmp_path / "home"
    home.mkdir()
    (home / "mine.py").write_text(PLUGIN)
    pairs = [f"u{user},i{(user * 3 + step) % 30}\n" for user in range(12) for step in range(8)]
    (home / "pairs.csv").write_text("user,item\n" + "".join(pairs))

    def contest(limit):
        data = {"source": str(home / "pairs.csv"), "min_interactions": 1}
        defense = {"name": f"{home}/mine.py:Mine", "limit": limit}
        return grid({"defense": [defense]}) | {"data": data}

    assert begun(contest(1), out) == 2
    home = home.rename(tmp_path / "moved")
    assert begun(contest(1), out, checkpoint={"every": 2}) == 0
    assert begun(contest(0.5), out) == 1
    (home / "mine.py").write_text(f'"""Now with words."""\n# And a comment.\n{PLUGIN}\n\n')
    assert begun(contest(0.5), out) == 0
    (home / "mine.py").write_text(PLUGIN.replace("self.limit", "2 * self.limit"))
    assert begun(contest(0.5), out) == 1
    (home / "pairs.csv").write_text("user,item\n" + "".join(pairs[1:]))
    assert begun(contest(0.5), out) == 2
    monkeypatch.setattr("p2prec.experiment.plan.engine_version", lambda: "99")
    assert begun(contest(0.5), out) == 2


def test_a_failed_cell_stops_no_other(grid, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    defenses = [f"{tmp_path}/mine.py:Broken", "median+trimmed-mean", "clip"]
    contest = grid({"defense": defenses, "attack.target_count": [1, 999]})
    runs = p2prec.sweep(contest, tmp_path / "out")
    assert [run.state for run in runs] == ["done", "failed", "failed", "done"] + ["failed"] * 4
    for run, cause in (runs[1], "no good"), (runs[2], "cannot be chained"), (runs[4], "is 999"):
        assert cause in (run.folder / "failure.txt").read_text()
    assert begun(contest, tmp_path / "out") == 1


def test_an_unforeseen_error_costs_one_cell(grid, tmp_path):
    class Faulty(Watcher):
        def round_done(self, record):
            return 1 / (self.runs - 1)

    contest = grid({"defense": ["clip"]})
    first, second = p2prec.sweep(contest, tmp_path, progress=Faulty())
    assert (first.error, second.state) == ("ZeroDivisionError: division by zero", "done")
    assert begun(contest, tmp_path) == 1
    assert not (first.folder / "failure.txt").exists()


def test_shards_share_the_cells_out_and_merge_by_copying(grid, tmp_path):
    contest = grid({"defense": ["clip"]}, seeds=[0, 1])
    assert [begun(contest, tmp_path / str(i), shard=(i, 3)) for i in (1, 2, 3)] == [2, 1, 1]
    for shard in "123":
        shutil.copytree(tmp_path / shard, tmp_path / "merged", dirs_exist_ok=True)
    assert begun(contest, tmp_path / "merged") == 0


def test_a_dry_run_estimates_what_is_left_and_writes_nothing(grid, tmp_path):
    contest = grid({"attack": ["pamn"]})
    runs = p2prec.estimate(contest, tmp_path / "out")
    assert all(run.seconds > 0 and run.memory_mb > 0 for run in runs) and len(runs) == 2
    assert not (tmp_path / "out").exists()
    p2prec.sweep(contest, tmp_path / "out", shard=(1, 2))
    runs = p2prec.estimate(contest, tmp_path / "out")
    assert [(run.state, run.seconds is None) for run in runs] == [
        ("done", True),
        ("waiting", False),
    ]


def test_clean_runs_that_coincide_run_once(grid, tmp_path):
    axes = {"attack": ["pamn"], "attack.start": [1, 2], "attack.pamn.top": [5]}
    assert begun(grid(axes), tmp_path) == 3


def test_bad_input_is_refused_before_anything_is_written(grid, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(p2prec.InputError, match="needs i from 1 to n"):
        p2prec.sweep(grid({}), out, shard=(0, 2))
    with pytest.raises(p2prec.InputError, match="not in the data"):
        p2prec.sweep(grid({"attack": ["pamn"]}, attack={"targets": "absent"}), out)
    assert not out.exists()
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(p2prec.InputError, match="holds no sweep"):
        p2prec.sweep(grid({}), tmp_path)


def test_cells_share_the_reading_and_the_warm_up_and_keep_their_digests(grid, tmp_path):
    def swept(axes, name, **settings):
        contest = grid(axes, rounds=1, **settings) | {"clean_runs": "none"}
        with (
            mock.patch.object(
                PeerHost, "warm_up", autospec=True, side_effect=PeerHost.warm_up
            ) as w,
            mock.patch.object(sweeping, "read_source", wraps=sweeping.read_source) as read,
        ):
            runs = p2prec.sweep(contest, tmp_path / name)
        with mock.patch("p2prec.experiment.warm_ups._name", return_value=None):
            assert digests(runs) == digests(p2prec.sweep(contest, tmp_path / f"{name}-apart"))
        return read.call_count, w.call_count

    assert swept({"attack": list(ROLES["attack"].builtin)}, "attacks") == (1, 1)
    assert swept({"defense": ["clip", "ucsu", "bounded"]}, "seeds", seeds=[0, 1]) == (1, 2)
    assert swept({"defense": ["clip", "union", "median"]}, "losses") == (1, 2)
    assert swept({"training.negatives": [1, 2]}, "training") == (1, 2)


@pytest.mark.parametrize(
    ("settings", "cells", "nodes", "expected"),
    [
        ({}, 4, [(2, 8)], [2] * 4),
        ({}, 3, [(2, 8)], [2, 2, 0]),
        ({}, 3, [(2, 8), (2, 8)], [4] * 3),
        ({}, 3, [(64, 99)], [0] * 3),
        ({}, 4, [(2, 1.3)], [0] * 4),
        ({"storage.memory_gb": 1.3}, 4, [(2, 8)], [0] * 4),
        ({"actors": 2}, 4, [(2, 8)], [0] * 4),
        ({"topology": "federated"}, 3, [(64, 99)], [64] * 3),
    ],
)
def test_which_cells_run_side_by_side(tiny_plan, settings, cells, nodes, expected):
    plans = [tiny_plan({"actors": "auto"} | settings)] * cells
    nodes = [Node(cores, int(gb * 1e9), 0, "") for cores, gb in nodes]
    assert side_by_side.at_once(plans, nodes) == expected


@pytest.mark.parametrize(
    ("settings", "actors"),
    [({}, 0), ({"address": "head:1"}, 1), ({"defense": "union"}, 4), ({"actors": 3}, 3)],
)
def test_a_light_federated_run_is_not_spread(tiny_plan, settings, actors):
    plan = tiny_plan({"topology": "federated", "actors": "auto"} | settings)
    assert (plan.actors([Node(4, 10**10, 0, "")]), plan.needs_ray) == (actors, actors > 0)
