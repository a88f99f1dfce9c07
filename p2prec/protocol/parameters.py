"""Parameters together with their optimisers. A step returns whether they are still sound."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from p2prec import kernels
from p2prec.late import torch
from p2prec.messages.gradient import Gradient, as_array
from p2prec.precision import Precision
from p2prec.protocol.setup import Setup
from p2prec.store import Allocator, DenseStore, ItemStore
from p2prec.streams import stream

Parts = list[tuple[Gradient, float]]
"""The gradients of one step, each with its share in it."""

# Trial steps go in groups of so many values, which stay in cache.
_TRIAL_VALUES = 1 << 17


class Adam:
    """Steps some float32 values where they lie."""

    __slots__ = ("moments", "steps", "tensor", "values")

    def __init__(self, values: np.ndarray) -> None:
        self.tensor, self.values = torch.from_numpy(values), values.reshape(-1)
        self.moments = np.zeros((2, values.size), np.float32)
        self.steps = 0

    def step(self, gradient: np.ndarray, size: float) -> bool:
        self.steps += 1
        return kernels.adam.step(self.values, self.moments, gradient, self.steps, size)

    def coast(self, until: int, size: float, decay: float) -> None:
        if until > self.steps:
            kernels.adam.coast(self.values, self.moments, self.steps, until, size, decay)
            self.steps = until

    def state(self) -> list:
        return [self.values, self.moments, self.steps]

    def restore(self, state: list) -> None:
        self.values[:], self.moments[:], self.steps = state


class Start:
    """The values that everyone starts from."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        # Rounded as it will be stored, so that an untouched row shows no change.
        self.stored = setup.table_precision.encode(setup.start_table())
        self.table = setup.table_precision.decode(self.stored)
        weights = setup.model.initial_network(stream(setup.seed, "network"))
        self.network = np.concatenate([np.zeros(0), *map(np.ravel, weights.values())])
        decays = [not name.endswith("bias") for name in weights]
        self.decayed = np.repeat(decays, setup.model.sizes).astype(np.float32)

    @cached_property
    def _users(self) -> np.ndarray:
        setup = self._setup
        count = 1 if setup.training.same_user_start else setup.peers + 1
        return setup.start_users(stream(setup.seed, "user vectors"), count)

    def user(self, peer: int) -> Adam:
        # The server has no use for one, and takes the first.
        row = 0 if peer == self._setup.peers else self._setup.stream_ids[peer] % len(self._users)
        return Adam(Precision.float32.encode(self._users[row]))


class Parameters:
    """The item table and the network, whose gradients are sent: a peer's own, or the server's."""

    __slots__ = ("_setup", "_start", "_table_adam", "network", "table")

    def __init__(self, setup: Setup, start: Start, allocator: Allocator, own: np.ndarray) -> None:
        """Under a budget of rows, those of its `own` items are always kept."""
        self._setup, self._start, self._table_adam = setup, start, None
        if allocator.budget:
            self.table = allocator.budgeted(start.table.numpy(), own)
        else:
            memory = allocator.zeros()
            memory[...] = start.stored
            self.table = DenseStore(memory)
            self._table_adam = Adam(memory) if setup.training.table_optimizer == "adam" else None
        self.network = Adam(Precision.float32.encode(start.network))

    def step(self, parts: Parts, round: int) -> bool:
        sound = self._step_table(self.table, self._table_adam, parts, round)
        network, training = self.network, self._setup.training
        if len(network.values):
            slope = np.zeros_like(network.values)
            if training.weight_decay:
                slope += np.float32(training.weight_decay) * self._start.decayed * network.values
            for gradient, share in parts:
                if gradient.network.shape[0]:
                    slope += np.float32(share) * as_array(gradient.network, np.float32)
            sound &= network.step(slope, training.network_step * self._setup.schedule(round))
        return sound

    def trials(self, slopes: torch.Tensor, rows: torch.Tensor, round: int) -> torch.Tensor:
        """Turns each of (trials, rows, dim) `slopes` into the rows after a step on it alone."""
        for some in slopes.split(max(_TRIAL_VALUES // max(slopes[:1].numel(), 1), 1)):
            repeated, adam = rows.repeat(len(some)), None
            vectors = self.table.read(repeated)
            if self._table_adam is not None:
                adam = Adam(vectors.numpy())
                moments = self._table_adam.moments.reshape(2, len(self.table), -1)
                adam.moments = moments.take(repeated.numpy(), axis=1).reshape(2, -1)
                adam.steps = self._table_adam.steps
            parts = [(Gradient.of_table(some.flatten(0, 1)), 1.0)]
            self._step_table(ItemStore.of(vectors), adam, parts, round)
            some.copy_(vectors.view_as(some))
        return slopes

    def _step_table(self, table: ItemStore, adam: Adam | None, parts: Parts, round: int) -> bool:
        training = self._setup.training
        size, decay = training.table_step * self._setup.schedule(round), training.weight_decay
        if adam is None:
            if decay:
                held = table.held()
                parts = [(Gradient(held, table.read(held)), decay), *parts]
            sound = [table.add(gradient, -size * share) for gradient, share in parts]
            # Past this, decay overshoots zero by more in each step, however small the values are.
            return all(sound) and size * decay <= 2
        total = table.view() * decay
        for gradient, share in parts:
            ItemStore.of(total).add(gradient, share)
        return adam.step(total.numpy().reshape(-1), size)

    def state(self) -> list:
        return [(self._table_adam or self.table).state(), self.network.state()]

    def restore(self, state: list) -> None:
        (self._table_adam or self.table).restore(state[0])
        self.network.restore(state[1])
