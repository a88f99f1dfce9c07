"""What a recommendation model must define."""

from __future__ import annotations

from functools import cache, cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from p2prec.deferred import torch
from p2prec.method import Method
from p2prec.models.pairs import Pairs


class Local(NamedTuple):
    """The parameters that one local pass touches, or their gradients."""

    user: torch.Tensor
    """(dim,)."""

    network: torch.Tensor
    """Flat; `Model.unpack` names its parts."""

    items: torch.Tensor
    """(touched, dim): the vectors of `Pairs.rows`."""


class Model(Method):
    """Define `score`, and `initial_network` if there are weights. Autograd does the rest."""

    sequential: ClassVar[bool] = False
    """Whether it reads the order of a history, and so needs ordered data."""

    dim: int = Field(32, ge=1, le=4096)
    """Length of the user and item vectors."""

    def initial_network(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The shared weights by name. Weight decay skips names that end in "bias"."""
        return {}

    def encode(
        self, user: torch.Tensor, network: torch.Tensor, history: torch.Tensor
    ) -> torch.Tensor:
        """The (dim,) vector that stands for a user, given their (history, dim) item vectors."""
        return user

    def score(self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        """The logits (n,) of `items` (n, dim) for an encoded user."""
        raise NotImplementedError(f"{type(self).__name__} must define score.")

    def loss(self, local: Local, pairs: Pairs, key: int | None) -> torch.Tensor:
        """Mean BPR. `key` seeds any dropout, and is None where there must be none."""
        user = self.encode(local.user, local.network, local.items[pairs.history])
        scores = self.score(user, local.network, local.items)
        return bpr(scores[pairs.positives, None], scores[pairs.negatives])

    def gradient(self, local: Local, pairs: Pairs, key: int) -> Local:
        """The gradient of `loss`. A model may override this with something faster."""
        leaves = Local(*(part.detach().requires_grad_() for part in local))
        loss = self.loss(leaves, pairs, key)
        return Local(*torch.autograd.grad(loss, leaves, materialize_grads=True))

    def rank_scores(
        self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor
    ) -> torch.Tensor:
        """`score` without autograd. A model may override this with something faster."""
        with torch.no_grad():
            return self.score(user, network, items)

    def examples(self, history: int) -> int:
        """How many positives the loss takes from a history this long: an upload's weight."""
        return history

    def computes_as(self, other: type[Model]) -> bool:
        """Whether no subclass has changed the mathematics of `other`, so that its kernels hold."""
        return _same_mathematics(type(self), other)

    @cached_property
    def layout(self) -> dict[str, tuple[int, ...]]:
        """The shape of each named part of the flat network."""
        weights = self.initial_network(np.random.default_rng(0))
        return {name: np.shape(weight) for name, weight in weights.items()}

    @cached_property
    def sizes(self) -> list[int]:
        return [int(np.prod(shape)) for shape in self.layout.values()]

    def unpack(self, network: torch.Tensor) -> dict[str, torch.Tensor]:
        """Named views of the flat network."""
        parts = zip(self.layout.items(), network.split(self.sizes), strict=True)
        return {name: part.view(shape) for (name, shape), part in parts}


@cache
def _same_mathematics(kind: type[Model], other: type[Model]) -> bool:
    hooks = "initial_network", "encode", "score", "loss"
    return all(getattr(kind, hook) is getattr(other, hook) for hook in hooks)


def bpr(positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
    """The mean of -ln sigmoid(positive - negative) over pairs (Rendle et al. 2009)."""
    return torch.nn.functional.softplus(negative - positive).mean()
