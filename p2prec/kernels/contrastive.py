"""The gradient of UNION's contrastive loss in one compiled pass."""

import numpy as np
import torch

from p2prec.kernels import dropout
from p2prec.kernels.rows import add_product_of, add_scaled, dot, multiply
from p2prec.kernels.simd import at, kernel


def gradient(vectors: torch.Tensor, terms: np.ndarray, rate: float, key: int) -> torch.Tensor:
    """Each row of `terms` is (anchor, positive, negatives...), as positions in `vectors`."""
    out, shape = torch.zeros_like(vectors), (terms.shape[1], vectors.shape[1])
    masks = dropout.masks(key, rate, len(terms), *shape) if rate else torch.ones(1, *shape)
    _gradient(vectors.numpy(), terms, masks.numpy(), np.empty(shape, np.float32), out.numpy())
    return out


@kernel
def _gradient(
    vectors: np.ndarray, terms: np.ndarray, masks: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    width, dim = work.shape
    shares, pull = np.empty(width - 1, np.float32), np.empty(dim, np.float32)
    anchor = at(work, 0)
    for term in range(len(terms)):
        mask = at(masks, term % len(masks) * width * dim)
        for i in range(width):
            multiply(at(work, i * dim), at(vectors, terms[term, i] * dim), at(mask, i * dim), dim)
        highest, total = np.float32(-np.inf), np.float32(0)
        for i in range(1, width):
            shares[i - 1] = dot(anchor, at(work, i * dim), dim)
            highest = max(highest, shares[i - 1])
        for i in range(width - 1):
            shares[i] = np.exp(shares[i] - highest)
            total += shares[i]
        pull[:] = 0
        for i in range(1, width):
            slope = (shares[i - 1] / total - (i == 1)) / len(terms)
            add_scaled(pull, at(work, i * dim), slope, dim)
            add_product_of(at(out, terms[term, i] * dim), anchor, at(mask, i * dim), slope, dim)
        add_product_of(at(out, terms[term, 0] * dim), pull, mask, 1, dim)
