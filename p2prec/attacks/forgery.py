"""Signatures that many users are close to: k-means under the neighbour rule's own similarity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from p2prec.neighbors.base import NeighborRule

_ITERATIONS = 3


def centres(rule: NeighborRule, known: np.ndarray, start: np.ndarray, audience: int) -> np.ndarray:
    """Moves each of `start` to the centre of the `known` signatures that are closest to it.

    With an `audience`, only that many of a group count. An empty group keeps its centre.
    """
    found = start.copy()
    for _ in range(_ITERATIONS):
        similarity = rule.similarity(found, known)
        groups = similarity.argmax(axis=0)
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            closest = members[np.argsort(-similarity[group, members], kind="stable")]
            found[group] = rule.centre(known[closest[: audience or None]])
    return found
