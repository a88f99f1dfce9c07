from pathlib import Path

import pytest

import p2prec
from p2prec.experiment.progress import Progress

TINY = """
rounds = 8
data = { users = 8, items = 60 }
attack = { name = "pamn", fraction = 0.25 }
defense.name = "ucsu"
neighbors = { count = 3, refresh_every = 3 }
network.delay = 2
checkpoint.every = 2
"""


class After(Progress):
    """Does something once, when a round is done and before that round's checkpoint."""

    def __init__(self, round, action):
        self.round, self.action = round, action

    def round_done(self, record):
        if record["round"] == self.round:
            self.round = None
            self.action()


@pytest.fixture(scope="session")
def after():
    return After


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A config file: eight users under PAMN and UCSU, with messages in flight between rounds."""
    path = tmp_path_factory.mktemp("config") / "tiny.toml"
    path.write_text(TINY)
    return path


@pytest.fixture(scope="session")
def digest(tiny):
    """Of an unbroken run of `tiny`, without Ray."""
    return p2prec.run(tiny, actors=0, checkpoint={"every": 0}).summary["digest"]


@pytest.fixture
def interrupted(tiny, tmp_path):
    """Makes a run folder whose run was stopped after the given round."""

    def stop():
        raise KeyboardInterrupt

    def run(round=7, config=tiny, **settings):
        out = tmp_path / "run"
        with pytest.raises(KeyboardInterrupt):
            p2prec.run(config, out=out, actors=0, progress=After(round, stop), **settings)
        return out

    return run
