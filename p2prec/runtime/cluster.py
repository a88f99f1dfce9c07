"""Where parties run, as the driver sees it; and the simplest such place, this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from p2prec.deferred import torch
from p2prec.runtime.machine import Node, process_tree_memory


class Call(NamedTuple):
    party: int
    method: str
    args: tuple = ()


class Seat(NamedTuple):
    """A party to build: `factory(post, *args)` on the given node."""

    node: int
    factory: Callable[..., Any]
    args: tuple
    role: str = "Users"
    """Its process is listed as `ray::<role>`."""


class Loadable(Protocol):
    def load(self) -> object: ...


class PartyLost(Exception):
    """An actor or its node died. Every party must be seated again."""


class Cluster(Protocol):
    def nodes(self, folder: str | None) -> list[Node]:
        """The nodes that are alive, with the free disk space in `folder`."""

    def seat(self, seats: Sequence[Seat], plugins: Sequence[Loadable]) -> None:
        """Replace all parties with new ones, numbered in the order given."""

    def run(self, calls: Sequence[Call]) -> list[Any]:
        """The results in order. Parties work in parallel, each on its calls in order."""

    def memory(self) -> int:
        """Bytes in use now by all processes."""

    def clear(self) -> None:
        """Drop the parties and their memory."""


class _DirectPost:
    def put(self, content: Any) -> Any:
        # A bundle is a view of an outbox, which will be filled again.
        return content.copy() if hasattr(content, "headers") else content

    def get(self, parcels: list[Any]) -> list[Any]:
        return parcels


class InProcess:
    """Runs the parties one after another, without Ray."""

    def __init__(self) -> None:
        self._parties: list[Any] = []

    def __enter__(self) -> InProcess:
        # Results change with the number of threads, and actors have one.
        self._threads = torch.get_num_threads()
        torch.set_num_threads(1)
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
        torch.set_num_threads(self._threads)

    def nodes(self, folder: str | None) -> list[Node]:
        return [Node.measure(folder)]

    def seat(self, seats: Sequence[Seat], plugins: Sequence[Loadable]) -> None:
        self._parties = [seat.factory(_DirectPost(), *seat.args) for seat in seats]

    def run(self, calls: Sequence[Call]) -> list[Any]:
        return [getattr(self._parties[party], method)(*args) for party, method, args in calls]

    def memory(self) -> int:
        return sum(process_tree_memory().values())

    def clear(self) -> None:
        # A party refers to itself, so its tables would otherwise wait for the collector.
        for party in self._parties:
            vars(party).clear()
        self._parties = []
