"""p2prec run --attack pamn --defense docs/examples/reputation.py:Reputation"""

import torch

import p2prec


class Reputation(p2prec.Defense):
    """Trusts the senders whose gradients agree with the peer's own, and replaces the others."""

    needs = frozenset({"receiver data"})

    memory: float = p2prec.Field(0.5, ge=0, lt=1)
    """The weight of a sender's earlier reputation against its latest message."""

    threshold: float = 0.25
    """Senders below this are refused. The median sender of an inbox scores 1."""

    def filter(self, peer: p2prec.Peer, inbox: p2prec.Inbox) -> p2prec.Inbox:
        # Divided by the norm, so that a sender gains nothing by shouting.
        agreement = inbox.dot(peer.gradient) / inbox.norms().clamp(min=1e-12)
        scores = agreement / agreement.abs().median().clamp(min=1e-12)
        reputation = peer.state
        for sender, score in zip(inbox.senders.tolist(), scores.tolist(), strict=True):
            earlier = reputation.get(sender, score)
            reputation[sender] = self.memory * earlier + (1 - self.memory) * score
        # Everyone on record: a refused sender may still push messages, which never get here.
        peer.suspect(torch.tensor(list(reputation)), -torch.tensor(list(reputation.values())))
        return inbox.keep(self.accepts(peer, inbox.senders))

    def accepts(self, peer: p2prec.Peer, senders: torch.Tensor) -> torch.Tensor:
        reputation = peer.state
        scores = [reputation.get(sender, self.threshold) for sender in senders.tolist()]
        return torch.tensor([score >= self.threshold for score in scores], dtype=torch.bool)
