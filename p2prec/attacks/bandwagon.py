"""The bandwagon attack, as in the FedRecAttack release."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec.attacks.base import Shilling
from p2prec.interfaces import Adversary
from p2prec.late import torch


class Bandwagon(Shilling):
    """Trains honestly on a false history of the targets, a few popular items and random ones.

    It sends the gradient of the mean, over that history's items i and random items j, of -ln
    sigmoid(score(u, i) - score(u, j)).
    """

    popular: int = Field(3, ge=0)
    """Items drawn from the most popular tenth. The rest are drawn from all."""

    def fillers(self, peer: Adversary, ranked: torch.Tensor, count: int) -> torch.Tensor:
        # Ranks are kept, not items, so that a guess at popularity can improve.
        if "ranks" not in peer.state:
            tenth = min(peer.items // 10, len(ranked))
            top = peer.rng.choice(tenth, min(self.popular, count, tenth), replace=False)
            others = np.delete(np.arange(len(ranked)), top)
            rest = peer.rng.choice(others, count - len(top), replace=False)
            peer.state["ranks"] = torch.from_numpy(np.concatenate([top, rest]))
        return ranked[peer.state["ranks"]]
