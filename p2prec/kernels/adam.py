"""Adam (Kingma and Ba 2015) on flat float32 arrays, with rates 0.9 and 0.999."""

import math
from typing import Any

import numpy as np

from p2prec.kernels import RUNAWAY
from p2prec.kernels.simd import inline, kernel


@kernel
def rates(number: int, size: float) -> tuple[np.float32, np.float32]:
    """The factors on the mean, and on the root of the mean square, in step `number`."""
    rate = np.float32(size / (1 - 0.9 ** float(number)))
    return rate, np.float32(1 / np.sqrt(1 - 0.999 ** float(number)))


@inline
def moved(
    value: Any, mean: Any, square: Any, slope: Any, rate: Any, correction: Any
) -> tuple[Any, Any, Any, bool]:
    """One value and its moments after a step, and whether they are sound."""
    mean = np.float32(0.9) * mean + np.float32(0.1) * slope
    # An idle moment would decay into the subnormal range, where processors are slow.
    mean = mean if abs(mean) > np.float32(1e-30) else np.float32(0)
    square = np.float32(0.999) * square + np.float32(0.001) * slope * slope
    value -= rate * mean / (math.sqrt(square) * correction + np.float32(1e-8))
    # An overflowed moment would freeze its value unseen.
    return value, mean, square, (abs(value) < np.float32(RUNAWAY)) & (square < np.float32(np.inf))


@kernel
def step(
    values: np.ndarray, moments: np.ndarray, gradient: np.ndarray, number: int, size: float
) -> bool:
    """Step `number`, counted from 1, in place. `moments` is (2, len(values)).

    Returns whether the values are then sound.
    """
    if len(gradient) != len(values):
        raise ValueError("A gradient does not have the size of its parameters.")
    first, second = moments[0], moments[1]
    rate, correction = rates(number, size)
    sound = True
    for i in range(len(values)):
        values[i], first[i], second[i], own = moved(
            values[i], first[i], second[i], gradient[i], rate, correction
        )
        sound &= own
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
