"""What each command prints and leaves."""

import json
import sys

from p2prec.config.catalog import ROLES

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
    assert "one is compromised" in err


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
    assert "attack.fraction = 0.01 The share of" in " ".join(cli("list settings").out.split())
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


def test_a_terminal_gets_a_bar_and_its_cursor_back(cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for name in "TTY_COMPATIBLE", "FORCE_COLOR":
        monkeypatch.delenv(name, raising=False)
    err = cli("run TINY").err
    assert "━" in err
    assert err.rindex("\x1b[?25h") > err.rindex("\x1b[?25l")
