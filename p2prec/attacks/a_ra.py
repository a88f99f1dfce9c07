"""A-ra: attack with random approximation (Rong et al. 2022), following the authors' code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.attacks.base import Attack
from p2prec.attacks.promotion import gradient_through_scores
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class RandomApproximation(Attack):
    """Raises the targets' predictions for random user vectors."""

    users: int = Field(10, ge=1)
    """Vectors drawn each round."""

    def approximate_users(self, peer: Adversary) -> torch.Tensor:
        return peer.random_users(self.users)

    def craft(self, peer: Adversary) -> Gradient:
        def loss(scores: torch.Tensor) -> torch.Tensor:
            return -torch.nn.functional.logsigmoid(scores).mean()

        return gradient_through_scores(peer, self.approximate_users(peer), peer.targets, loss)
