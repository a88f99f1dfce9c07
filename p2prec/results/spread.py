"""Records how poison spreads through the graph, in enough detail to draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_MOST_DRAWN = 256
_MOST_ADVERSARIES = 60


@dataclass
class Spread:
    watched: np.ndarray
    """The benign users whose exposure is measured as the run goes."""

    adversaries: np.ndarray
    reached: np.ndarray
    """By user: the first round in which an adversary's message arrived, or 0."""

    exposed: dict[int, list[int]] = field(default_factory=dict)
    """By measured round: the drawn users whose list held a target."""

    contacts: dict[tuple[int, int], int] = field(default_factory=dict)
    """(adversary, drawn user): the round of the first message."""

    edges: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    """(receiver, sender) of the messages that drawn users and adversaries got in the last round."""

    @property
    def drawn(self) -> np.ndarray:
        return self.watched[:: -(-len(self.watched) // _MOST_DRAWN)]

    def observe(
        self, round: int, receivers: np.ndarray, senders: np.ndarray, hostile: np.ndarray
    ) -> None:
        victims, attackers = receivers[hostile], senders[hostile]
        self.reached[victims[self.reached[victims] == 0]] = round
        shown = self.adversaries[:_MOST_ADVERSARIES]
        both = np.isin(victims, self.drawn) & np.isin(attackers, shown)
        for pair in zip(attackers[both].tolist(), victims[both].tolist(), strict=True):
            self.contacts.setdefault(pair, round)
        kept = np.isin(receivers, np.concatenate([self.drawn, shown]))
        self.edges = np.column_stack([receivers[kept], senders[kept]])

    def observe_lists(self, round: int, showing_target: np.ndarray) -> None:
        self.exposed[round] = np.intersect1d(self.watched[showing_target], self.drawn).tolist()

    def graph(self, user_ids: Sequence[str]) -> dict[str, Any]:
        """The content of graph.json. Nodes are referred to by their position."""
        nodes = [*self.drawn.tolist(), *self.adversaries[:_MOST_ADVERSARIES].tolist()]
        place = {user: position for position, user in enumerate(nodes)}
        return {
            "nodes": [
                {
                    "user": user_ids[user],
                    "index": user,
                    "adversary": position >= len(self.drawn),
                    "reached": int(self.reached[user]) or None,
                    "senders": np.sort(self.edges[self.edges[:, 0] == user, 1]).tolist(),
                }
                for position, user in enumerate(nodes)
            ],
            "contacts": sorted([place[a], place[b], at] for (a, b), at in self.contacts.items()),
            "exposed": {at: [place[u] for u in users] for at, users in self.exposed.items()},
        }
