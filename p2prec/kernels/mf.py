"""The gradient of matrix factorisation in one compiled pass."""

import numpy as np
import torch

from p2prec.kernels.rows import add_product_of, add_scaled, dot, multiply
from p2prec.kernels.simd import at, kernel


def gradient(
    user: torch.Tensor,
    items: torch.Tensor,
    positives: torch.Tensor,
    negatives: torch.Tensor,
    masks: torch.Tensor | None,
    pointwise: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """For the user and the items. `masks` is (positives, negatives per positive, 3, dim).

    With `pointwise`, the loss is cross-entropy and not BPR.
    """
    out = torch.empty_like(user), torch.empty_like(items)
    given = user.numpy(), items.numpy(), positives.numpy(), negatives.numpy(), pointwise
    work = np.empty(3 * len(given[0]), np.float32)
    flat = np.ones_like(work) if masks is None else masks.numpy().reshape(-1)
    _gradient(*given, flat, work, out[0].numpy(), out[1].numpy())
    return out


@kernel
def _gradient(
    user: np.ndarray,
    items: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    pointwise: bool,
    masks: np.ndarray,
    work: np.ndarray,
    d_user: np.ndarray,
    d_items: np.ndarray,
) -> None:
    dim, per_positive = len(user), negatives.shape[1]
    d_user[:], d_items[:] = 0, 0
    stride = 3 * dim if len(masks) > 3 * dim else 0
    dropped, gap, worse = at(work, 0), at(work, dim), at(work, 2 * dim)
    for i in range(len(positives)):
        for j in range(per_positive):
            mask = at(masks, (i * per_positive + j) * stride)
            positive, negative = positives[i] * dim, negatives[i, j] * dim
            multiply(dropped, at(user, 0), mask, dim)
            multiply(gap, at(items, positive), at(mask, dim), dim)
            multiply(worse, at(items, negative), at(mask, 2 * dim), dim)
            if pointwise:
                # A positive is met once with each of its negatives, and counts once in all.
                count = negatives.size * (1 + per_positive)
                slope = -1 / (count * (1 + np.exp(dot(dropped, gap, dim))))
                push = per_positive / (count * (1 + np.exp(-dot(dropped, worse, dim))))
                add_product_of(at(d_user, 0), worse, mask, push, dim)
            else:
                add_scaled(gap, worse, -1, dim)
                slope = -1 / (negatives.size * (1 + np.exp(dot(dropped, gap, dim))))
                push = -slope
            add_product_of(at(d_user, 0), gap, mask, slope, dim)
            add_product_of(at(d_items, positive), dropped, at(mask, dim), slope, dim)
            add_product_of(at(d_items, negative), dropped, at(mask, 2 * dim), push, dim)
