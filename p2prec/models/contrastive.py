"""The contrastive loss of UNION (Yu et al. 2023), which spreads item vectors apart.

For a training item j, another of the user's items p, and negatives k, the term is
-ln(exp(e_j . e_p) / (exp(e_j . e_p) + sum of exp(e_j . e_k))). The loss is the mean of the terms.
"""

from collections.abc import Callable

import numpy as np
import torch

from p2prec.compiled.rows import add_product_of, add_scaled, dot, multiply
from p2prec.compiled.simd import at, kernel
from p2prec.messages.gradient import Gradient
from p2prec.models import dropout
from p2prec.models.pairs import Pairs


def draw(
    history: torch.Tensor, items: int, negatives: int, rng: np.random.Generator
) -> tuple[torch.Tensor, np.ndarray]:
    """The items involved, and for each term the positions among them of (j, p, negatives...)."""
    pairs = Pairs.draw(history, items, negatives, int(rng.integers(2**63)), distinct=True)
    own, count = pairs.positives.numpy(), len(history)
    others = (np.arange(count) + rng.integers(1, max(count, 2), count)) % max(count, 1)
    return pairs.rows, np.column_stack([own, own[others], pairs.negatives.numpy()])


def gradient(
    history: torch.Tensor,
    items: int,
    read: Callable[[torch.Tensor], torch.Tensor],
    negatives: int,
    rate: float,
    rng: np.random.Generator,
) -> Gradient:
    """`read` gives the vectors of items, and `rate` is the dropout on each vector looked up."""
    rows, terms = draw(history, items, negatives, rng)
    vectors = read(rows)
    out, shape = torch.zeros_like(vectors), (terms.shape[1], vectors.shape[1])
    key = int(rng.integers(2**63))
    masks = dropout.masks(key, rate, len(terms), *shape) if rate else torch.ones(1, *shape)
    _gradient(vectors.numpy(), terms, masks.numpy(), np.empty(shape, np.float32), out.numpy())
    return Gradient(rows, out)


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
