"""What the peers' hosts and the server share: learners whose state can be saved and hashed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from p2prec.errors import RunError
from p2prec.protocol import snapshot
from p2prec.protocol.learner import Learner
from p2prec.protocol.mailroom import Mailroom
from p2prec.protocol.parameters import Start
from p2prec.protocol.setup import Post, Setup
from p2prec.protocol.storage import Allowance, Storage

_PIECE_BYTES = 16 << 20


class Party:
    owns_tables = True
    """Whether each learner has a table and network of its own."""

    def __init__(self, post: Post, setup: Setup, allowance: Allowance, ids: np.ndarray) -> None:
        self.post, self.setup, self.ids = post, setup, ids
        self.start = Start(setup)
        self.storage = Storage(setup.items, setup.model.dim, setup.precision, allowance)
        self.mailroom = Mailroom(setup, ids)
        self.learners: dict[int, Learner] = {}
        self.attacker_memory: dict = {}
        self._pieces: Iterator[tuple[str, Any]] | None = None

    def digests(self) -> dict[int, bytes]:
        return {id: learner.digest(self.owns_tables) for id, learner in self.learners.items()}

    def next_piece(self, first: bool) -> np.ndarray | None:
        """The next part of a checkpoint, or None after the last. Parts keep memory flat."""
        if first or self._pieces is None:
            self._pieces = self._states()
        piece = next(self._pieces, None)
        try:
            return None if piece is None else np.frombuffer(snapshot.dump(piece), np.uint8)
        except TypeError as error:
            raise RunError(f"A method's state cannot be checkpointed. {error}") from error

    def restore_piece(self, content: np.ndarray) -> None:
        kind, state = snapshot.load(content.tobytes())
        if kind == "learners":
            for id, saved in state.items():
                self.learners[id].restore(saved)
        elif kind == "mail":
            self.mailroom.restore(state)
        else:
            self.attacker_memory.update(state)

    def _states(self) -> Iterator[tuple[str, Any]]:
        tables = 1 + sum(defense.tables for defense in self.setup.defenses)
        # Adam keeps two moments beside each float32 weight.
        whole = tables * self.start.stored.nbytes + 12 * len(self.start.network)
        each = whole if self.owns_tables else 1 << 16
        count, ids = max(1, _PIECE_BYTES // each), list(self.learners)
        for first in range(0, len(ids), count):
            group = ids[first : first + count]
            yield "learners", {id: self.learners[id].state(self.owns_tables) for id in group}
        for state in self.mailroom.states():
            yield "mail", state
        if self.attacker_memory:
            yield "attacker", self.attacker_memory
