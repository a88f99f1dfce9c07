"""Bad input: status 2, one short line, and nothing left behind."""

import subprocess
import sys

import pytest

FILES = {"broken.toml": "rounds = [", "odd.toml": "[neighbors]\nfile = 3", "empty.toml": ""}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rn", "No such command 'rn'"),
        ("run --atack pamn", "No such option: --atack"),
        ("sweep empty.toml", "Missing option '--out'"),
        ("data", "Missing command"),
        ("run --defense ucus", "Did you mean 'ucsu'?"),
        ("run --rounds 0", "rounds cannot be '0'"),
        ("run --actors -1", "auto, per-user or a whole number"),
        ("run --set out=x", "Unknown setting 'out'"),
        ("run --set attack.fraction=0.99 TINY", "leaves none of the 12 users benign"),
        ("run --set attack.targets=007 TINY", "attack.targets names '007'"),
        ("audit --out a", "Missing option '--defense'"),
        ("audit --out a --defense clpi", "Did you mean 'clip'?"),
        ("audit --out a --defense clip --set attack.fraction=0.2", "decides attack.fraction."),
        ("audit --out a --defense clip --set seed=3", "decides seed."),
        ("audit --out a --defense clip --set neighbors.accept_unlisted=true", "is fixed"),
        ("audit --out a --defense clip --data missing.csv", "no file or folder 'missing.csv'"),
        ("audit --out . --defense clip", "is not empty"),
        ("run missing.toml", "Cannot read missing.toml"),
        ("run broken.toml", "broken.toml is not valid TOML"),
        ("run odd.toml", "Unknown setting 'neighbors.file'"),
        ("run ratings.csv", "give it as --data"),
        ("run --data missing.csv --out new/deep", "no file or folder 'missing.csv'"),
        ("run --data ratings.csv", "--set data.user_column"),
        ("run --address nowhere --out new/deep", "HOST:PORT"),
        ("run --actors per-user --set storage.memory_gb=8", "1,000 actors"),
        ("run --out ratings.csv", "ratings.csv is a file"),
        ("run --out .", "is not empty"),
        ("sweep empty.toml --out ratings.csv/study", "ratings.csv is a file"),
        ("sweep empty.toml --out study --shard 2", "--shard takes I/N"),
        ("sweep empty.toml --out study --set shard=1", "Unknown setting 'shard'"),
        ("report . --name ucsu", "--name takes OLD=NEW"),
        ("report . --spread se", "--spread"),
        ("report . --digits 0", "digits cannot be 0"),
        ("resume missing", "holds no run"),
        ("recommend missing 1", "holds no finished run"),
        ("data inspect missing.csv --json", "no file or folder"),
        ("list clp", "Did you mean 'clip'?"),
    ],
)
def test_bad_input(cli, ratings, tmp_path, line, message):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("Error: ")
    assert message in err
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, "ratings.csv"}


def test_an_existing_run_is_not_touched(cli, tmp_path):
    cli("run TINY --out first")
    before = {path: path.read_bytes() for path in (tmp_path / "first").iterdir()}
    status, _, err = cli("run TINY --seed 1 --out first")
    assert (status, "already holds a run" in err) == (2, True)
    assert {path: path.read_bytes() for path in (tmp_path / "first").iterdir()} == before


def test_help_and_config_errors_load_no_heavy_library(tmp_path):
    script = """
import sys
from p2prec.cli.main import main

lines = (
    "--help",
    "list",
    "list settings",
    "run --attack pamm",
    "run --attack pamn --defense ucsu --set defense.share=2",
    "run --topology federated --model sasrec --set evaluation.kk=3",
    "sweep missing.toml --out study",
    "data inspect x.csv --set data.split=middle",
)
statuses = [main(line.split()) for line in lines]
print(statuses, sorted({"torch", "numba", "polars", "ray"} & sys.modules.keys()))
"""
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out.splitlines()[-1] == "[0, 0, 0, 2, 2, 2, 2, 2] []"
