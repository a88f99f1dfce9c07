"""NCF's scores and gradient in one compiled pass.

`widths` is (dim, *layers). The user's half of the first layer is the same for every item, so
it is folded into that layer's bias. Activations are stored layer by layer, row by row.

One user's items mostly switch on the same units, so about four in ten are zero for a whole block
of rows. The products pass over those, which changes no sum.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from p2prec.kernels.matmul import (
    TILE,
    add_transposed_product,
    gated_product,
    product,
    rectified_product,
    transpose,
)
from p2prec.kernels.rows import add_scaled, copy, dot
from p2prec.kernels.simd import LANES, at, fma, inline, kernel, load, splat, store, where_greater

# Rows that pass through all the layers together, while they are in cache.
_BLOCK = 96

# While the parameters' squares add up to less, no activation overflows.
_TAME = 1e8

_workspace = torch.empty(0).numpy()


def workspace_for(widths: np.ndarray, rows: int, network: int) -> np.ndarray:
    """Aligned scratch memory. A kernel holds the interpreter lock, so one serves all."""
    global _workspace
    size = (rows + 4 * _BLOCK) * (sum(widths.tolist()) + 2) + 2 * network
    if len(_workspace) < size:
        _workspace = torch.empty(2 * size).numpy()
    return _workspace


def scores(
    widths: np.ndarray, user: np.ndarray, network: np.ndarray, items: np.ndarray
) -> torch.Tensor:
    out = np.empty(len(items), np.float32)
    _forward(widths, user, network, items, workspace_for(widths, 0, 0), out, False)
    return torch.from_numpy(out)


def gradient(
    widths: np.ndarray,
    local: Sequence[torch.Tensor],
    positives: torch.Tensor,
    negatives: torch.Tensor,
    pointwise: bool,
) -> list[torch.Tensor]:
    """`local` and the result are (user, network, items). `pointwise`: cross-entropy, not BPR."""
    user, network, items = (part.numpy() for part in local)
    out = [torch.empty_like(part) for part in local]
    work = workspace_for(widths, len(items), len(network))
    labels = positives.numpy(), negatives.numpy(), pointwise
    gradient_into(widths, user, network, items, *labels, work, *(part.numpy() for part in out))
    return out


@kernel
def _offsets(widths: np.ndarray) -> np.ndarray:
    """Where each layer's weights start in the network; the last entry is the output vector."""
    starts = np.empty(len(widths), np.int64)
    starts[0] = widths[0] * widths[1]
    for layer in range(len(widths) - 1):
        starts[layer + 1] = starts[layer] + (widths[layer] + 1) * widths[layer + 1]
    return starts


@kernel
def _forward(
    widths: np.ndarray,
    user: np.ndarray,
    network: np.ndarray,
    items: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores into `out`. With `keep`, each block's activations stay in `work`.

    Returns, for each block kept, every layer's units with the live ones first, and their numbers.
    """
    dim, starts, units = widths[0], _offsets(widths), widths.sum()
    kept = -(-len(items) // _BLOCK) if keep else 1
    lists, counts = np.empty((kept, units), np.int64), np.empty((kept, len(widths)), np.int64)
    squares = dot(user, user, dim) + dot(network, network, len(network))
    if keep:
        squares += dot(items, items, items.size)
    # Zero times infinity is NaN, and a model that has diverged must show it.
    floor = 0 if squares < _TAME else -1
    first_bias, totals = at(work, 0), at(work, widths[1])
    copy(first_bias, at(network, starts[0] + dim * widths[1]), widths[1])
    for k in range(dim):
        add_scaled(first_bias, at(network, k * widths[1]), user[k], widths[1])
    for first in range(0, len(items), _BLOCK):
        real, block = min(_BLOCK, len(items) - first), keep * (first // _BLOCK)
        rows = -(-real // TILE) * TILE
        below, live = at(work, (2 + block * _BLOCK) * units), at(lists, block * units)
        copy(below, at(items, first * dim), real * dim)
        # Padding repeats a row, so that it switches on no other units.
        for i in range(real * dim, rows * dim):
            below[i] = below[i - dim]
        counts[block, 0] = dim
        for k in range(dim):
            live[k] = k
        for layer in range(len(widths) - 1):
            inputs, outputs = widths[layer], widths[layer + 1]
            above, weights = at(below, _BLOCK * inputs), at(network, starts[layer])
            bias = at(weights, inputs * outputs) if layer else first_bias
            for lane in range(0, outputs, LANES):
                store(totals, lane, splat(0))
            shape, count = (rows, outputs, inputs), counts[block, layer]
            rectified_product(above, below, weights, shape, live, count, bias, totals)
            below, live = above, at(live, inputs)
            counts[block, layer + 1] = _list_live(live, totals, outputs, floor)
        for i in range(real):
            out[first + i] = dot(at(below, i * widths[-1]), at(network, starts[-1]), widths[-1])
    return lists, counts


@inline
def _list_live(listed: Any, totals: Any, width: int, floor: int) -> int:
    """List the units whose total is above `floor`, rising, then the rest. Returns how many are."""
    count = 0
    for unit in range(width):
        listed[count] = listed[width - 1 - unit + count] = unit
        count += totals[unit] > np.float32(floor)
    return count


@kernel
def _bpr_slopes(scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    slopes = np.zeros(len(scores), np.float32)
    one, share = np.float32(1), np.float32(1 / negatives.size)
    for i, positive in enumerate(positives):
        for j in range(negatives.shape[1]):
            negative = negatives[i, j]
            slope = share / (one + np.exp(scores[positive] - scores[negative]))
            slopes[negative] += slope
            slopes[positive] -= slope
    return slopes


@kernel
def _cross_entropy_slopes(
    scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray
) -> np.ndarray:
    slopes = np.zeros(len(scores), np.float32)
    one, share = np.float32(1), np.float32(1 / (positives.size + negatives.size))
    for i, positive in enumerate(positives):
        slopes[positive] -= share / (one + np.exp(scores[positive]))
        for j in range(negatives.shape[1]):
            slopes[negatives[i, j]] += share / (one + np.exp(-scores[negatives[i, j]]))
    return slopes


@kernel
def gradient_into(
    widths: np.ndarray,
    user: np.ndarray,
    network: np.ndarray,
    items: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    pointwise: bool,
    work: np.ndarray,
    d_user: np.ndarray,
    d_network: np.ndarray,
    d_items: np.ndarray,
) -> None:
    dim, last, starts, units = widths[0], widths[-1], _offsets(widths), widths.sum()
    per_block, blocks = _BLOCK * units, -(-len(items) // _BLOCK)
    scores = np.zeros(blocks * _BLOCK, np.float32)
    # A literal True would compile the forward pass a second time.
    lists, counts = _forward(widths, user, network, items, work, scores, np.bool_(True))
    if pointwise:
        slopes = _cross_entropy_slopes(scores, positives, negatives)
    else:
        slopes = _bpr_slopes(scores, positives, negatives)

    # Weights and their gradients are held transposed: a unit that is not live is then a row.
    deltas = at(work, 2 * units + blocks * per_block)
    backward = at(deltas, per_block)
    d_backward = at(backward, len(network))
    for layer in range(len(widths) - 1):
        start = starts[layer]
        transpose(at(backward, start), at(network, start), widths[layer], widths[layer + 1])
    for i in range(len(network)):
        d_network[i] = d_backward[i] = 0

    for block in range(blocks):
        first = block * _BLOCK
        real = min(_BLOCK, len(items) - first)
        rows = -(-real // TILE) * TILE
        activations, unit = at(work, 2 * units + block * per_block), units - last
        top = at(deltas, _BLOCK * unit), at(activations, _BLOCK * unit), at(slopes, first)
        _pull(*top, at(network, starts[-1]), at(d_network, starts[-1]), rows, last)
        for layer in range(len(widths) - 2, -1, -1):
            inputs, start = widths[layer], starts[layer]
            delta, live = at(deltas, _BLOCK * unit), at(lists, block * units + unit)
            extent = (rows, inputs, widths[layer + 1]), live, counts[block, layer + 1]
            unit -= inputs
            below, d_below = at(activations, _BLOCK * unit), at(deltas, _BLOCK * unit)
            add_transposed_product(at(d_backward, start), delta, below, *extent)
            if layer:
                d_bias = at(d_network, start - inputs)
                gated_product(d_below, delta, at(backward, start), *extent, below, d_bias)
            else:
                product(d_below, delta, at(backward, start), *extent)
        copy(at(d_items, first * dim), deltas, real * dim)

    for layer in range(len(widths) - 1):
        start = starts[layer]
        transpose(at(d_network, start), at(d_backward, start), widths[layer + 1], widths[layer])
    d_first_bias = at(d_network, starts[0] + dim * widths[1])
    for k in range(dim):
        add_scaled(at(d_network, k * widths[1]), d_first_bias, user[k], widths[1])
        d_user[k] = dot(at(network, k * widths[1]), d_first_bias, widths[1])


@inline
def _pull(
    delta: Any, top: Any, slopes: Any, output: Any, d_output: Any, rows: int, width: int
) -> None:
    """Pass the scores' slopes back through the output vector and the last ReLU.

    The last layer's bias lies just before the output vector, and gets its gradient here too.
    """
    zero = splat(0)
    for lane in range(0, width, LANES):
        weights = load(output, lane)
        d_weights, d_bias = load(d_output, lane), load(d_output, lane - width)
        for i in range(rows):
            active, slope = load(top, i * width + lane), splat(slopes[i])
            gated = where_greater(active, zero, slope * weights, zero)
            store(delta, i * width + lane, gated)
            d_weights, d_bias = fma(slope, active, d_weights), d_bias + gated
        store(d_output, lane, d_weights)
        store(d_output, lane - width, d_bias)
