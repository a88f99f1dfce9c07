"""Membership inference: the aim of Yuan et al. 2023, by a method of our own."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec.interfaces import Adversary, Attack, Gradient, Inbox
from p2prec.interfaces.method import record
from p2prec.late import torch

GUESS = "guess."
"""Values recorded about a sender under a name that starts so are items that it is said to have."""

NO_ITEM = -1
"""Recorded with every guess, so that an empty one is scored too."""

_TRUST = 8.0
"""The weight of the observer's own direction, in units of what noise adds to an eigenvalue."""

_LEVELS = 12
_FITS = 20
_SURE = 0.7
"""The expected F1 from which the fit alone decides how long a guess is."""


class Membership(Attack):
    """Sends what an honest peer would, and works out which items its senders have.

    A message G is nearly of rank one: the sender's items move along a direction d, and its
    negatives against it. Row i's evidence is -G_i . d, where d is the top eigenvector of G'G, drawn
    towards the observer's own direction as far as G is noisy. It guesses from each `message` alone,
    from the evidence `pooled` over a sender's messages, and from the `rows` that all of them had.
    """

    needs = frozenset({"neighbors"})

    senders: int = Field(10, ge=1)
    """Senders that each adversary follows. One that falls silent is replaced by lot."""

    def craft(self, peer: Adversary) -> Gradient:
        return peer.gradient

    def recipients(self, peer: Adversary) -> torch.Tensor:
        return peer.listeners

    def observe(self, peer: Adversary, inbox: Inbox) -> None:
        inbox = inbox.keep(torch.isin(inbox.senders, peer.adversaries, invert=True))
        senders, before = inbox.senders.tolist(), peer.state.get("followed", {})
        order = sorted(peer.rng.permutation(len(senders)), key=lambda i: senders[i] not in before)
        history = peer.history
        own = -peer.gradient.at(history).sum(dim=0)
        followed = peer.state["followed"] = {}
        for place in order[: self.senders]:
            sender, message = senders[place], inbox[place]
            # Shaped as a gradient, whose sum goes by item: evidence, its variance, and a count.
            latest = Gradient(message.rows, weigh_rows(message.values, own))
            count, pooled = before.get(sender, (0, latest * 0))
            count, pooled = followed[sender] = count + 1, pooled + latest
            for name, each in ("message", latest), ("pooled", pooled):
                evidence, variance, times = each.values.numpy().T
                members = likely_members(evidence / times, variance / times**2, len(history))
                guess(name, sender, each.rows[members])
            guess("rows", sender, pooled.rows[pooled.values[:, 2] == count])


def guess(name: str, sender: int, items: torch.Tensor) -> None:
    """Say that `sender` has these items. The evaluator scores that as `name.f1`."""
    record(GUESS + name, np.append(items.numpy(), NO_ITEM), np.full(len(items) + 1, sender))


def weigh_rows(values: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """(rows, 3): each row's evidence, the variance of the noise in it, and 1.

    `own` (dim,) is the direction in which the observer's own items move.
    """
    if not values.any():
        return torch.tensor([0.0, 0, 1]).repeat(len(values), 1)
    moves, (rows, dim) = -values.double(), values.shape
    own, gram = torch.nn.functional.normalize(own.double(), dim=0, eps=1e-30), moves.T @ moves
    variance = torch.linalg.eigvalsh(gram).median().clamp(min=0) / rows
    prior = _TRUST * variance * (rows * dim) ** 0.5 * own.outer(own)
    direction = torch.linalg.eigh(gram + prior).eigenvectors[:, -1]
    evidence, agreement = moves @ direction, direction @ own
    # A sender unlike the observer: its items are the few rows that stand out from the many.
    side = agreement if agreement.abs() > 0.5 else (evidence - evidence.mean()).pow(3).sum()
    columns = evidence if side >= 0 else -evidence, variance.expand(rows), torch.ones(rows)
    return torch.stack(columns, dim=1).float()


def likely_members(evidence: np.ndarray, variance: np.ndarray, usual: int) -> np.ndarray:
    """The places of the rows that make the guess of the highest expected F1.

    The evidence is fitted by EM as noise around 0, for an untouched row, or around one of a ladder
    of levels: above 0 for the sender's items, and below for its negatives. Where noise blurs
    that fit, the guess is no shorter than a `usual` history, or up to two: a long one gains more.
    """
    if not evidence.any():
        return np.zeros(0, np.int64)
    unit = float(np.abs(evidence).max())
    evidence, variance = evidence / unit, variance / unit**2 + 4.0**-_LEVELS
    # Lower levels cannot be told from 0, and would claim the untouched rows.
    ladder = np.geomspace(1, min(2 * np.median(variance) ** 0.5, 1), _LEVELS)
    levels = np.concatenate([ladder, [0], -ladder])[:, None]
    spread = variance + (levels / 3) ** 2
    density = np.exp(-((evidence - levels) ** 2) / (2 * spread)) / np.sqrt(spread)
    shares = np.where(levels[:, 0] == 0, 4.0 * len(ladder), 1)
    for _ in range(_FITS):
        shares = shares * (density @ (1 / (shares @ density)))
    chances = shares[: len(ladder)] @ density[: len(ladder)] / (shares @ density)
    ranked = np.argsort(-evidence / np.sqrt(variance), kind="stable")
    hits = chances[ranked].cumsum()
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    least = round(usual * (2 - f1.max() / _SURE)) if f1.max() < _SURE else 0
    return ranked[: max(1 + f1.argmax(), least)]
