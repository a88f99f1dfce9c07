import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.messages.gradient import Gradient


def test_repeated_rows_add_up():
    gradient = Gradient(torch.tensor([4, 1, 4]), torch.tensor([[1.0], [2.0], [3.0]]))
    merged = gradient.merged()
    assert (merged.rows.tolist(), merged.values.tolist()) == ([1, 4], [[2], [4]])
    assert gradient.at(torch.tensor([9, 4, 0, 4, 1])).flatten().tolist() == [0, 4, 0, 4, 2]


@pytest.mark.parametrize("dim", [1, 19, 32])
@pytest.mark.parametrize(("share", "network"), [(0, 0), (0.4, 0), (0.4, 3)])
def test_arithmetic_equals_dense(random_gradient, dim, share, network):
    rng = np.random.default_rng(dim)
    a, b = random_gradient(rng, 20, dim, 3), random_gradient(rng, 20, dim, network, share)
    result = 2 * a - b
    assert_close(result.dense(20), 2 * a.dense(20) - b.dense(20))
    assert_close(result.network, 2 * a.network - (b.network if network else 0))
    assert_close(b.at(torch.arange(20)), b.dense(20))
    assert result.rows.tolist() == sorted({*a.rows.tolist(), *b.rows.tolist()})


@pytest.mark.parametrize(
    ("rows", "shape"), [([-1], (1, 2)), ([0, 1], (1, 2)), ([0], (1, 3)), ([2**32 + 1], (1, 2))]
)
def test_a_sum_refuses_what_its_kernel_cannot_index(rows, shape):
    with pytest.raises(ValueError, match="one row of 2 values"):
        Gradient.of_table(torch.ones(2, 2)) + Gradient(torch.tensor(rows), torch.ones(shape))
