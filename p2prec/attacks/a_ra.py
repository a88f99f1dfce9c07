"""A-ra: attack with random approximation (Rong et al. 2022), following the authors' code."""

from __future__ import annotations

from pydantic import Field

from p2prec.attacks.base import gradient_through_scores
from p2prec.interfaces import Adversary, Attack, Gradient
from p2prec.late import torch


class RandomApproximation(Attack):
    """Raises the targets' predictions for random user vectors.

    It sends the gradient of the mean, over random u and targets t, of -ln sigmoid(score(u, t)).
    """

    users: int = Field(10, ge=1)
    """Vectors drawn each round."""

    def approximate_users(self, peer: Adversary) -> torch.Tensor:
        return peer.random_users(self.users)

    def craft(self, peer: Adversary) -> Gradient:
        def loss(scores: torch.Tensor) -> torch.Tensor:
            return -torch.nn.functional.logsigmoid(scores).mean()

        return gradient_through_scores(peer, self.approximate_users(peer), peer.targets, loss)
