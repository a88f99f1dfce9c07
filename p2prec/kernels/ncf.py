"""NCF's scores and BPR gradient in one compiled pass.

`widths` is (dim, *layers). The user's half of the first layer is the same for every item, so
it is folded into that layer's bias. Activations are stored layer by layer, row by row.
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
)
from p2prec.kernels.rows import add_scaled, copy, dot
from p2prec.kernels.simd import LANES, at, fma, inline, kernel, load, splat, store, where_greater

# Rows that pass through all the layers together, while they are in the nearest cache.
_BLOCK = 48

_workspace = torch.empty(0).numpy()


def _work(widths: np.ndarray, rows: int, network: int) -> np.ndarray:
    """Aligned scratch memory. A kernel holds the interpreter lock, so one serves all."""
    global _workspace
    size = (rows + 4 * _BLOCK) * (sum(widths.tolist()) + 2) + network
    if len(_workspace) < size:
        _workspace = torch.empty(2 * size).numpy()
    return _workspace


def scores(
    widths: np.ndarray, user: np.ndarray, network: np.ndarray, items: np.ndarray
) -> torch.Tensor:
    out = np.empty(len(items) + _BLOCK, np.float32)
    _forward(widths, user, network, items, _work(widths, 0, 0), out, False)
    return torch.from_numpy(out[: len(items)])


def gradient(
    widths: np.ndarray,
    local: Sequence[torch.Tensor],
    positives: torch.Tensor,
    negatives: torch.Tensor,
) -> list[torch.Tensor]:
    """`local` and the result are (user, network, items)."""
    user, network, items = (part.numpy() for part in local)
    out = [torch.empty_like(part) for part in local]
    work = _work(widths, len(items), len(network))
    indices = positives.numpy(), negatives.numpy()
    _gradient(widths, user, network, items, *indices, work, *(part.numpy() for part in out))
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
) -> None:
    """Scores into `out`. With `keep`, each block's activations stay in `work`."""
    dim, starts, per_block = widths[0], _offsets(widths), _BLOCK * widths.sum()
    first_bias = at(work, 0)
    copy(first_bias, at(network, starts[0] + dim * widths[1]), widths[1])
    for k in range(dim):
        add_scaled(first_bias, at(network, k * widths[1]), user[k], widths[1])
    for first in range(0, len(items), _BLOCK):
        real = min(_BLOCK, len(items) - first)
        rows = -(-real // TILE) * TILE
        below = at(work, widths[1] + keep * (first // _BLOCK) * per_block)
        copy(below, at(items, first * dim), real * dim)
        for i in range(real * dim, rows * dim):
            below[i] = 0
        for layer in range(len(widths) - 1):
            inputs, outputs = widths[layer], widths[layer + 1]
            above = at(below, _BLOCK * inputs)
            bias = at(network, starts[layer] + inputs * outputs) if layer else first_bias
            weights = at(network, starts[layer])
            rectified_product(above, below, weights, rows, outputs, inputs, bias)
            below = above
        for i in range(real):
            out[first + i] = dot(at(below, i * widths[-1]), at(network, starts[-1]), widths[-1])


@kernel
def _score_gradient(scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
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
def _gradient(
    widths: np.ndarray,
    user: np.ndarray,
    network: np.ndarray,
    items: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    work: np.ndarray,
    d_user: np.ndarray,
    d_network: np.ndarray,
    d_items: np.ndarray,
) -> None:
    dim, last, starts = widths[0], widths[-1], _offsets(widths)
    per_block, blocks = _BLOCK * widths.sum(), -(-len(items) // _BLOCK)
    scores = np.zeros(blocks * _BLOCK, np.float32)
    _forward(widths, user, network, items, work, scores, True)
    slopes = _score_gradient(scores, positives, negatives)

    deltas = at(work, widths[1] + blocks * per_block)
    transposed = at(deltas, per_block)
    for layer in range(len(widths) - 1):
        inputs, outputs = widths[layer], widths[layer + 1]
        source, target = at(network, starts[layer]), at(transposed, starts[layer])
        for j in range(outputs):
            for k in range(inputs):
                target[j * inputs + k] = source[k * outputs + j]

    d_network[:] = 0
    for block in range(blocks):
        first = block * _BLOCK
        real = min(_BLOCK, len(items) - first)
        rows = -(-real // TILE) * TILE
        activations, place = at(work, widths[1] + block * per_block), per_block - _BLOCK * last
        top = at(deltas, place), at(activations, place), at(slopes, first)
        _pull(*top, at(network, starts[-1]), at(d_network, starts[-1]), rows, last)
        for layer in range(len(widths) - 2, -1, -1):
            inputs, outputs = widths[layer], widths[layer + 1]
            delta, d_weights = at(deltas, place), at(d_network, starts[layer])
            place -= _BLOCK * inputs
            below, backward = at(activations, place), at(transposed, starts[layer])
            add_transposed_product(d_weights, below, delta, inputs, outputs, rows)
            if layer:
                gate = below, at(d_weights, -inputs)
                gated_product(at(deltas, place), delta, backward, rows, inputs, outputs, *gate)
            else:
                product(deltas, delta, backward, rows, inputs, outputs)
        copy(at(d_items, first * dim), deltas, real * dim)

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
