import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from p2prec.messages.gradient import Gradient
from p2prec.precision import Precision
from p2prec.store import DenseStore


@pytest.mark.parametrize("dim", [1, 16, 37])
@pytest.mark.parametrize("precision", [np.float32, np.float16])
def test_a_table_computes_in_single_precision_however_it_is_stored(random_gradient, precision, dim):
    rng = np.random.default_rng(dim)
    table = DenseStore(Precision[precision.__name__].encode(rng.standard_normal((30, dim))))
    before, gradient = (
        table.state().view(precision).astype(np.float32),
        random_gradient(rng, 30, dim),
    )
    assert_array_equal(table.view(), before)
    assert_array_equal(table.read(torch.tensor([29, 0, 29])), before[[29, 0, 29]])
    assert_allclose(table.row_norms(), np.linalg.norm(before, axis=1), rtol=1e-6)

    # A power of two, so that the product is exact and only the sum is rounded.
    table.add(gradient, -0.5)
    after = (before - 0.5 * gradient.dense(30).numpy()).astype(precision)
    assert_array_equal(table.read(), after)

    assert_array_equal(table.take(torch.tensor([3, 7])), after[[3, 7]])
    after[[3, 7]] = 0
    assert_array_equal(table.read(), after)


@pytest.mark.parametrize("row", [-1, 4, 2**32])
def test_an_index_outside_the_table_changes_nothing(row):
    table, rows = DenseStore(np.zeros((4, 2), np.float32)), torch.tensor([0, row])
    with pytest.raises(IndexError):
        table.read(rows)
    with pytest.raises(IndexError):
        table.add(Gradient(rows, torch.ones(2, 2)))
    assert not table.read().any()


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="shape"):
        DenseStore(np.zeros((4, 2), np.float32)).add(Gradient.of_table(torch.ones(4, 3)))


@pytest.mark.parametrize("precision", [Precision.float32, Precision.float16])
@pytest.mark.parametrize("column", [3, 17])
@pytest.mark.parametrize(
    ("value", "sound"), [(999, True), (-1000, False), (1e30, False), (np.nan, False)]
)
def test_a_step_says_whether_its_rows_are_sound(precision, column, value, sound):
    values = torch.ones(3, 19)
    values[1, column] = value
    assert DenseStore(precision.zeros(3, 19)).add(Gradient.of_table(values)) is sound
