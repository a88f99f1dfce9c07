import pytest

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(saved):
    """Load file content, unfiltered unless the settings say otherwise."""

    def read(content, name="ratings.csv", **settings):
        settings = {"source": str(saved(content, name)), "min_interactions": 1} | settings
        return load(DataSettings(**settings), seed=0)

    return read


@pytest.fixture
def by_id():
    """One part of a data set as {user id: [item ids]}."""

    def by_id(dataset, part):
        lists = getattr(dataset, part)
        return {
            user: [dataset.item_ids[item] for item in lists[at]]
            for at, user in enumerate(dataset.user_ids)
        }

    return by_id
