"""A-hum: attack with hard user mining (Rong et al. 2022), following the authors' code."""

from __future__ import annotations

from pydantic import Field

from p2prec.attacks.a_ra import RandomApproximation
from p2prec.attacks.base import score_each
from p2prec.interfaces import Adversary
from p2prec.late import torch


class HardUserMining(RandomApproximation):
    """As a-ra, but first moves each random user towards disliking the targets.

    Each random u takes `mining_steps` steps u <- u - `mining_step` * dL/du, on L = mean over
    targets t of -ln(1 - sigmoid(score(u, t))).
    """

    mining_steps: int = Field(30, ge=0)
    """Plain steps on -ln(1 - prediction), with the model frozen."""

    mining_step: float = Field(0.001, gt=0)
    """Their size."""

    def approximate_users(self, peer: Adversary) -> torch.Tensor:
        users = super().approximate_users(peer)
        network, targets = peer.network, peer.item_vectors(peer.targets)
        for _ in range(self.mining_steps):
            scores = score_each(peer, users.requires_grad_(), network, targets)
            loss = torch.nn.functional.softplus(scores).mean(dim=1).sum()
            users = users.detach() - self.mining_step * torch.autograd.grad(loss, users)[0]
        return users
