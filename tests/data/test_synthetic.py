import numpy as np
import pytest

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError


def dense(lists, items):
    matrix = np.zeros((len(lists), items), dtype=np.float32)
    matrix[lists.owners, lists.items] = 1
    return matrix


@pytest.mark.parametrize(("users", "items"), [(8, 60), (2, 10), (3, 5000)])
def test_the_sizes_asked_for_are_the_sizes_given(users, items):
    dataset = load(DataSettings(users=users, items=items), 0)
    assert (dataset.users, dataset.items) == (users, items)
    assert min(dataset.train.lengths.min(), dataset.test.lengths.min()) >= 1
    assert dataset.synthetic and dataset.ordered and dataset.name == "synthetic"


def test_only_its_own_seed_changes_the_population():
    small = DataSettings(users=20, items=50)
    assert load(small, 0).fingerprint == load(small, 1).fingerprint
    other = DataSettings(users=20, items=50, population_seed=1)
    assert load(other, 0).fingerprint != load(small, 0).fingerprint


def test_neighbours_beat_popularity_and_a_cold_tail_exists():
    dataset = load(DataSettings(), 0)
    train, test = dense(dataset.train, dataset.items), dense(dataset.test, dataset.items)

    def recall(scores):
        top = np.argsort(np.where(train > 0, np.inf, -scores), axis=1)[:, :20]
        return (np.take_along_axis(test, top, axis=1).sum(1) / test.sum(1)).mean()

    unit = train / np.linalg.norm(train, axis=1, keepdims=True)
    similar = unit @ unit.T
    nearest = similar >= np.sort(similar, axis=1)[:, [-51]]
    assert recall(nearest @ train) > 2 * recall(train.sum(0))
    assert (train.sum(0) <= 3).sum() >= 60
    assert dataset.interactions / dataset.users == pytest.approx(60, abs=2)


@pytest.mark.parametrize(
    "size",
    [
        {"users": 10**9},
        {"users": 10**400},
        {"users": 2, "items": 2 * 10**9},
        {"groups": 10**30},
        {"users": 10**5, "items": 10**6},
    ],
)
def test_a_population_past_the_limit_is_refused(size):
    with pytest.raises(InputError, match="limit"):
        load(DataSettings(**size), 0)
