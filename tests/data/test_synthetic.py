import numpy as np
import pytest

from p2prec.data import synthetic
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
        {"users": 10**6, "items": 10**6},
    ],
)
def test_a_population_past_the_limit_is_refused(size):
    with pytest.raises(InputError, match="limit"):
        load(DataSettings(**size), 0)


@pytest.mark.parametrize("pick", [synthetic.race, synthetic.redraw])
def test_items_are_picked_by_weight_without_repeats(pick, monkeypatch):
    monkeypatch.setattr(synthetic, "CELLS_PER_BLOCK", 9000)
    users, popularity = 40_000, np.array([1, 20, 3, 2, 10.0])
    main = np.arange(users) % 2
    tastes = synthetic.Tastes(popularity, np.array([0, 2, 1, 0, 2]), main, np.ones(users, int))
    picks = pick(tastes, np.full(users, 2), np.random.default_rng(0)).reshape(users, 2)
    for group, weights in enumerate(np.array([[31, 20, 21, 62, 10], [1, 20, 111, 2, 10]])):
        first = weights / weights.sum()
        expected = np.outer(first / (1 - first), first) * (1 - np.eye(5))
        seen = np.bincount(picks[main == group] @ [5, 1], minlength=25) / (users / 2)
        assert seen == pytest.approx(expected.ravel(), abs=0.01)


def test_a_population_costs_its_interactions_and_not_its_cells():
    dataset = load(DataSettings(users=30_000, items=200_000, mean_interactions=4), 0)
    assert (dataset.users, dataset.items) == (30_000, 200_000)
    assert not any("repeat" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("size", "fingerprint"),
    [
        ({}, "d756aba27a5d59741546ee79c5918b82"),
        ({"users": 9, "items": 10, "groups": 30}, "5b2f308eefd1bbc70450db3212d1c434"),
        (
            {"users": 50, "items": 100000, "mean_interactions": 30},
            "1f2e0f3a3e12a47b7ae3d9ec42b4e0c7",
        ),
        (
            {"users": 300, "items": 90, "groups": 1, "population_seed": 4},
            "c600fe27ce8465e518c23c33e898cbae",
        ),
    ],
)
def test_released_populations_stay_the_same(size, fingerprint):
    assert load(DataSettings(**size), 0).fingerprint == fingerprint
