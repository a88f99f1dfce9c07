"""Parameters together with their optimisers."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch

from p2prec.kernels import adam
from p2prec.messages.gradient import Gradient, aligned_copy, as_array
from p2prec.messages.table import Table
from p2prec.protocol.setup import Setup
from p2prec.protocol.storage import Storage
from p2prec.streams import stream


class AdamVector:
    __slots__ = ("moments", "steps", "tensor", "values")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.values = tensor, tensor.numpy().reshape(-1)
        self.moments = np.zeros((2, len(self.values)), np.float32)
        self.steps = 0

    def step(self, gradient: np.ndarray, size: float) -> None:
        self.steps += 1
        adam.step(self.values, self.moments, gradient, self.steps, size)

    def coast(self, until: int, size: float, decay: float) -> None:
        if until > self.steps:
            adam.coast(self.values, self.moments, self.steps, until, size, decay)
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
        self.stored = setup.start_table().astype(setup.precision)
        self.table = aligned_copy(self.stored)
        weights = setup.model.initial_network(stream(setup.seed, "network"))
        self.network = np.concatenate([np.zeros(0), *map(np.ravel, weights.values())])
        decays = [not name.endswith("bias") for name in weights]
        self.decayed = np.repeat(decays, setup.model.sizes).astype(np.float32)

    @cached_property
    def _users(self) -> np.ndarray:
        setup = self._setup
        count = 1 if setup.training.same_user_start else setup.users
        return setup.start_users(stream(setup.seed, "user vectors"), count)

    def user(self, peer: int) -> AdamVector:
        return AdamVector(aligned_copy(self._users[peer % len(self._users)]))


class Shared:
    """An item table and a network: a peer's own, or the server's."""

    __slots__ = ("_setup", "_start", "_table_adam", "network", "table")

    def __init__(self, setup: Setup, start: Start, storage: Storage) -> None:
        self._setup, self._start = setup, start
        self.table: Table = storage.table()
        self.table.array[...] = start.stored
        self.network = AdamVector(aligned_copy(start.network))
        uses_adam = setup.training.table_optimizer == "adam"
        self._table_adam = AdamVector(self.table.view()) if uses_adam else None

    def step(self, parts: list[tuple[Gradient, float]], round: int) -> None:
        """One step on the sum of the gradients, each times its share."""
        setup, training = self._setup, self._setup.training
        size, decay = training.table_step * setup.schedule(round), training.weight_decay
        if self._table_adam is None:
            if decay:
                self.table.add(Gradient.of_table(self.table.view()), -size * decay)
            for gradient, share in parts:
                self.table.add(gradient, -size * share)
        else:
            total = Table(self.table.array * np.float32(decay))
            for gradient, share in parts:
                total.add(gradient, share)
            self._table_adam.step(total.array.reshape(-1), size)

        network = self.network
        if len(network.values):
            slope = np.zeros_like(network.values)
            if decay:
                slope += np.float32(decay) * self._start.decayed * network.values
            for gradient, share in parts:
                if gradient.network.shape[0]:
                    slope += np.float32(share) * as_array(gradient.network, np.float32)
            network.step(slope, training.network_step * setup.schedule(round))

    def trials(self, slopes: torch.Tensor, rows: torch.Tensor, round: int) -> torch.Tensor:
        """Turns each of (trials, rows, dim) `slopes` into the rows after a step on it alone."""
        training, vectors = self._setup.training, self.table.read(rows)
        size = training.table_step * self._setup.schedule(round)
        if training.weight_decay:
            slopes.add_(vectors, alpha=training.weight_decay)
        if self._table_adam is None:
            return torch.sub(vectors, slopes, alpha=size, out=slopes)
        moments = self._table_adam.moments.reshape(2, *self.table.array.shape)
        moments = moments.take(rows.numpy(), axis=1).reshape(2, -1)
        for slope in slopes.flatten(1).numpy():
            tried = vectors.numpy().flatten()
            adam.step(tried, moments.copy(), slope, self._table_adam.steps + 1, size)
            slope[:] = tried
        return slopes

    def state(self) -> list:
        table = self.table.array if self._table_adam is None else self._table_adam.state()
        return [table, self.network.state()]

    def restore(self, state: list) -> None:
        if self._table_adam is None:
            self.table.array[...] = state[0]
        else:
            self._table_adam.restore(state[0])
        self.network.restore(state[1])
