"""Spreads actors over nodes, and refuses a run that they cannot hold."""

from contextlib import suppress
from math import ceil, inf
from typing import NamedTuple

from p2prec.errors import Refusal
from p2prec.runtime.machine import Node

ACTOR_BYTES = 290e6
"""One Python process with torch, numba and Ray loaded."""

NODE_BYTES = 900e6
"""Ray's own processes, the driver, and the coordinator or server."""

# Tables on disk pass through the page cache, which needs room of its own.
_CACHE_BYTES = 2e9

# Of all memory, what `auto` gives to the actors' processes, which grow while they compile.
_PROCESS_SHARE = 3 / 4
# Once tables overflow, each further process pushes its own size of them to disk.
_PROCESS_SHARE_WITH_DISK = 1 / 4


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

    light: bool = False
    """Whether a round is too little work to gain from being spread over actors."""

    budgeted: float = 0
    """The part of `state` that is tables with a budget of rows. They never go to disk."""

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
    allowed = _within(nodes, limit_gb)
    try:
        return _spread(need, actors, allowed)
    except _Shortage as shortage:
        remedies = [shortage.remedy]
        if _fitting(need, actors, nodes):
            remedies.insert(0, "raise storage.memory_gb")
        for fewer in auto_actors(need, nodes, limit_gb), 0:
            # No actors means no cluster, which is no advice for someone who has one.
            if fewer < actors and (fewer or len(nodes) == 1) and _fitting(need, fewer, allowed):
                remedies.insert(0, f"use fewer actors (--actors {fewer})")
                break
        raise Refusal(f"{shortage} To run it, {', '.join(remedies)}, or add nodes.") from None


def auto_actors(need: Footprint, nodes: list[Node], limit_gb: float | None) -> int:
    """One actor for each core and at least two, or as many as memory has room for.

    If no number fits, it is one that `place` refuses.
    """
    nodes = _within(nodes, limit_gb)
    cores = max(int(sum(node.cores for node in nodes)), 2)
    capacity = sum(node.memory for node in nodes) / (ACTOR_BYTES + need.per_actor)
    count, with_disk = min(cores, int(_PROCESS_SHARE * capacity)), []
    while count > 0:
        if places := _fitting(need, count, nodes):
            if all(each.table_memory == inf for each in places):
                return count
            with_disk.append(count)
        # On a large cluster, trying every number would take minutes.
        count -= max(count // 16, 1)
    modest = [count for count in with_disk if count <= _PROCESS_SHARE_WITH_DISK * capacity]
    return max(modest, default=min(with_disk, default=len(nodes)))


def room_for_whole_runs(node: Node, limit_gb: float | None) -> float:
    """Bytes for runs that have one process each, and all their tables in memory."""
    return _within([node], limit_gb)[0].memory - NODE_BYTES


def places_for_whole_runs(need: Footprint, nodes: list[Node], limit_gb: float | None) -> int:
    """How many such runs the nodes hold at once, with a core for each."""
    fitting = (max(room_for_whole_runs(node, limit_gb), 0) // need.total(0) for node in nodes)
    return sum(
        int(min(count, ceil(node.cores))) for count, node in zip(fitting, nodes, strict=True)
    )


class _Shortage(Exception):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy


def _within(nodes: list[Node], limit_gb: float | None) -> list[Node]:
    limit = (limit_gb or inf) * 1e9
    return [node._replace(memory=int(min(node.memory, limit))) for node in nodes]


def _fitting(need: Footprint, actors: int, nodes: list[Node]) -> list[Place] | None:
    with suppress(_Shortage):
        return _spread(need, actors, nodes)
    return None


def _spread(need: Footprint, actors: int, nodes: list[Node]) -> list[Place]:
    total = max(actors, 1)

    def spare(node: int, count: int) -> float:
        return nodes[node].memory - need.fixed(count, total, actors > 0)

    def overflow(node: int, count: int) -> float:
        return max(need.tables * count / total - spare(node, count), 0)

    def rank(node: int, count: int) -> tuple[bool, float, float]:
        return spare(node, count) < 0, overflow(node, count), count / nodes[node].cores

    counts, chosen = [0] * len(nodes), []
    ranks = [rank(i, 1) for i in range(len(nodes))]
    for _ in range(total):
        chosen.append(best := ranks.index(min(ranks)))
        counts[best] += 1
        ranks[best] = rank(best, counts[best] + 1)

    allowed = {}
    for i in set(chosen):
        room, node = spare(i, counts[i]), nodes[i]
        if room < 0:
            hosts = f" with {counts[i]:,} actors on a node" if counts[i] > 1 else ""
            raise _Shortage(
                f"This run needs {_gb(node.memory - room)} of memory{hosts}, "
                f"and can have {_gb(node.memory)}.",
                "use fewer users or items",
            )
        if not overflow(i, counts[i]):
            allowed[i] = inf
            continue
        allowed[i] = max(room - _CACHE_BYTES, 0) / counts[i]
        on_disk = counts[i] * (need.tables / total - allowed[i])
        if on_disk > node.disk:
            raise _Shortage(
                f"The peers' tables take {_gb(need.tables)}, more than memory holds, and "
                f"{node.folder} has {_gb(node.disk)} free of the {_gb(on_disk)} needed.",
                "raise data.min_interactions, point storage.folder at a larger disk",
            )
    return [Place(i, allowed[i], nodes[i].folder) for i in chosen]


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
