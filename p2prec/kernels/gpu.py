"""The GPU's kernels. See `threads` for their first four arguments.

`numbers` is (receivers, senders): the messages in each inbox, and then -1. Message m has the rows
from starts[m] up to starts[m + 1].
"""

import numpy as np

from p2prec.kernels import RUNAWAY, adam
from p2prec.kernels.draws import draw_mask
from p2prec.kernels.threads import Threads

Array = np.ndarray


@Threads
def mark(
    sender: int,
    receiver: int,
    lane: int,
    lanes: int,
    marks: Array,
    numbers: Array,
    starts: Array,
    rows: Array,
) -> None:
    """marks[receiver, item] = 1 for each item that the receiver is sent."""
    message = numbers[receiver, sender]
    if message >= 0:
        for row in range(starts[message] + lane, starts[message + 1], lanes):
            marks[receiver, rows[row]] = 1


@Threads
def accumulate(
    part: int,
    receiver: int,
    lane: int,
    lanes: int,
    sums: Array,
    firsts: Array,
    ranks: Array,
    numbers: Array,
    scales: Array,
    caps: Array,
    cuts: Array,
    rows: Array,
    norms: Array,
    values: Array,
) -> None:
    """Add each row, scaled and then shrunk to its cap, to sums[first + rank - 1] in sender order.

    A part is a range of items. Message m has them in the rows from cuts[m, part] up to the next.
    """
    before = firsts[receiver] - 1
    for j in range(lane, sums.shape[1], lanes):
        for sender in range(numbers.shape[1]):
            message = numbers[receiver, sender]
            if message < 0:
                break
            scale, cap = scales[receiver, sender], caps[receiver, sender]
            for row in range(cuts[message, part], cuts[message, part + 1]):
                factor = cap / norms[row] if scale * norms[row] > cap else scale
                sums[before + ranks[receiver, rows[row]], j] += factor * values[row, j]


@Threads
def sum_largest(
    _: int,
    group: int,
    lane: int,
    lanes: int,
    sums: Array,
    ends: Array,
    counts: Array,
    scales: Array,
    caps: Array,
    norms: Array,
    power: int,
) -> None:
    """For each link, the sum of a power of the `counts` norms before its end, scaled and capped."""
    for link in range(32 * group + lane, min(32 * group + 32, len(sums)), lanes):
        total = 0.0
        for row in range(ends[link] - counts[link], ends[link]):
            norm = np.float64(min(scales[link] * norms[row], caps[link]))
            total += norm if power == 1 else norm * norm
        sums[link] = total


STEP_ROWS = 64
"""In one part of `step_rows`."""


@Threads
def step_rows(
    part: int,
    i: int,
    lane: int,
    lanes: int,
    tables: Array,
    places: Array,
    rows: Array,
    factors: Array,
    firsts: Array,
    values: Array,
    unsound: Array,
) -> None:
    """Row rows[i, k] of the flat table at places[i] gets factors[i, k] * values[firsts[i] + k]."""
    dim, place, first = values.shape[1], places[i], firsts[i]
    for k in range(part * STEP_ROWS, min((part + 1) * STEP_ROWS, rows.shape[1])):
        factor = factors[i, k]
        if factor != 0:
            at = rows[i, k] * dim
            for j in range(lane, dim, lanes):
                value = tables[place, at + j] + factor * values[first + k, j]
                tables[place, at + j] = value
                if not abs(value) < np.float32(RUNAWAY):
                    unsound[i] = 1


@Threads
def step_adam(
    part: int,
    i: int,
    lane: int,
    lanes: int,
    states: Array,
    places: Array,
    slopes: Array,
    rates: Array,
    span: int,
    unsound: Array,
) -> None:
    """states[place] is the values and their two moments. A part is `span` of the values."""
    place, rate, correction = places[i], rates[i, 0], rates[i, 1]
    for j in range(part * span + lane, min((part + 1) * span, slopes.shape[1]), lanes):
        old = states[place, 0, j], states[place, 1, j], states[place, 2, j]
        value, mean, square, sound = adam.moved(*old, slopes[i, j], rate, correction)
        states[place, 0, j], states[place, 1, j], states[place, 2, j] = value, mean, square
        if not sound:
            unsound[i] = 1


@Threads
def keep_bits(
    part: int, i: int, lane: int, lanes: int, bits: Array, keys: Array, keep: float
) -> None:
    """The bits behind `dropout.masks`, 16 in each entry. A part is 128 entries."""
    for k in range(128 * part + lane, min(128 * part + 128, bits.shape[1]), lanes):
        bits[i, k] = draw_mask(keys[i], k, keep)
