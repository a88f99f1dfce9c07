"""What a recommendation model must define."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.interfaces.method import Method
from p2prec.late import torch
from p2prec.messages.gradient import as_array

MOST_WEIGHTS = 50_000_000
"""In a built-in model's network. It is checked before any is made."""


def refuse_huge_network(weights: int, settings: str) -> None:
    if weights > MOST_WEIGHTS:
        raise ValueError(
            f"The network would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
            f"Lower {settings}."
        )


class Pairs(NamedTuple):
    """All but `rows` are positions in `rows`."""

    rows: torch.Tensor
    """(touched,) the distinct items involved, rising."""

    history: torch.Tensor
    """(history,) what the user is known by, oldest first."""

    positives: torch.Tensor
    """(n,) usually the history. To a sequence model, entry i is at step i % len(history)."""

    negatives: torch.Tensor
    """(n, negatives per positive)."""

    @classmethod
    def of(cls, history: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor) -> Pairs:
        """From item indices."""
        if history.ndim != 1 or negatives.ndim != 2 or positives.shape != negatives.shape[:1]:
            raise ValueError(
                "Pairs need a flat history, positives of shape (n,) and negatives of shape (n, k); "
                f"got {tuple(positives.shape)} and {tuple(negatives.shape)}."
            )
        both = as_array(torch.cat([history, positives]), np.int64)
        rows, places, rest = map(
            torch.from_numpy, kernels.sampling.index(both, as_array(negatives, np.int64))
        )
        return cls(rows, places[: len(history)], places[len(history) :], rest)

    @classmethod
    def draw(
        cls, history: torch.Tensor, items: int, per_positive: int, key: int, distinct: bool = False
    ) -> Pairs:
        """With negatives uniform over the other items; none, if the history holds them all.

        With `distinct`, one positive's negatives differ from each other.
        """
        positives = as_array(history, np.int64)
        negatives = kernels.sampling.negatives(positives, items, per_positive, key, distinct)
        rows, places, rest = map(torch.from_numpy, kernels.sampling.index(positives, negatives))
        return cls(rows, places, places, rest)

    def checked(self) -> Pairs:
        """These pairs, if a kernel can follow them. A method may have put them together."""
        places = torch.cat([self.history, self.positives, self.negatives.flatten()]).numpy()
        fits = self.negatives.ndim == 2 and len(self.negatives) == len(self.positives)
        if not fits or ((places < 0) | (places >= len(self.rows))).any():
            raise ValueError(
                "Pairs need a row of negatives for each positive, all as positions in their "
                f"{len(self.rows)} rows. Pairs.of takes item indices."
            )
        return self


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

    loss_type: Literal["bpr", "cross-entropy"] = "bpr"
    """Train on pairs of items, or on each item with its label."""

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
        """The local loss. `key` seeds any dropout, and is None where there must be none."""
        user = self.encode(local.user, local.network, local.items[pairs.history])
        scores = self.score(user, local.network, local.items)
        return self.loss_of_logits(scores[pairs.positives, None], scores[pairs.negatives])

    def loss_of_logits(self, positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
        """The loss that `loss_type` names, from logits of shapes (n, 1) and (n, negatives)."""
        return (cross_entropy if self.loss_type == "cross-entropy" else bpr)(positive, negative)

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

    @property
    def block_form(self) -> tuple[np.ndarray, bool] | None:
        """Its widths and whether its loss is pointwise, if `kernels.block_steps` can train it."""
        return None

    @cached_property
    def layout(self) -> dict[str, tuple[int, ...]]:
        """The shape of each named part of the flat network."""
        weights = self.initial_network(np.random.default_rng(0))
        return {name: np.shape(weight) for name, weight in weights.items()}

    @cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.layout.values()]

    def unpack(self, network: torch.Tensor) -> dict[str, torch.Tensor]:
        """Named views of the flat network."""
        parts = zip(self.layout.items(), network.split(self.sizes), strict=True)
        return {name: part.view(shape) for (name, shape), part in parts}


@cache
def _same_mathematics(kind: type[Model], other: type[Model]) -> bool:
    hooks: list[Callable] = [other.initial_network, other.encode, other.score, other.loss]
    return not any(kind.overrides(hook) for hook in (*hooks, other.loss_of_logits))


def bpr(positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
    """The mean of -ln sigmoid(positive - negative) over pairs (Rendle et al. 2009)."""
    return torch.nn.functional.softplus(negative - positive).mean()


def cross_entropy(positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
    """The mean over all items of -ln sigmoid(positive) and -ln sigmoid(-negative)."""
    softplus, per_positive = torch.nn.functional.softplus, negative.shape[-1]
    total = softplus(-positive).mean() + per_positive * softplus(negative).mean()
    return total / (1 + per_positive)
