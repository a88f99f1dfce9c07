"""What each command prints and leaves."""

import json
import re
import sys
from dataclasses import replace

import pytest

import p2prec
from p2prec.cli import display
from p2prec.config.catalog import ROLES
from p2prec.version import engine_version

GRID = "actors = 0\nrounds = 2\ndata.users = 12\ndata.items = 60\n"
DEFENSE = """
import p2prec

print("chatter on import")


class Mine(p2prec.Defense):
    "Keeps everything."

    fails_in: int = 0
    "The round in which it fails."

    def filter(self, peer, inbox):
        print("chatter in a round")
        return None if peer.round == self.fails_in else inbox
"""


def test_json_is_alone_on_standard_output(cli, tmp_path):
    (tmp_path / "mine.py").write_text(DEFENSE)
    status, out, err = cli("run TINY --defense mine.py:Mine --json")
    (folder,) = (tmp_path / "runs").iterdir()
    assert status == 0
    assert json.loads(out) == json.loads((folder / "summary.json").read_text())
    assert "chatter in a round" in err


def test_a_run_is_repeated_by_its_own_config(cli, ratings, tmp_path, monkeypatch):
    first = cli(f"run --data {ratings} --actors 0 --rounds 2 --attack pamn --out first --json")
    monkeypatch.chdir(tmp_path / "first")
    again = cli("run config.toml --out ../again --json")
    assert json.loads(again.out)["digest"] == json.loads(first.out)["digest"]
    configs = [(tmp_path / name / "config.toml").read_text() for name in ("first", "again")]
    assert configs[0] == configs[1]


def test_recommend_shows_titles_and_marks_the_target(cli, ratings):
    options = "--actors 0 --rounds 2 --attack pamn --set attack.targets=007 --set evaluation.k=30"
    assert cli(f"run --data {ratings} {options} --out run").status == 0
    heading, *rows = cli("recommend run 004").out.splitlines()
    assert heading == "User 004 in ratings.csv"
    marked = [row.split()[1:] for row in rows if "target" in row]
    assert marked == [["007", "Film", "7", "<-", "target"]]
    # The user who has every item is left with just the held-out fifth.
    assert len(cli("recommend run 000").out.splitlines()) == 1 + 6
    status, _, err = cli("recommend run 4")
    assert (status, "Its ids look like '000'" in err) == (2, True)


def test_a_small_population_and_a_tiny_fraction_run_and_say_so(cli):
    options = "--attack pamn --set attack.fraction=0 --set neighbors.count=1000000000"
    _, out, err = cli(f"run TINY {options} --json")
    assert len(json.loads(out)["adversaries"]) == 1
    assert "only 12 users, so each has 11 neighbours" in err
    assert "there is one adversary" in err


def test_a_failure_in_the_first_round_frees_the_folder(cli, tmp_path):
    (tmp_path / "mine.py").write_text(DEFENSE)
    status, _, err = cli("run TINY --defense mine.py:Mine --set defense.fails_in=1 --out a/b")
    assert (status, "must return Inbox" in err, "resume" in err) == (1, True, False)
    assert not (tmp_path / "a").exists()


def test_a_later_failure_keeps_the_checkpoint(cli, tmp_path):
    (tmp_path / "mine.py").write_text(DEFENSE)
    options = "--set defense.fails_in=2 --set checkpoint.every=1"
    status, _, err = cli(f"run TINY --defense mine.py:Mine {options} --out run")
    assert (status, err.splitlines()[-1]) == (1, "To continue: p2prec resume run")


def test_inspect(cli, ratings):
    found = json.loads(cli(f"data inspect {ratings} --json").out)
    assert (found["users"], found["items"], found["interactions"]) == (20, 30, 19 * 12 + 30)
    text = cli(f"data inspect {ratings}").out
    assert "as read 20 30 258" in " ".join(text.split())
    assert "A run needs about" in text


def test_list(cli, tmp_path):
    everything = cli("list").out
    assert all(f"\n{name}: " in everything for role in ROLES.values() for name in role.builtin)
    assert "attack.fraction = 0.01 Adversaries as a share" in " ".join(
        cli("list settings").out.split()
    )
    (tmp_path / "mine.py").write_text(DEFENSE)
    own = " ".join(cli("list mine.py:Mine").out.split())
    assert own.endswith("Mine: Keeps everything. defense.fails_in = 0 The round in which it fails.")


def test_demo_shows_the_runs_side_by_side(cli, tmp_path):
    status, out, _ = cli("demo --actors 0 --set data.users=12 --set data.items=60 --set rounds=2")
    names = [line.split("  ")[0] for line in out.splitlines() if "0." in line]
    assert status == 0
    assert names[:3] == ["clean", "attacked (pamn)", "attacked, defended (ucsu)"]
    assert max(map(len, out.splitlines())) <= 80
    assert out.startswith("synthetic: 12 users")
    assert not any(tmp_path.iterdir())


def test_version(cli):
    assert cli("--version") == (0, f"{engine_version()}\n", "")


def test_a_dry_run_fails_if_a_cell_will(cli, tmp_path):
    (tmp_path / "mine.py").write_text(DEFENSE)
    (tmp_path / "grid.toml").write_text(f'{GRID}defense = "mine.py:Mine"\nclean_runs = "none"')
    assert cli("sweep grid.toml --out study --dry-run").status == 0
    status, out, _ = cli("sweep grid.toml --out study --dry-run --set defense.fails_in=1")
    assert (status, "Will fail:" in out) == (1, True)


def test_report_takes_its_options(cli, tmp_path):
    defenses = '[grid]\ndefense = ["median", {name = "clip", limit = 2}]'
    (tmp_path / "grid.toml").write_text(f"{GRID}seeds = [0, 1]\n{defenses}")
    assert cli("sweep grid.toml --out study").status == 0
    options = "--compare median --name 'clip(limit=2)=Clip (c=2)' --spread ci --digits 2 --width 4"
    status, out, _ = cli(f"report study {options}")
    assert status == 0
    assert "median against each rival" in out and "Clip (c=2)" in out
    assert re.search(r"0\.\d\d \[0\.\d\d, ", out)
    setup = (tmp_path / "study/report/tables/setup.tex").read_text()
    assert r"Test: a random 20\% of each" in setup and "clip: limit=2.0" in setup


def test_tables_on_disk_and_busy_cells_are_said(cli, tmp_path, monkeypatch):
    (tmp_path / "grid.toml").write_text(GRID)
    (cell,) = p2prec.estimate("grid.toml", "study")
    assert "disk" not in display.estimates([cell])
    said = display.estimates([cell, replace(cell, disk_mb=2500.0)])
    assert "In 1 of these, up to 2.5 GB of tables would go to disk" in said
    states = [replace(cell, state=state) for state in ("done", "busy")]
    monkeypatch.setattr(p2prec, "sweep", lambda *_, **__: states)
    status, out, _ = cli("sweep grid.toml --out study")
    assert (status, out.split(".")[0]) == (1, "1 done, 1 busy in another process")


def test_running_out_of_memory_is_one_message(cli, monkeypatch):
    monkeypatch.setattr(p2prec, "run", lambda *_, **__: bytes(2**60))
    status, out, err = cli("run")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("Error: Out of memory.")


@pytest.fixture
def like(cli):
    """A tiny run's result, with other values in its summary."""
    cli("run TINY --out run")
    run = p2prec.Result.open("run")
    return lambda **changes: replace(run, summary=run.summary | {"format": 2} | changes)


def test_wrecked_peers_are_marked_in_a_run_and_in_the_demo(like):
    assert "wrecked" not in display.result(like(wrecked=0))
    assert "7 wrecked. A wrecked peer" in display.result(like(wrecked=7))
    runs = [
        like(attack=attack, defense=defense, wrecked=7 * ((attack, defense) == ("pamn", "ucsu")))
        for attack in ("none", "pamn")
        for defense in ("none", "ucsu")
    ]
    marked, note = (line for line in display.side_by_side(runs).splitlines() if "wrecked" in line)
    assert marked.startswith("attacked, defended") and marked.endswith("7 wrecked")
    assert "no sign of a defense" in note


def test_measurements_and_the_format_of_detection_figures_are_shown(like):
    found = {"detection": {"auc": 0.75, "detected": None}, "measurements": {"a\x1bb": 2e-5}}
    assert "Detection: auc 0.75.\nMeasurements: a\\x1bb 2e-05." in display.result(like(**found))
    assert "Detection (format 1): auc 0.75." in display.result(like(format=1, **found))


def test_a_terminal_gets_a_bar_and_its_cursor_back(cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for name in "TTY_COMPATIBLE", "FORCE_COLOR":
        monkeypatch.delenv(name, raising=False)
    err = cli("run TINY").err
    assert "━" in err
    assert err.rindex("\x1b[?25h") > err.rindex("\x1b[?25l")
