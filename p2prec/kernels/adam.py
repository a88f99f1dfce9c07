"""Adam (Kingma and Ba 2015) on flat float32 arrays, with rates 0.9 and 0.999."""

import numpy as np

from p2prec.kernels import RUNAWAY
from p2prec.kernels.simd import kernel


@kernel
def step(
    values: np.ndarray, moments: np.ndarray, gradient: np.ndarray, number: int, size: float
) -> bool:
    """Step `number`, counted from 1, in place. `moments` is (2, len(values)).

    Returns whether the values are then sound. An overflowed moment would freeze its value unseen.
    """
    if len(gradient) != len(values):
        raise ValueError("A gradient does not have the size of its parameters.")
    first, second = moments[0], moments[1]
    rate = np.float32(size / (1 - 0.9 ** float(number)))
    correction = np.float32(1 / np.sqrt(1 - 0.999 ** float(number)))
    sound = True
    for i in range(len(values)):
        slope = gradient[i]
        mean = np.float32(0.9) * first[i] + np.float32(0.1) * slope
        # An idle moment would decay into the subnormal range, where processors are slow.
        mean = mean if abs(mean) > np.float32(1e-30) else np.float32(0)
        square = np.float32(0.999) * second[i] + np.float32(0.001) * slope * slope
        first[i], second[i] = mean, square
        values[i] -= rate * mean / (np.sqrt(square) * correction + np.float32(1e-8))
        sound &= (abs(values[i]) < np.float32(RUNAWAY)) & (square < np.float32(np.inf))
    return sound


@kernel
def coast(
    values: np.ndarray, moments: np.ndarray, done: int, until: int, size: float, decay: float
) -> None:
    """The steps after `done` up to `until` with a zero gradient: momentum alone."""
    zero = np.zeros(len(values), np.float32)
    for number in range(done + 1, until + 1):
        if not moments[0].any():
            # Nothing moves any more; only the second moment still fades.
            for i in range(len(values)):
                moments[1, i] *= np.float32(0.999)
        else:
            step(values, moments, zero, number, size * decay ** float(number - 1))
