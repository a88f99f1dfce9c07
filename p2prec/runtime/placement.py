"""Spreads actors over nodes, and refuses a run that they cannot hold."""

from __future__ import annotations

from typing import NamedTuple

from p2prec.errors import Refusal
from p2prec.runtime.machine import Node

ACTOR_BYTES = 290e6
"""One Python process with torch, numba and Ray loaded."""

NODE_BYTES = 900e6
"""Ray's own processes, the driver, and the coordinator or server."""

# Tables on disk pass through the page cache, which needs room of its own.
_CACHE_BYTES = 2e9


class Footprint(NamedTuple):
    """Bytes that a run needs."""

    tables: float
    """Item tables and table-shaped defense state. These can go to disk."""

    state: float
    """Everything else that peers keep."""

    messages: float
    """One round's messages."""

    held: float = 0
    """Delayed messages, in each actor at most."""

    per_actor: float = 0
    """Table-sized working arrays in each actor."""

    def object_store(self) -> int:
        # A round's messages are written while the last round's are still being released.
        return int(2.2 * self.messages + 200e6)

    def fixed(self, actors: int, of: int, own_process: bool) -> float:
        """What must be in memory on a node that has `actors` of all the `of` actors."""
        processes = NODE_BYTES + actors * ACTOR_BYTES if own_process else ACTOR_BYTES
        held = self.held * min(actors, 1 + 7 * actors / of)
        own = self.state * actors / of + self.per_actor * actors
        return processes + 1.3 * self.messages + held + own

    def total(self, actors: int) -> float:
        return self.tables + self.fixed(max(actors, 1), max(actors, 1), actors > 0)


class Place(NamedTuple):
    node: int
    table_memory: float
    """Bytes of tables that the actor may keep in memory."""

    folder: str


def place(need: Footprint, actors: int, nodes: list[Node], limit_gb: float | None) -> list[Place]:
    """Actors go to nodes in proportion to their cores, while their memory lasts.

    With 0 actors, the users are placed in the calling process.
    """
    total = max(actors, 1)
    memory = [min(node.memory, (limit_gb or float("inf")) * 1e9) for node in nodes]

    def spare(node: int, count: int) -> float:
        return memory[node] - need.fixed(count, total, actors > 0)

    def overflow(node: int, count: int) -> float:
        return max(need.tables * count / total - spare(node, count), 0)

    counts, chosen = [0] * len(nodes), []
    for _ in range(total):
        ranks = [
            (spare(i, count + 1) < 0, overflow(i, count + 1), (count + 1) / nodes[i].cores, i)
            for i, count in enumerate(counts)
        ]
        chosen.append(min(ranks)[-1])
        counts[chosen[-1]] += 1

    allowed = {}
    for i in set(chosen):
        room, node = spare(i, counts[i]), nodes[i]
        if room < 0:
            advice = "fewer actors (--actors auto)" if counts[i] > 2 else "fewer users or items"
            raise Refusal(
                f"This run needs {_gb(memory[i] - room)} of memory for {counts[i]:,} actors and "
                f"their messages, and {_gb(memory[i])} is free. Use {advice}, or more nodes."
            )
        if not overflow(i, counts[i]):
            allowed[i] = float("inf")
            continue
        allowed[i] = max(room - _CACHE_BYTES, 0) / counts[i]
        on_disk = counts[i] * (need.tables / total - allowed[i])
        if on_disk > node.disk:
            raise Refusal(
                f"The peers' tables take {_gb(need.tables)}, more than memory holds, and "
                f"{node.folder} has {_gb(node.disk)} free of the {_gb(on_disk)} needed. Raise "
                "data.min_interactions, set storage.folder to a larger disk, or add nodes."
            )
    return [Place(i, allowed[i], nodes[i].folder) for i in chosen]


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
