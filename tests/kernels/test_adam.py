import numpy as np
import pytest
import torch

from p2prec.kernels import adam


def test_steps_equal_torch_adam():
    rng = np.random.default_rng(0)
    values, moments = rng.standard_normal(37, np.float32), np.zeros((2, 37), np.float32)
    reference = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([reference], lr=0.01)
    for number in range(1, 41):
        # Down to where epsilon matters.
        gradient = (rng.standard_normal(37) * np.logspace(-9, 2, 37)).astype(np.float32)
        adam.step(values, moments, gradient, number, 0.01)
        reference.grad = torch.tensor(gradient, dtype=torch.float64)
        optimizer.step()
    np.testing.assert_allclose(values, reference.detach(), atol=3e-6)


def test_the_first_step_has_the_step_size_whatever_the_gradient():
    values = np.zeros(3, np.float32)
    adam.step(values, np.zeros((2, 3), np.float32), np.float32([5, -0.01, 0]), 1, 0.5)
    np.testing.assert_allclose(values, [-0.5, 0.5, 0], atol=1e-5)


@pytest.mark.parametrize("stops", [[900], [2, 3, 450, 900]])
def test_coasting_is_stepping_on_zeros_bit_for_bit(stops):
    values, moments = np.ones(5, np.float32), np.zeros((2, 5), np.float32)
    adam.step(values, moments, np.float32([1, -2, 0, 1e-3, 4]), 1, 0.1)
    stepped, stepped_moments = values.copy(), moments.copy()
    for number in range(2, 901):
        size = 0.1 * 0.5 ** (number - 1)
        adam.step(stepped, stepped_moments, np.zeros(5, np.float32), number, size)
    for done, until in zip([1, *stops], stops, strict=False):
        adam.coast(values, moments, done, until, 0.1, 0.5)
    assert not moments[0].any(), "long enough for the momentum to run out"
    np.testing.assert_array_equal(values, stepped)
    np.testing.assert_array_equal(moments, stepped_moments)


def test_a_gradient_of_another_size_is_refused():
    zeros = np.zeros((2, 4), np.float32)
    with pytest.raises(ValueError, match="size"):
        adam.step(np.zeros(4, np.float32), zeros, np.zeros(3, np.float32), 1, 0.1)
