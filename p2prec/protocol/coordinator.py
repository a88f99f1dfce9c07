"""The coordinator: signatures in, lists of senders out. It remembers nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from p2prec.neighbors.base import Candidates, Roster, in_id_order
from p2prec.protocol.blame import Blame
from p2prec.protocol.setup import Post, Setup
from p2prec.streams import stream


class Coordinator:
    def __init__(self, post: Post, setup: Setup, edges: np.ndarray | None) -> None:
        self._post, self._setup, self._edges = post, setup, edges

    def assign(self, round: int, parcels: list[Any]) -> Any:
        """A parcel of `Candidates` by user id, from the hosts' parcels of signatures."""
        setup, limits = self._setup, self._setup.hooks["assign"]
        count, parts = setup.neighbor_count, self._post.get(parcels)
        width = min(count + setup.spares, setup.users)
        senders = np.full((setup.users, width), -1, np.int32)
        similarity = np.zeros(senders.shape, np.float32)
        if any(parts):
            with Blame(setup.rule, "the coordinator", round):
                peers, signatures = in_id_order(parts)
                wanted = min(max([width, *(count * d.depth for d in limits)]), len(peers) - 1)
                rng = stream(setup.seed, "coordinator", round=round)
                refresh = (round - 1) // setup.refresh_every
                roster = Roster(peers, signatures, rng, self._edges, count, refresh)
                found = setup.rule.candidates(roster, wanted)
                _check(found, len(peers))
            for defense in limits:
                with Blame(defense, "the coordinator", round):
                    found = defense.assign(found, count)
                    _check(found, len(peers))
            chosen = found.senders[:, :width]
            senders[peers, : chosen.shape[1]] = np.where(chosen >= 0, peers[chosen], -1)
            similarity[peers, : chosen.shape[1]] = found.similarity[:, :width]
        return self._post.put(Candidates(senders, similarity))


def _check(found: Candidates, peers: int) -> None:
    senders = found.senders
    if senders.ndim != 2 or len(senders) != peers or senders.shape != found.similarity.shape:
        raise ValueError(f"Candidates must be two arrays of shape ({peers}, count).")
    if senders.max(initial=-1) >= peers or (senders == np.arange(peers)[:, None]).any():
        raise ValueError("A peer's candidates must be positions of other peers in the roster.")
