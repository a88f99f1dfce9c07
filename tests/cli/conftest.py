import shlex
import signal
from typing import NamedTuple

import pytest

from p2prec.cli.main import main

TINY = "--actors 0 --rounds 2 --set data.users=12 --set data.items=60"


class Said(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. TINY in it stands for a tiny run's options."""

    def call(line):
        status = main(shlex.split(line.replace("TINY", TINY)))
        return Said(status, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    yield call
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def ratings(tmp_path):
    """20 users and 30 titled items, in columns whose names say nothing. User 000 has them all."""
    rows = [
        f"{user:03},{item % 30:03},Film {item % 30}\n"
        for user in range(20)
        for item in (range(3 * user, 3 * user + 12) if user else range(30))
    ]
    (tmp_path / "ratings.csv").write_text("".join(["who,what,title\n", *rows]))
    return "ratings.csv --set data.user_column=1 --set data.item_column=2"
