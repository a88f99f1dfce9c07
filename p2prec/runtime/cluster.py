"""Where parties run, as the driver sees it; and the simplest such place, this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, Concatenate, Protocol, cast

from p2prec.late import torch
from p2prec.runtime.machine import Node, process_tree_memory
from p2prec.runtime.placement import Footprint


class Ref[T]:
    """Stands for an object in the store. Only an actor can open it."""


class Pending[T]:
    """Stands for the result of a call."""


class ObjectStore(Protocol):
    """How bulky data moves between actors, past the driver."""

    def put[R](self, content: R) -> Ref[R]:
        """Store a copy."""

    def get[R](self, refs: list[Ref[R]]) -> list[R]:
        """The contents, which must not be written to."""


class Actor[T]:
    """The driver's handle on a party. Actors work in parallel, each on its calls in order."""

    def __init__(self, submit: Callable[[Callable[..., Any], tuple], Any]) -> None:
        self._submit = submit

    def call[**P, R](
        self, method: Callable[Concatenate[T, P], R], /, *args: P.args, **_: P.kwargs
    ) -> Pending[R]:
        return self._submit(method, args)


class Loadable(Protocol):
    def load(self) -> object: ...


class PartyLost(Exception):
    """An actor or its node died. Every party must be started again."""


class Cluster(Protocol):
    def nodes(self, folder: str | None) -> list[Node]:
        """The nodes that are alive, with the free disk space in `folder`."""

    def clear(self, plugins: Sequence[Loadable] = ()) -> None:
        """Drop the parties and their memory. The next ones will need these plug-ins."""

    def start[**P, R](
        self,
        node: int,
        title: str,
        party: Callable[Concatenate[ObjectStore, P], R],
        /,
        *args: P.args,
        **_: P.kwargs,
    ) -> Actor[R]:
        """Build a party on a node. Its process is listed as `ray::<title>`."""

    def wait[R](self, calls: Sequence[Pending[R]]) -> list[R]:
        """Their results, once these and all earlier calls are done."""

    def memory(self) -> int:
        """Bytes in use now by all processes."""

    def actors_for(self, hosts: int) -> int:
        """How many actors so many hosts of peers take here."""


class Pool(Protocol):
    """Workers for whole runs: one on each core, while the nodes' memory lasts."""

    def has_room(self, need: Footprint, limit_gb: float | None) -> bool:
        """Raises if there is none, and no run whose end would make some."""

    def hire(
        self, need: Footprint, limit_gb: float | None
    ) -> AbstractContextManager[tuple[Cluster, Node]]:
        """A cluster for one actor, and its node. An error in the block ends the actor."""

    def ready[R](self, calls: list[Pending[R]]) -> list[Pending[R]]:
        """Those that are done, once any is."""


class InProcess:
    """Runs each call at once, without Ray. It is its parties' object store too."""

    def __init__(self) -> None:
        self._parties: list[object] = []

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

    def clear(self, plugins: Sequence[Loadable] = ()) -> None:
        # A party refers to itself, so its tables would otherwise wait for the collector.
        for party in self._parties:
            vars(party).clear()
        self._parties = []

    def start[R](
        self, node: int, title: str, party: Callable[..., R], /, *args: Any, **_: Any
    ) -> Actor[R]:
        self._parties.append(built := party(self, *args))
        return Actor(lambda method, args: method(built, *args))

    def wait[R](self, calls: Sequence[Pending[R]]) -> list[R]:
        return cast(list[R], list(calls))

    def memory(self) -> int:
        return sum(process_tree_memory().values())

    def actors_for(self, hosts: int) -> int:
        return 0

    def put[R](self, content: R) -> Ref[R]:
        return cast(Ref[R], copy(content))

    def get[R](self, refs: list[Ref[R]]) -> list[R]:
        return cast(list[R], refs)
