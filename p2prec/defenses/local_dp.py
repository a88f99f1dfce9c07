"""Local differential privacy for a sender's whole history, by the Gaussian mechanism."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Peer
from p2prec.late import torch
from p2prec.settings import Layer, OnlyIf

_BLIND_RULES = "random", "ring", "file"
"""The neighbour rules that take no signature."""


class LocalDP(Defense):
    """Sends rows drawn by lot, clipped and with Gaussian noise, and states an epsilon.

    Let g be the gradient on those rows, over `share`, and on the network, clipped to the norm
    `limit`. It sends g + N(0, (`noise` * `limit`)^2) in every coordinate. Any two histories give g
    at most 2 * `limit` apart, so T rounds are one Gaussian mechanism of deviation `noise` / (2
    sqrt(T)). The noise comes from the run's seeded generator: who knows the seed can subtract it.
    """

    dense = True

    noise: float = Field(1.0, ge=1e-6, le=1e6)
    """The noise's standard deviation, as a multiple of `limit`."""

    limit: float = Field(0.3, ge=1e-12, le=1e6)
    """The largest norm of a message before noise. Items and network get equal parts of it."""

    share: float = Field(0.25, gt=0, le=1)
    """The share of the catalogue that a message holds, drawn anew each time."""

    accounting: bool = True
    """State an epsilon, and refuse settings under which it would not hold. False does neither."""

    delta: Annotated[float, OnlyIf(lambda own: own["accounting"])] = Field(1e-5, ge=1e-30, lt=1)
    """The delta that goes with the epsilon."""

    def send(self, peer: Peer, gradient: Gradient) -> Gradient:
        # Nothing about a message's shape may follow from the gradient, not even an empty network.
        count, weights = math.ceil(self.share * peer.items), sum(peer.model.sizes)
        rows = torch.from_numpy(np.sort(peer.rng.choice(peer.items, count, replace=False)))
        network = gradient.network if len(gradient.network) else torch.zeros(weights)
        bound = self.limit / math.sqrt(2 if weights else 1)
        parts = gradient.at(rows) * (peer.items / count), network
        return Gradient(rows, *(self._release(part.numpy(), bound, peer.rng) for part in parts))

    def _release(self, part: np.ndarray, bound: float, rng: np.random.Generator) -> torch.Tensor:
        noisy = rng.standard_normal(part.shape, np.float32)
        noisy *= np.float32(self.noise * self.limit)
        norm = math.sqrt(np.square(part, dtype=np.float64).sum())
        # NaN would pass through any noise.
        if math.isfinite(norm):
            noisy += part * np.float32(bound / max(norm, bound))
        return torch.from_numpy(noisy)

    def guarantees(self, settings: Layer) -> dict[str, float]:
        adoption = settings["defense"]["adoption"]
        if not (self.accounting and adoption):
            return {}
        if leaks := [*self._leaks(settings)]:
            raise ValueError(
                f"{' '.join(leaks)} Or set defense.accounting=false, to run without an epsilon."
            )
        import dp_accounting

        deviation = self.noise / (2 * math.sqrt(settings["rounds"]))
        epsilon = dp_accounting.get_epsilon_gaussian(deviation, self.delta)
        return {"epsilon" if adoption == 1 else "epsilon_of_adopters": epsilon}

    def _leaks(self, settings: Layer) -> Iterator[str]:
        """The ways round the noise that these settings leave open, each with its remedy."""
        if settings["topology"] == "federated":
            if settings["federated"]["weigh_by_examples"]:
                yield (
                    "an upload would tell the length of its history. "
                    "Set federated.weigh_by_examples=false."
                )
        elif (rule := settings["neighbors"]["name"]) not in _BLIND_RULES:
            yield (
                f"the signatures of the neighbour rule {rule} would give histories away. "
                "Set neighbors=random."
            )
        *others, last = settings["defense"]["name"].split("+")
        if last.rpartition(":")[2] not in ("local-dp", type(self).__name__):
            yield "a later defense could put private data into a message. Put local-dp last."
        elif any(":" in name for name in others):
            yield (
                "a plug-in defense could choose whom to listen to by private data, "
                "which senders would see. Leave it out."
            )
