"""Neural collaborative filtering (He et al. 2017), as Equation 3 of the PAMN paper."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from p2prec import kernels
from p2prec.interfaces import Local, Model, Pairs
from p2prec.interfaces.model import refuse_huge_network
from p2prec.late import torch
from p2prec.messages.gradient import as_array


class NCF(Model):
    """A ReLU network over the joined user and item vectors.

    score(u, i) = h . relu(... relu([p_u, e_i] W_0 + b_0) ... W_n + b_n)
    """

    layers: tuple[PositiveInt, ...] = Field((64, 32, 16), min_length=1)
    """Widths of the hidden layers. Fastest when these and `dim` are multiples of 16."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        weights = sum(a * b for a, b in pairwise((2 * self.dim, *self.layers)))
        refuse_huge_network(weights, "model.layers")
        return self

    def initial_network(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        def he_uniform(inputs: int, *outputs: int) -> np.ndarray:
            return rng.uniform(-1, 1, (inputs, *outputs)) * np.sqrt(6 / inputs)

        weights = {}
        for layer, (inputs, outputs) in enumerate(pairwise((2 * self.dim, *self.layers))):
            weights[f"{layer}.weight"] = he_uniform(inputs, outputs)
            weights[f"{layer}.bias"] = np.zeros(outputs)
        return weights | {"output": he_uniform(self.layers[-1])}

    def score(self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        weights = self.unpack(network)
        hidden = torch.cat([user.expand_as(items), items], dim=-1)
        for layer in range(len(self.layers)):
            hidden = (hidden @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]).relu()
        return hidden @ weights["output"]

    def gradient(self, local: Local, pairs: Pairs, key: int) -> Local:
        if self._widths is None:
            return super().gradient(local, pairs, key)
        labels = pairs.positives, pairs.negatives, self.loss_type == "cross-entropy"
        return Local(*kernels.ncf.gradient(self._widths, local, *labels))

    def rank_scores(
        self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor
    ) -> torch.Tensor:
        # The kernel checks no bounds, so torch gets whatever does not fit, and says what is wrong.
        fits = user.shape == items.shape[1:] == (self.dim,) and len(network) == sum(self.sizes)
        if self._widths is None or not fits:
            return super().rank_scores(user, network, items)
        arrays = (as_array(part, np.float32) for part in (user, network, items))
        return kernels.ncf.scores(self._widths, *arrays)

    @property
    def block_form(self) -> tuple[np.ndarray, bool] | None:
        if self._widths is None or self.overrides(NCF.gradient):
            return None
        return self._widths, self.loss_type == "cross-entropy"

    @cached_property
    def _widths(self) -> np.ndarray | None:
        """The widths, if the kernel can compute this model."""
        widths = np.array([self.dim, *self.layers])
        return widths if self.computes_as(NCF) and not (widths % 16).any() else None
