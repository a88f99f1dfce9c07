"""The defense that Zhang et al. 2024 give against their own attack, PIECK."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Peer
from p2prec.late import torch


class PieckRegularizer(Defense):
    """Makes a sender's items look like the popular ones, and its user vector unlike them.

    The popular items are the N whose vectors v_k changed most between the sender's first two
    rounds, with weights w_k in proportion to (N - k + 1)^2. With the v_k constant, it takes from
    its loss `item_weight` times the mean, over its other touched items j, of sum w_k cos(v_k, v_j),
    and `user_weight` times sum w_k KL(softmax(u) | softmax(v_k)) / dim.
    """

    tables = 1

    popular: int = Field(10, ge=1)
    """N: how many items count as popular."""

    item_weight: float = Field(0.1, ge=0)
    """The paper's beta. Its 1 for MF ruins recall at the step size that peers take."""

    user_weight: float = Field(1.0, ge=0)
    """The paper's gamma."""

    def loss_gradient(self, peer: Peer) -> Gradient:
        self._mine(peer)
        if "popular" not in peer.state:
            return Gradient(torch.arange(0), torch.zeros(0, peer.model.dim))
        weights, vectors = _popular(peer)
        touched = peer.gradient.rows.numpy()
        rows = torch.from_numpy(touched[(touched != peer.state["popular"][:, None]).all(axis=0)])
        # The weighted sum of cosines is the inner product of a unit vector with this one.
        centre = np.einsum("k,kd", weights, vectors * _inverse_norms(vectors))
        items = peer.item_vectors(rows).numpy()
        inverse = _inverse_norms(items)
        along = np.einsum("jd,d", items, centre)[:, None] * inverse**2
        slopes = (items * along - centre) * (inverse * (self.item_weight / max(len(rows), 1)))
        return Gradient(rows, torch.from_numpy(slopes))

    def user_loss(self, peer: Peer, user: torch.Tensor) -> torch.Tensor:
        if "popular" not in peer.state:
            return torch.zeros(())
        weights, vectors = map(torch.from_numpy, _popular(peer))
        own, theirs = user.log_softmax(dim=0), weights @ vectors.log_softmax(dim=1)
        return own.exp() @ (theirs - own) * (self.user_weight / len(user))

    def _mine(self, peer: Peer) -> None:
        # In warm-up a table moves by its owner's items alone, which says nothing of popularity.
        if peer.round < 1 or "popular" in peer.state:
            return
        if "first" not in peer.state:
            held = peer.held_items()
            peer.state["first"] = [held.int().numpy(), peer.item_vectors(held).half().numpy()]
            return
        rows, first = peer.state.pop("first")
        now = peer.item_vectors(torch.from_numpy(rows).long()).half().float().numpy()
        change = now - first
        ranked = np.argsort(-np.einsum("ij,ij->i", change, change), kind="stable")
        peer.state["popular"] = rows[ranked[: self.popular]].astype(np.int64)


def _popular(peer: Peer) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the present vectors of the popular items."""
    rows = peer.state["popular"]
    weights = np.arange(len(rows), 0, -1, dtype=np.float32) ** 2
    return weights / weights.sum(), peer.item_vectors(torch.from_numpy(rows)).numpy()


def _inverse_norms(vectors: np.ndarray) -> np.ndarray:
    """A column. It is 0 for a vector of zeros, which has no direction."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return 1 / np.where(norms > 1e-8, norms, np.float32(np.inf))
