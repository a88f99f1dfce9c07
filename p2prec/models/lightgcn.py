"""LightGCN (He et al. 2020) on a user's own graph, as in Yuan et al. 2023."""

from __future__ import annotations

from p2prec import kernels
from p2prec.interfaces import Local, Model, Pairs
from p2prec.late import torch


class LightGCN(Model):
    """One layer of LightGCN on the user's own graph: a star of their items, not the whole graph.

    score(u, i) = (p_u + sum of e_j / sqrt(h)) / 2 . e_i, where j runs over the user's h items.
    """

    item_term: bool = False
    """In training, add p_u / sqrt(h) to the user's own items. Ranked items never have that term."""

    def encode(
        self, user: torch.Tensor, network: torch.Tensor, history: torch.Tensor
    ) -> torch.Tensor:
        return (user + history.sum(dim=0) * _edge(len(history))) / 2

    def score(self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        return items @ user

    def loss(self, local: Local, pairs: Pairs, key: int | None) -> torch.Tensor:
        if not self.item_term:
            return super().loss(local, pairs, key)
        user = self.encode(local.user, local.network, local.items[pairs.history])
        term = (local.user * _edge(len(pairs.history))).expand(len(pairs.history), -1)
        scores = self.score(user, local.network, local.items.index_add(0, pairs.history, term))
        return self.loss_of_logits(scores[pairs.positives, None], scores[pairs.negatives])

    def gradient(self, local: Local, pairs: Pairs, key: int) -> Local:
        if self.item_term or not self.computes_as(LightGCN):
            return super().gradient(local, pairs, key)
        # It is matrix factorisation with the encoded user, whose slope then passes to its parts.
        user = self.encode(local.user, local.network, local.items.index_select(0, pairs.history))
        labels = pairs.positives, pairs.negatives, None, self.loss_type == "cross-entropy"
        slope, items = kernels.mf.gradient(user, local.items, *labels)
        shared = slope.expand(len(pairs.history), -1)
        items.index_add_(0, pairs.history, shared, alpha=_edge(len(pairs.history)) / 2)
        return Local(slope / 2, local.network, items)


def _edge(history: int) -> float:
    """The weight of each edge of the star: 1 / sqrt(the user's degree * an item's degree of 1)."""
    return max(history, 1) ** -0.5
