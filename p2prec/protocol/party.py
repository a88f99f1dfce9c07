"""What the hosts and the server share: learners that receive, and can be saved and hashed."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from p2prec.errors import RunError
from p2prec.protocol import snapshot
from p2prec.protocol.chain import Chain
from p2prec.protocol.coalition import Coalition
from p2prec.protocol.learner import NO_PEERS, Learner
from p2prec.protocol.parameters import Parameters, Start
from p2prec.protocol.setup import Setup
from p2prec.protocol.transport import Transport
from p2prec.receipts import Receipts
from p2prec.runtime.cluster import ObjectStore
from p2prec.runtime.placement import Place
from p2prec.store import Allocator

_PIECE_BYTES = 16 << 20


class Party:
    owns_parameters = True
    """Whether each learner has a table and network of its own."""

    def __init__(
        self,
        objects: ObjectStore,
        setup: Setup,
        place: Place,
        members: dict[int, tuple[str, np.ndarray]],
    ) -> None:
        self.objects, self.setup, self.ids = objects, setup, np.array(list(members))
        self.start, self.receipts = Start(setup), Receipts()
        chains = Chain(()), Chain(setup.defenses)
        self.chains = {id: chains[int(setup.defenders[id])] for id in members}
        self.transport = Transport(setup, self.ids)
        self.coalition: Coalition | None = None
        shape = setup.items, setup.model.dim
        allocator = Allocator(
            shape, setup.table_precision, setup.budget, place.table_memory, place.folder
        )
        common = (
            None if self.owns_parameters else Parameters(setup, self.start, allocator, NO_PEERS)
        )
        self.learners: dict[int, Learner] = {}
        for id, (name, history) in members.items():
            state = self.start.user(id), common or Parameters(setup, self.start, allocator, history)
            self.learners[id] = Learner(setup, allocator, self.receipts, id, name, history, *state)
        self._pieces: Iterator[tuple[str, Any]] = iter(())

    def digests(self) -> dict[int, bytes]:
        return {id: learner.digest(self.owns_parameters) for id, learner in self.learners.items()}

    def save_piece(self, first: bool, path: Path) -> str | np.ndarray | None:
        """Write the next part of a checkpoint, and return its hash; or None after the last.

        Where it cannot, as on a node that does not see the run's folder, it returns the content
        for the driver to write. Parts keep memory flat.
        """
        if first:
            self._pieces = self._states()
        if (piece := next(self._pieces, None)) is None:
            return None
        try:
            content = snapshot.dump(piece)
        except TypeError as error:
            raise RunError(f"A method's state cannot be checkpointed. {error}") from error
        with suppress(OSError):
            return snapshot.write(path, content)
        return np.frombuffer(content, np.uint8)

    def restore_piece(self, content: np.ndarray) -> None:
        kind, state = snapshot.load(content.tobytes())
        if kind == "learners":
            for id, saved in state.items():
                self.learners[id].restore(saved)
        elif kind == "mail":
            self.transport.restore(state)
        elif self.coalition is not None:
            self.coalition.memory = state

    def _states(self) -> Iterator[tuple[str, Any]]:
        tables = 1 + sum(defense.table_count() for defense in self.setup.defenses)
        # Adam keeps two moments beside each float32 weight.
        whole = tables * self.start.stored[: self.setup.budget or None].nbytes + 12 * len(
            self.start.network
        )
        each = whole if self.owns_parameters else 1 << 16
        count, ids = max(1, _PIECE_BYTES // each), list(self.learners)
        for first in range(0, len(ids), count):
            group = ids[first : first + count]
            yield "learners", {id: self.learners[id].state(self.owns_parameters) for id in group}
        for state in self.transport.states():
            yield "mail", state
        if self.coalition is not None:
            yield "attacker", self.coalition.memory
