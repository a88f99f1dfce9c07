"""Who takes part in a run, in which role and with which history. A peer's id is its place here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Population:
    users: np.ndarray
    """The user of the data set that each peer stands for; -1 for a fake account."""

    names: Sequence[str]
    histories: Sequence[np.ndarray]
    """Training items only."""

    adversaries: np.ndarray
    """Ids, rising. Without an attack they are ordinary peers, but are still not measured."""

    edges: np.ndarray | None = None
    """(edges, 2) of (listener, sender), if the graph is given."""

    def __len__(self) -> int:
        return len(self.users)

    @property
    def stream_ids(self) -> np.ndarray:
        """What keys each peer's random streams: its user; for the server, which comes last, the
        number of users; and for fake accounts, the numbers after that."""
        fake = self.users < 0
        real = len(self) - fake.sum()
        return np.append(np.where(fake, real + fake.cumsum(), self.users), real)

    @property
    def benign(self) -> np.ndarray:
        return np.delete(np.arange(len(self)), self.adversaries)

    def members(self, ids: np.ndarray) -> dict[int, tuple[str, np.ndarray]]:
        """All that the actor which hosts these peers may know of them: name and history."""
        return {id: (self.names[id], self.histories[id]) for id in ids.tolist()}
