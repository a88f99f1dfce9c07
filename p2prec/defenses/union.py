"""UNION (Yu et al. 2023): a contrastive loss on senders, and a uniformity test on receivers."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Defense, Gradient, Inbox, Pairs, Peer
from p2prec.late import torch


class Union(Defense):
    """Drops the messages that would spread the item vectors unlike the others.

    A sender adds the mean, over its items j, of -ln(exp(e_j . e_p) / (exp(e_j . e_p) + sum of
    exp(e_j . e_k))), where p is another of its items and k runs over `negatives` random ones. A
    receiver scores a message by the mean |e_a - e_b| over sampled items after a step on it alone,
    splits the scores in two, and drops the smaller group if the Gap test finds two.
    """

    weight: float = Field(1.0, ge=0)
    """Of the contrastive loss that benign senders add."""

    negatives: int = Field(15, ge=1, le=1000)
    """Negatives in each of its terms."""

    dropout: float = Field(0.0, ge=0, le=0.9)
    """On the vectors in that loss."""

    sample: int = Field(500, ge=2, le=10_000)
    """Items whose mean distance measures uniformity; the same for all messages of a round."""

    attackers: int = Field(1, ge=0)
    """As in the released code, a group this small is dropped even if the Gap test is silent."""

    def extra_negatives(self) -> int:
        return self.negatives

    def loss_gradient(self, peer: Peer) -> Gradient:
        rows, terms = contrastive_terms(peer.history, peer.items, self.negatives, peer.rng)
        vectors, key = peer.item_vectors(rows), int(peer.rng.integers(2**63))
        term = Gradient(rows, kernels.contrastive.gradient(vectors, terms, self.dropout, key))
        return term if self.weight == 1 else term * self.weight

    def scores(self, peer: Peer, inbox: Inbox) -> np.ndarray:
        """For each message, the mean distance between sampled items after trying it alone."""
        drawn = peer.rng.integers(peer.items, size=self.sample)
        rows, copies = np.unique(drawn, return_counts=True)
        distances = kernels.uniformity.mean_distances(
            peer.try_each(inbox, torch.from_numpy(rows)), copies
        )
        # A huge row overflows to infinity, which the split into groups cannot place.
        return np.minimum(distances, 1e30)

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        scores = self.scores(peer, inbox)
        peer.suspect(inbox.senders, torch.from_numpy(np.abs(scores - np.median(scores))))
        minority = smaller_group(scores)
        if minority.any() and (minority.sum() <= self.attackers or two_groups(scores, peer.rng)):
            return inbox.keep(torch.from_numpy(~minority))
        return inbox


def contrastive_terms(
    history: torch.Tensor, items: int, negatives: int, rng: np.random.Generator
) -> tuple[torch.Tensor, np.ndarray]:
    """The items involved, and for each term the positions among them of (j, p, negatives...)."""
    pairs = Pairs.draw(history, items, negatives, int(rng.integers(2**63)), distinct=True)
    own, count = pairs.positives.numpy(), len(history)
    others = (np.arange(count) + rng.integers(1, max(count, 2), count)) % max(count, 1)
    return pairs.rows, np.column_stack([own, own[others], pairs.negatives.numpy()])


def _within_sums(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sorted rows, the sum of squares as one group, and as two for each place to cut."""
    count = ordered.shape[-1]
    centred = ordered - ordered.mean(axis=-1, keepdims=True)
    whole, left = np.square(centred).sum(axis=-1), np.arange(1, count)
    explained = np.square(centred.cumsum(axis=-1)[..., :-1]) * count / (left * (count - left))
    return whole, whole[..., None] - explained


def smaller_group(scores: np.ndarray) -> np.ndarray:
    """A mask of the smaller side of the best split in two; nobody if there is no such side."""
    if not np.ptp(scores) > 0:
        return np.zeros(len(scores), np.bool_)
    ordered = np.sort(scores)
    low = scores <= ordered[_within_sums(ordered)[1].argmin()]
    balance = 2 * low.sum() - len(scores)
    return (low if balance < 0 else ~low) & (balance != 0)


def two_groups(scores: np.ndarray, rng: np.random.Generator, references: int = 50) -> bool:
    """The Gap test (Tibshirani et al. 2001) of two groups against one."""
    scaled = (scores - scores.min()) / np.ptp(scores)
    one, two = _within_sums(np.sort(np.vstack([scaled, rng.random((references, len(scores)))])))
    logs = np.log(np.maximum([one, two.min(axis=-1)], 1e-30))
    gaps = logs[:, 1:].mean(axis=1) - logs[:, 0]
    return bool(gaps[0] < gaps[1] - logs[1, 1:].std() * np.sqrt(1 + 1 / references))
