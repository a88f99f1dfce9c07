"""Places peers in the plane so that those who listen to the same senders lie together."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

_NEAREST = 12
_STEPS = 200


def likeness(senders: list[list[int]]) -> np.ndarray:
    """(peers, peers): the cosine of two peers' sets of senders, none of them empty.

    A sample of a large graph keeps few of its edges, but still shows who shares senders.
    """
    owners = np.repeat(np.arange(len(senders)), [len(each) for each in senders])
    columns = np.unique(np.concatenate(senders), return_inverse=True)[1]
    listens = csr_array((np.ones(len(owners), np.float32), (owners, columns)))
    shared = (listens @ listens.T).toarray()
    return shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))


def embed(alike: np.ndarray) -> np.ndarray:
    """(peers, 2) in the unit square: t-SNE's descent, on each peer's nearest others."""
    count = len(alike)
    alike = alike * (1 - np.eye(count, dtype=np.float32))
    nearest = np.sort(alike, axis=1)[:, -min(_NEAREST, count), None]
    pull = np.where(alike >= nearest, alike, 0) + 1e-6
    pull /= pull.sum(axis=1, keepdims=True)
    pull = (pull + pull.T) / (2 * count)
    points = np.random.default_rng(0).normal(0, 0.01, (count, 2)).astype(np.float32)
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        squares = (points**2).sum(axis=1)
        near = 1 / (1 + squares[:, None] + squares - 2 * points @ points.T)
        np.fill_diagonal(near, 0)
        # Clusters form under a strong pull, then open up under a weak one.
        force = ((4 if step < _STEPS // 3 else 0.7) * pull - near / (near.sum() + 1e-9)) * near
        velocity = 0.8 * velocity + count / 2 * (force @ points - force.sum(1)[:, None] * points)
        points += velocity
    return (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9)
