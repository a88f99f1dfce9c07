"""The chain of defenses: where each of their hooks is called, at a sender and at a receiver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from p2prec.interfaces import Defense, Gradient, Inbox
from p2prec.late import torch
from p2prec.protocol.learner import Learner
from p2prec.protocol.view import PeerView


class Chain:
    """`own` is always the learner's own gradient in this round, if that is known."""

    def __init__(self, defenses: Sequence[Defense]) -> None:
        def having(*hooks: Callable[..., Any]) -> list[tuple[str, Defense]]:
            slots = ((f"defense {place}", each) for place, each in enumerate(defenses))
            return [(slot, each) for slot, each in slots if any(map(each.overrides, hooks))]

        self.losses = having(Defense.loss, Defense.loss_gradient)
        self.user_losses = having(Defense.user_loss)
        self.transforms, self.gates = having(Defense.send), having(Defense.accepts)
        self.filters, self.aggregators = having(Defense.filter), having(Defense.aggregate)
        self.at_sender = bool(self.losses or self.user_losses or self.transforms)
        self.at_receiver = bool(self.gates or self.filters or self.aggregators)

    def add_losses(self, learner: Learner, own: Gradient) -> Gradient:
        for slot, defense in self.losses:
            with learner.hook(defense):
                own = own + defense.loss_gradient(PeerView(learner, slot, own))
            if not own.finite():
                learner.break_down(defense, "the gradient of its loss holds NaN or infinity.")
        return own

    def add_user_losses(self, learner: Learner, own: Gradient, slope: torch.Tensor) -> torch.Tensor:
        for slot, defense in self.user_losses:
            with learner.hook(defense):
                user = learner.user.tensor.clone().requires_grad_()
                loss = defense.user_loss(PeerView(learner, slot, own), user)
                if loss.requires_grad:
                    slope = slope + torch.autograd.grad(loss, user, materialize_grads=True)[0]
            if not slope.isfinite().all():
                learner.break_down(defense, "the gradient of its loss holds NaN or infinity.")
        return slope

    def outgoing(self, learner: Learner, own: Gradient) -> Gradient:
        """The message to send."""
        if learner.setup.transport.rows == "own":
            message = own.of_items(learner.history)
        else:
            message = own.clone() if self.transforms else own
        for slot, defense in self.transforms:
            with learner.hook(defense):
                message = defense.send(PeerView(learner, slot, own), message)
                if not _returned(message, Gradient, "send").finite():
                    learner.break_down(defense, "the message that it sends holds NaN or infinity.")
        return message

    def accepted(self, learner: Learner, senders: torch.Tensor, own: Gradient | None) -> np.ndarray:
        """A mask of the senders that no defense refuses."""
        mask = np.ones(len(senders), np.bool_)
        for slot, defense in self.gates if len(senders) else ():
            with learner.hook(defense):
                answer = np.asarray(defense.accepts(PeerView(learner, slot, own), senders.clone()))
                if (answer.shape, answer.dtype) != (mask.shape, mask.dtype):
                    raise TypeError(f"accepts must return a boolean mask of {len(mask)} senders.")
                mask &= answer
        return mask

    def receive(
        self, learner: Learner, inbox: Inbox, own: Gradient | None, dropped: np.ndarray
    ) -> tuple[Gradient | None, int]:
        """The update, and how many senders are in it. The mask `dropped` gets the others."""
        kept = inbox
        if self.gates:
            kept = kept.keep(torch.from_numpy(self.accepted(learner, kept.senders, own)))
        for slot, defense in self.filters:
            if len(kept):
                with learner.hook(defense):
                    kept = defense.filter(PeerView(learner, slot, own), kept)
                    weighed = _returned(kept, Inbox, "filter").weights.numpy() > 0
                # So that a sender of weight 0 has no vote in any later rule.
                kept = kept if weighed.all() else kept.keep(torch.from_numpy(weighed))
        if kept is not inbox:
            # An upload that came with no weight has not been judged.
            dropped[:] = ~inbox.silenced().numpy()
            dropped[np.searchsorted(inbox.senders.numpy(), kept.voting().senders.numpy())] = False
        if not len(kept):
            return None, 0
        for slot, defense in self.aggregators:
            with learner.hook(defense):
                update = defense.aggregate(PeerView(learner, slot, own), kept)
                _check_update(learner, _returned(update, Gradient, "aggregate"))
            return update, len(kept)
        return kept.mean(), len(kept)


def _returned[T](value: object, kind: type[T], hook: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{hook} must return {kind.__name__}, not {type(value).__name__}.")
    return value


def _check_update(learner: Learner, update: Gradient) -> None:
    format = learner.setup.message_format
    rows, values, network = update.arrays()
    if values.shape != (len(rows), format.dim) or network.shape not in ((0,), (format.network,)):
        raise ValueError(f"The update has values {values.shape} and network {network.shape}.")
    if len(rows) and not 0 <= rows.min() <= rows.max() < format.items:
        raise ValueError("The update names a row that is not an item.")
    if not update.finite():
        raise ValueError("The update holds NaN or infinity.")
