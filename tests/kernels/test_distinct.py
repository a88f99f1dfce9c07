import numpy as np
import pytest
import torch

from p2prec.kernels import fan_in, sampling
from p2prec.kernels.distinct import distinct
from p2prec.kernels.draws import draw_below

# No array with an entry for each item of this catalogue fits in memory.
VAST = 2**50


@pytest.mark.parametrize("items", [1, 64, 65, 4000, 100_000, VAST, 2**63 - 1])
@pytest.mark.parametrize("length", [0, 1, 7, 500])
def test_distinct_equals_unique(items, length):
    rng = np.random.default_rng(length)
    given = rng.choice(np.append(rng.integers(items, size=length), [0, items - 1]), length)
    for found, expected in zip(distinct(given), np.unique(given, return_inverse=True), strict=True):
        assert found.tolist() == expected.tolist()


def test_a_negative_item_is_refused():
    with pytest.raises(IndexError, match="negative"):
        distinct(np.array([3, -1]))


def test_index_gives_positions_among_the_distinct_items():
    found = sampling.index(np.array([VAST, 5]), np.array([[9, 5], [0, 9]]))
    assert [part.tolist() for part in found] == [[0, 5, 9, VAST], [3, 1], [[2, 1], [0, 2]]]


def plain_negatives(history, items, per_positive, key, differ):
    own = set(history)
    crowded = 2 * len(own) > items
    pool = sorted(set(range(items)) - own) if crowded else range(items)
    drawn, draws = [[] for _ in history], 0
    for row in drawn:
        while len(row) < per_positive:
            item, draws = pool[draw_below(key, draws, len(pool))], draws + 1
            if item not in own and not (differ and item in row):
                row.append(item)
    return drawn


@pytest.mark.parametrize("differ", [False, True])
@pytest.mark.parametrize("items", [50, 200, 700, 5000, 2**31])
def test_negatives_equal_plain_rejection(items, differ):
    rng = np.random.default_rng(items)
    for key in range(8):
        # Multiples of a power of two all want the same slot of the hash table.
        for history in rng.choice(min(items, 5000), 40, replace=False), np.arange(40) * 512 % items:
            expected = plain_negatives(history.tolist(), items, 6, key, differ)
            assert sampling.negatives(history, items, 6, key, differ).tolist() == expected


def test_a_sparse_sum_needs_no_room_for_the_catalogue():
    rows = np.int32([[2, 2**31 - 1], [0, 2]])
    values = np.float32([[[1], [2]], [[4], [8]]])
    where = (np.array([message.ctypes.data for message in part]) for part in (rows, values))
    none = np.zeros(0, np.float32)
    batch = fan_in.Batch(*where, np.array([2, 2]), np.float32([1, 0.5]), none, none)
    found, sums = fan_in.sum_rows(batch, VAST, 1)
    assert found.tolist() == [0, 2, 2**31 - 1]
    assert torch.equal(sums, torch.tensor([[2.0], [5.0], [2.0]]))
