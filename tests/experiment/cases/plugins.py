"""Plug-ins with ordinary mistakes, and two that commute badly."""

import sys

import numpy as np

import p2prec


class NanLoss(p2prec.Defense):
    """A regulariser whose gradient is NaN: the square root at 0."""

    def loss(self, peer, item_table):
        return ((item_table - item_table.detach()) ** 2).sum().sqrt()


class NanRule(p2prec.NeighborRule):
    """Signatures of NaN."""

    def signature(self, profile):
        return np.full(8, np.nan, np.float32)


class NanScores(p2prec.Model):
    """Trains well, and ranks by NaN."""

    def score(self, user, network, items):
        return items @ user

    def rank_scores(self, user, network, items):
        return (items @ user) * float("nan")


class Flat(p2prec.Model):
    """Every item scores the same."""

    def score(self, user, network, items):
        return (items @ user) * 0.0


class Exit(p2prec.Defense):
    """Calls sys.exit."""

    def filter(self, peer, inbox):
        if peer.round == 3:
            sys.exit(0)
        return inbox


class Noise(p2prec.Defense):
    """Suspects at random."""

    def filter(self, peer, inbox):
        peer.suspect(inbox.senders, inbox.norms().new_tensor(peer.rng.random(len(inbox))))
        return inbox


class Clip(p2prec.Defense):
    """Clips hard."""

    def filter(self, peer, inbox):
        return inbox.clip(0.01)


class Triple(p2prec.Defense):
    """Triples each message."""

    def filter(self, peer, inbox):
        return inbox.scale(inbox.norms() * 0 + 3)
