"""What a receiver does with its inbox: defend, aggregate, step."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from p2prec.defenses.base import Defense
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.protocol.context import Peer
from p2prec.protocol.learner import Learner
from p2prec.protocol.receipts import Verdicts

T = TypeVar("T")


class Outcome(NamedTuple):
    update: Gradient | None
    kept: Inbox


def view(learner: Learner, defense: Defense) -> Peer:
    """The learner as one defense in the chain sees it."""
    place = next(i for i, other in enumerate(learner.setup.defenses) if other is defense)
    return Peer(learner, f"defense {place}")


def accepted(learner: Learner, senders: torch.Tensor) -> np.ndarray:
    """A mask of the senders that no defense refuses."""
    mask = np.ones(len(senders), np.bool_)
    for defense in learner.setup.hooks["accepts"]:
        with learner.blame(defense):
            answer = np.asarray(defense.accepts(view(learner, defense), senders.clone()))
            if len(senders) and (answer.shape, answer.dtype) != (mask.shape, mask.dtype):
                raise TypeError(f"accepts must return a boolean mask of {len(senders)} senders.")
            mask &= answer.astype(np.bool_)
    return mask


def undefended(inbox: Inbox) -> Outcome:
    return Outcome(inbox.mean() if len(inbox) else None, inbox)


def defend(learner: Learner, inbox: Inbox, verdicts: Verdicts) -> Outcome:
    """Run the chain of defenses, and write into `verdicts` what it made of each sender."""
    hooks, received = learner.setup.hooks, inbox
    if hooks["accepts"] and len(inbox):
        inbox = inbox.keep(torch.from_numpy(accepted(learner, inbox.senders)))
    for defense in hooks["filter"]:
        if len(inbox):
            with learner.blame(defense):
                inbox = _returned(defense.filter(view(learner, defense), inbox), Inbox, "filter")
    if len(inbox) and hooks["aggregate"]:
        (defense,) = hooks["aggregate"]
        with learner.blame(defense):
            update = defense.aggregate(view(learner, defense), inbox)
            _check_update(learner, _returned(update, Gradient, "aggregate"))
        outcome = Outcome(update, inbox)
    else:
        outcome = undefended(inbox)

    if inbox is not received:
        heard = inbox.senders.numpy()[~inbox.silenced().numpy()]
        verdicts.dropped[:] = True
        verdicts.dropped[np.searchsorted(verdicts.senders, heard)] = False
    if "suspicion" in learner.fleeting:
        senders, scores = learner.fleeting["suspicion"]
        present = np.isin(senders, verdicts.senders)
        verdicts.suspicion[np.searchsorted(verdicts.senders, senders[present])] = scores[present]
    return outcome


def step(learner: Learner, outcome: Outcome) -> None:
    """Equation 1. The learner's own gradient is divided by the number of senders too."""
    parts = [] if outcome.update is None else [(outcome.update, 1.0)]
    if learner.own is not None and learner.setup.training.own_gradient:
        parts.append((learner.own, 1 / max(len(outcome.kept), 1)))
    if parts:
        learner.shared.step(parts, learner.round)
    learner.own, learner.fleeting = None, {}


def _returned(value: object, kind: type[T], hook: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{hook} must return {kind.__name__}, not {type(value).__name__}.")
    return value


def _check_update(learner: Learner, update: Gradient) -> None:
    shape = learner.setup.shape
    rows, values, network = update.arrays()
    if values.shape != (len(rows), shape.dim) or network.shape not in ((0,), (shape.network,)):
        raise ValueError(f"The update has values {values.shape} and network {network.shape}.")
    if len(rows) and not 0 <= rows.min() <= rows.max() < shape.items:
        raise ValueError("The update names a row that is not an item.")
    if not (np.isfinite(values).all() and np.isfinite(network).all()):
        raise ValueError("The update holds NaN or infinity.")
