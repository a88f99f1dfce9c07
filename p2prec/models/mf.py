"""Matrix factorisation."""

from __future__ import annotations

from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Local, Model, Pairs
from p2prec.late import torch


class MF(Model):
    """The inner product of the user and item vectors, without biases.

    score(u, i) = p_u . e_i
    """

    dropout: float = Field(0.0, ge=0, le=0.9)
    """Applied to the three vectors of each training pair, with a new mask for each."""

    def score(self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        return items @ user

    def loss(self, local: Local, pairs: Pairs, key: int | None) -> torch.Tensor:
        if key is None or not self.dropout:
            return super().loss(local, pairs, key)
        user_mask, positive_mask, negative_mask = self._masks(pairs, key).unbind(2)
        users = local.user * user_mask
        positives = local.items[pairs.positives, None] * positive_mask
        negatives = local.items[pairs.negatives] * negative_mask
        return self.loss_of_logits((users * positives).sum(-1), (users * negatives).sum(-1))

    def gradient(self, local: Local, pairs: Pairs, key: int) -> Local:
        if not self.computes_as(MF):
            return super().gradient(local, pairs, key)
        masks = self._masks(pairs, key) if self.dropout else None
        pointwise = self.loss_type == "cross-entropy"
        user, items = kernels.mf.gradient(
            local.user, local.items, pairs.positives, pairs.negatives, masks, pointwise
        )
        return Local(user, local.network, items)

    def _masks(self, pairs: Pairs, key: int) -> torch.Tensor:
        return kernels.dropout.masks(key, self.dropout, *pairs.negatives.shape, 3, self.dim)
