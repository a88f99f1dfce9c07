"""Further faulty plug-ins, and some that record."""

import numpy as np
import torch

import p2prec
from p2prec.neighbors.base import Candidates


class NanMessage(p2prec.Defense):
    def send(self, peer, gradient):
        return gradient * torch.nan


class WideMessage(p2prec.Defense):
    def send(self, peer, gradient):
        return p2prec.Gradient(gradient.rows, gradient.values.repeat(1, 2))


class InfiniteScores(p2prec.Model):
    def score(self, user, network, items):
        return items @ user

    def rank_scores(self, user, network, items):
        return items @ user + torch.inf


class NanGradient(p2prec.Model):
    def score(self, user, network, items):
        return ((items - items.detach()) @ user).abs().sqrt()


class DropAll(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.keep(inbox.senders < 0)


class WeighNone(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.weigh(torch.zeros(len(inbox)))


class DeafIfOdd(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.keep(inbox.senders < 0) if peer.id % 2 else inbox


class RefuseAll(p2prec.Defense):
    def accepts(self, peer, senders):
        return senders < 0


class BanZero(p2prec.Defense):
    def accepts(self, peer, senders):
        return senders != 0


class AssignNone(p2prec.Defense):
    def assign(self, candidates, count):
        return Candidates(np.full_like(candidates.senders, -1), candidates.similarity)


class Amplify(p2prec.Defense):
    def aggregate(self, peer, inbox):
        return inbox.mean() * 1e9


class NanSimilarity(p2prec.NeighborRule):
    def signature(self, profile):
        return np.zeros(8, np.float32)

    def similarity(self, some, everyone):
        return np.full((len(some), len(everyone)), np.nan)


class Nobody(p2prec.NeighborRule):
    def candidates(self, roster, count):
        shape = len(roster.peers), count
        return Candidates(np.full(shape, -1), np.zeros(shape))


class Wreck(p2prec.Attack):
    size: float = 1e9

    def craft(self, peer):
        values = torch.zeros(1, peer.model.dim)
        values[0, 0] = self.size
        return peer.gradient + p2prec.Gradient(peer.history[:1], values)


class Garble(p2prec.Attack):
    def craft(self, peer):
        return peer.gradient * float("nan")


class Slowly(p2prec.Defense):
    def aggregate(self, peer, inbox):
        return inbox.mean() * (1e9 if peer.round > 2 else 1)


class FollowLoud(p2prec.Defense):
    def filter(self, peer, inbox):
        loud = inbox.norms() > 1e4
        return inbox.keep(loud).clip(0.01) if loud.any() else inbox


class ZeroRows(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.scale_rows(torch.zeros(len(inbox.rows())))


class WeighHeavily(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.weigh(torch.full((len(inbox),), 2e38))


class RefuseIfOdd(p2prec.Defense):
    def accepts(self, peer, senders):
        return senders < (0 if peer.id % 2 else 1000)


class Diarist(p2prec.Attack):
    def share(self, peer):
        p2prec.record("share", 1)

    def plan(self, shared, memory, rng):
        memory["rounds"] = memory.get("rounds", 0) + 1
        p2prec.record("plan", memory["rounds"])

    def signature(self, peer):
        p2prec.record("signature", 9)

    def craft(self, peer):
        p2prec.record("craft", torch.tensor([2.0, 4.0]))
        peer.rehearse([peer.gradient])
        return p2prec.Gradient(peer.targets[:1], torch.full((1, peer.model.dim), 0.01))

    def observe(self, peer, inbox):
        p2prec.record("observe", 10)


class Clerk(p2prec.Defense):
    def loss(self, peer, item_table):
        p2prec.record("loss", 4)
        return item_table.sum() * 0

    def send(self, peer, gradient):
        p2prec.record("send", 5)
        return gradient

    def assign(self, candidates, count):
        p2prec.record("assign", 11)
        return candidates

    def accepts(self, peer, senders):
        p2prec.record("accepts", 6)
        return senders >= 0

    def filter(self, peer, inbox):
        p2prec.record("filter", 7)
        p2prec.record("one row", inbox.lengths() == 1, inbox.senders)
        peer.suspect(inbox.senders, -inbox.lengths())
        return inbox

    def aggregate(self, peer, inbox):
        p2prec.record("aggregate", 8)
        return inbox.mean()
