"""SASRec (Kang and McAuley 2018). The encoder is shared, and aggregated like the item table."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from p2prec import kernels
from p2prec.interfaces import Local, Model, Pairs
from p2prec.interfaces.model import refuse_huge_network
from p2prec.late import torch


class SASRec(Model):
    """Causal self-attention over the user's latest items. It has no use for the user vector.

    score(u, i) = s . e_i, where s is the last state after `blocks` rounds of x <- x +
    attention(norm(x)) and x <- x + feedforward(norm(x)), from x = sqrt(dim) * e + position, and a
    last norm.
    """

    sequential = True

    dim: int = Field(64, ge=1, le=4096)
    """Length of the item vectors and width of the encoder."""

    length: int = Field(200, ge=1)
    """How many of the latest items it reads."""

    blocks: int = Field(2, ge=1, le=1000)
    """Attention blocks."""

    heads: int = Field(1, ge=1)
    """Attention heads; must divide `dim`."""

    dropout: float = Field(0.2, ge=0, le=0.9)
    """On the input and on the output of each sublayer."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"model.heads ({self.heads}) must divide model.dim ({self.dim}).")
        weights = (self.length + 5 * self.blocks * self.dim) * self.dim
        refuse_huge_network(weights, "model.length, model.blocks or model.dim")
        return self

    def initial_network(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        dim = self.dim

        def xavier(rows: int, copies: int = 1) -> np.ndarray:
            return rng.uniform(-1, 1, (copies * rows, dim)) * np.sqrt(6 / (rows + dim))

        weights = {"positions": xavier(self.length)}
        for block in range(self.blocks):
            for layer, copies in ("attend", 3), ("inner", 1), ("outer", 1):
                weights[f"{block}.{layer}.weight"] = xavier(dim, copies)
                weights[f"{block}.{layer}.bias"] = np.zeros(copies * dim)
        for norm in range(2 * self.blocks + 1):
            weights[f"norm{norm}.weight"], weights[f"norm{norm}.bias"] = np.ones(dim), np.zeros(dim)
        return weights

    def examples(self, history: int) -> int:
        return max(min(history - 1, self.length), 0)

    def encode(
        self, user: torch.Tensor, network: torch.Tensor, history: torch.Tensor
    ) -> torch.Tensor:
        if not len(history):
            return torch.zeros_like(user)
        return self._states(network, history[-self.length :], None)[-1]

    def score(self, user: torch.Tensor, network: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        return items @ user

    def loss(self, local: Local, pairs: Pairs, key: int | None) -> torch.Tensor:
        """The loss at every step, each item being predicted from those before it."""
        count = len(pairs.history)
        steps = self.examples(count)
        if not steps:
            # With nothing to predict from, fall back on the one item as its own context.
            return super().loss(local, pairs, key)
        read = local.items.index_select(0, pairs.history[-steps - 1 : -1])
        states = self._states(local.network, read, key)
        choices = torch.cat([pairs.positives[:, None], pairs.negatives], dim=1)
        choices = choices.view(-1, count, choices.shape[1])[:, -steps:]
        vectors = local.items.index_select(0, choices.flatten()).view(*choices.shape, -1)
        scores = (vectors * states[:, None]).sum(-1)
        return self.loss_of_logits(scores[..., :1], scores[..., 1:])

    def _states(self, network: torch.Tensor, read: torch.Tensor, key: int | None) -> torch.Tensor:
        """(steps, dim): the user after each of the item vectors in `read`."""
        weights, steps, functional = self.unpack(network), len(read), torch.nn.functional
        sites = 2 * self.blocks + 1
        masks = None
        if key is not None and self.dropout:
            masks = kernels.dropout.masks(key, self.dropout, sites, steps, self.dim)

        def parts(name: str) -> tuple[torch.Tensor, torch.Tensor]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        def norm(hidden: torch.Tensor, site: int) -> torch.Tensor:
            return functional.layer_norm(hidden, (self.dim,), *parts(f"norm{site}"))

        def dropped(hidden: torch.Tensor, site: int) -> torch.Tensor:
            return hidden if masks is None else hidden * masks[site]

        hidden = dropped(torch.add(weights["positions"][-steps:], read, alpha=self.dim**0.5), -1)
        for block in range(self.blocks):
            projected = functional.linear(norm(hidden, 2 * block), *parts(f"{block}.attend"))
            query, keys, values = projected.view(1, steps, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, keys, values, is_causal=True)
            hidden = hidden + dropped(attended.transpose(1, 2).reshape(steps, -1), 2 * block)
            inner = functional.linear(norm(hidden, 2 * block + 1), *parts(f"{block}.inner")).relu()
            outer = functional.linear(inner, *parts(f"{block}.outer"))
            hidden = hidden + dropped(outer, 2 * block + 1)
        return norm(hidden, sites - 1)
