"""The coordinator: signatures in, lists of senders out. What it keeps only saves time."""

from typing import Literal, NamedTuple

import numpy as np

from p2prec.interfaces import Candidates, Defense, Roster
from p2prec.interfaces.method import Hook
from p2prec.interfaces.search import Search
from p2prec.protocol.setup import Setup
from p2prec.receipts import Receipts
from p2prec.runtime.cluster import ObjectStore, Ref
from p2prec.runtime.machine import cores
from p2prec.streams import stream


class Signatures(NamedTuple):
    peers: np.ndarray
    values: np.ndarray
    """(peers, length)."""


def in_id_order(parts: list[Signatures | None]) -> Signatures:
    peers, values = map(np.concatenate, zip(*filter(None, parts), strict=True))
    order = np.argsort(peers)
    return Signatures(peers[order], values[order])


class Coordinator:
    def __init__(
        self,
        objects: ObjectStore,
        setup: Setup,
        count: int,
        spares: int,
        refresh_every: int,
        compared: int | Literal["all"] | None,
        edges: np.ndarray | None,
    ) -> None:
        self._objects, self._setup, self._edges = objects, setup, edges
        self._count, self._refresh_every = count, refresh_every
        self._width = min(count + spares, setup.peers)
        self._search = Search(compared, cores())

    def assign(
        self, round: int, signatures: list[Ref[Signatures | None]]
    ) -> tuple[Ref[np.ndarray], Receipts]:
        """Each peer's candidates by id, best first; -1 where there are none."""
        setup, count, receipts = self._setup, self._count, Receipts()
        limits = [defense for defense in setup.defenses if defense.overrides(Defense.assign)]
        senders = np.full((setup.peers, self._width), -1, np.int32)
        if any(parts := self._objects.get(signatures)):
            with Hook(setup.rule, "the coordinator", round):
                peers, values = in_id_order(parts)
                wanted = min(max([self._width, *(count * d.depth for d in limits)]), len(peers) - 1)
                rng = stream(setup.seed, "coordinator", round=round)
                refresh = (round - 1) // self._refresh_every
                roster = Roster(peers, values, rng, self._edges, count, refresh, self._search)
                found = _checked(setup.rule.candidates(roster, wanted), len(peers))
            senders[peers] = self._by_id(found, peers)
            for defense in limits:
                with Hook(defense, "the coordinator", round, receipts):
                    found = _checked(defense.assign(found, count), len(peers))
            if limits:
                defending = setup.defenders[peers]
                senders[peers[defending]] = self._by_id(found, peers)[defending]
        return self._objects.put(senders), receipts

    def _by_id(self, found: Candidates, peers: np.ndarray) -> np.ndarray:
        chosen = found.senders[:, : self._width]
        ids = np.where(chosen >= 0, peers[chosen], -1)
        return np.pad(ids, ((0, 0), (0, self._width - ids.shape[1])), constant_values=-1)


def _checked(found: Candidates, peers: int) -> Candidates:
    senders = found.senders
    if senders.ndim != 2 or len(senders) != peers or senders.shape != found.similarity.shape:
        raise ValueError(f"Candidates must be two arrays of shape ({peers}, count).")
    if senders.max(initial=-1) >= peers or (senders == np.arange(peers)[:, None]).any():
        raise ValueError("A peer's candidates must be positions of other peers in the roster.")
    if np.isnan(found.similarity[senders >= 0]).any():
        raise ValueError("A similarity is NaN.")
    return found
