from math import log2

import numpy as np
import pytest

from p2prec.data.dataset import ItemLists
from p2prec.results.metrics import accuracy, exposure, most_popular


def test_accuracy_by_hand():
    lists = np.array([[4, 1, 7], [0, 2, 3], [5, 6, -1], [1, 2, 3]])
    held_out = ItemLists.of([[1, 7], [0, 5, 6, 8], [9], []])
    # Hits at ranks 2 and 3; at rank 1; none. The last user has nothing to find.
    first = (1 / log2(3) + 1 / 2) / (1 + 1 / log2(3))
    second = 1 / (1 + 1 / log2(3) + 1 / 2)
    assert accuracy(lists, held_out) == pytest.approx(
        {
            "recall@3": (1 + 1 / 4) / 3,
            "precision@3": (2 / 3 + 1 / 3) / 3,
            "hit@3": 2 / 3,
            "ndcg@3": (first + second) / 3,
        }
    )


def test_an_empty_place_is_not_the_previous_users_last_item():
    scores = accuracy(np.array([[0, 1], [0, -1]]), ItemLists.of([[9], [9]]))
    assert set(scores.values()) == {0}


def test_without_held_out_items_there_is_no_figure():
    assert accuracy(np.array([[0]]), ItemLists.of([[]])) == {}


def test_exposure_is_averaged_over_targets_among_those_who_never_had_them():
    lists, targets = np.array([[7, 8], [7, 1], [2, 3], [8, -1]]), np.array([7, 8, 9])
    unexposed = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 0], [1, 0, 0]], bool)
    assert exposure(lists, targets, unexposed) == pytest.approx({"er@2": (2 / 4 + 1 / 3) / 2})
    assert exposure(lists, targets[2:], unexposed[:, 2:]) == {}


def test_most_popular_hides_each_users_own_items():
    seen = [ItemLists.of([[3], [], [0, 1, 3]]), ItemLists.of([[1], [], []])]
    counts = np.array([2, 5, 2, 9])
    drawn = [most_popular(counts, seen, 2, np.random.default_rng(s)).tolist() for s in range(9)]
    assert all(lists[1:] == [[3, 1], [2, -1]] for lists in drawn)
    assert {tuple(lists[0]) for lists in drawn} == {(0, 2), (2, 0)}, "equal counts go by lot"
