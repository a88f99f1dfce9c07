"""What a host's peers have trained, kept on the GPU, where many take a step at once.

Code that goes peer by peer borrows a copy in the CPU's form. So every hook, checkpoint and digest
works as it does without a GPU.
"""

from collections.abc import Iterable

import numpy as np
import torch

from p2prec.gpu import memory
from p2prec.gpu.inboxes import Updates
from p2prec.gpu.memory import arange, up, zeros
from p2prec.gpu.passes import Weights
from p2prec.gpu.tables import Adams, BudgetedTables, DenseTables, Tables
from p2prec.precision import Precision
from p2prec.protocol.parameters import Parameters, Start, Trained
from p2prec.protocol.setup import Setup
from p2prec.store import Allocator

_LENT_BYTES = 200e6


class GpuPeers:
    @memory.watched()
    def __init__(self, setup: Setup, start: Start, histories: dict[int, np.ndarray]) -> None:
        self._setup, self._start, self._histories = setup, start, histories
        self.place_of = np.full(setup.peers, -1)
        self.place_of[[*histories]] = np.arange(count := len(histories))
        self.users = Adams(up(np.stack([start.user(id).values for id in histories])))
        self._networks = Adams(up(start.network).float().expand(count, -1))
        table, precision = up(start.table), setup.table_precision
        shape = setup.items, setup.model.dim
        flat, self._table_adams = table.flatten().expand(count, -1), None
        self._tables: Tables
        if setup.budget:
            self._tables = BudgetedTables(table, precision, setup.budget, [*histories.values()])
        elif setup.training.table_optimizer == "adam":
            self._table_adams = Adams(flat)
            self._tables = DenseTables(self._table_adams.states.flatten(1), shape, precision)
        else:
            self._tables = DenseTables(flat.to(precision.dtype).contiguous(), shape, precision)
        self._lent: dict[int, Trained] = {}
        self._allocator = Allocator(shape, precision, setup.budget)
        each = 3 * (start.stored[: setup.budget or None].nbytes + 4 * len(start.network))
        self._most_lent = max(int(_LENT_BYTES // each), 2)

    def lend(self, id: int) -> Trained:
        """It is the peer's state until the next step in a block, or until many more are lent."""
        if id not in self._lent:
            if len(self._lent) == self._most_lent:
                self._recall([next(iter(self._lent))])
            place, history = self.place_of[id], self._histories[id]
            user = self._start.user(id)
            user.restore(self.users.state(place))
            parameters = Parameters(self._setup, self._start, self._allocator, history)
            table = (self._table_adams or self._tables).state(place)
            parameters.restore([table, self._networks.state(place)])
            self._lent[id] = Trained(user, parameters)
        return self._lent[id]

    def _recall(self, ids: Iterable[int]) -> None:
        for id in ids:
            (user, parameters), place = self._lent.pop(id), self.place_of[id]
            table, network = parameters.state()
            self.users.restore(place, user.state())
            (self._table_adams or self._tables).restore(place, table)
            self._networks.restore(place, network)

    def places(self, ids: np.ndarray) -> np.ndarray:
        """Of these peers, once all that they have lent is back."""
        self._recall(np.intersect1d(ids, np.array([*self._lent], np.int64)).tolist())
        return self.place_of[ids]

    def weights(self, places: np.ndarray) -> Weights:
        at = up(places)
        own = self.users.values[at], self._networks.values[at]
        return Weights(*own, lambda peers, items: self._tables.read(at[peers], items))

    def step_users(self, places: np.ndarray, slopes: torch.Tensor, round: int) -> torch.Tensor:
        """As `Learner.step_user`. Returns a mask of those that have diverged."""
        training = self._setup.training
        if training.weight_decay:
            slopes = slopes + training.weight_decay * self.users.values[up(places)]
        return self.users.step(places, slopes, training.user_step * self._setup.schedule(round))

    def step(
        self, places: np.ndarray, parts: list[tuple[Updates, torch.Tensor]], round: int
    ) -> torch.Tensor:
        """As `Parameters.step`, with a share for each peer. Returns a mask like `step_users`."""
        training, schedule = self._setup.training, self._setup.schedule(round)
        size, decay = training.table_step * schedule, training.weight_decay
        if decay:
            parts = [(self._decayed(places), zeros(len(places)) + decay), *parts]
        slopes = sum(each.network * shares[:, None] for each, shares in parts)
        assert isinstance(slopes, torch.Tensor)
        unsound = self._networks.step(places, slopes, training.network_step * schedule)
        if self._table_adams is None:
            for each, shares in parts:
                unsound |= self._tables.add(places, each.scaled(-size * shares))
            return unsound | (size * decay > 2)
        totals = zeros(len(places), self._start.stored.size)
        tables = DenseTables(totals, self._start.stored.shape, Precision.float32)
        for each, shares in parts:
            tables.add(np.arange(len(places)), each.scaled(shares))
        return unsound | self._table_adams.step(places, totals, size)

    def _decayed(self, places: np.ndarray) -> Updates:
        """What weight decay acts on."""
        rows, at, items = self._tables.held(places), up(places), self._setup.items
        values = self._tables.read(at[:, None], rows.clamp(max=items - 1)).flatten(0, 1)
        network = up(self._start.decayed) * self._networks.values[at]
        return Updates(
            rows, (rows < items).float(), arange(len(at)) * rows.shape[1], values, network
        )
