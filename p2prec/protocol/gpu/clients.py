"""`Block` for a server's clients: the GPU computes their gradients and scores, and no more."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np
import torch

from p2prec.gpu import memory
from p2prec.gpu.memory import bounds, down, up
from p2prec.gpu.passes import Passes, Weights
from p2prec.interfaces import Gradient
from p2prec.protocol.block import Block
from p2prec.protocol.gpu.sizes import BATCH_VALUES
from p2prec.protocol.host import Host
from p2prec.protocol.learner import Learner
from p2prec.protocol.setup import Setup


def passes_for(setup: Setup, peers: int) -> Passes:
    return Passes(setup.model, setup.items, setup.training.negatives, peers, BATCH_VALUES)


class GpuClients(Block):
    def __init__(self, host: Host, clients: int) -> None:
        self._host, setup = host, host.setup
        self._training = passes_for(setup, min(clients, setup.users))
        self._ranking = passes_for(setup, setup.users)
        self._computed: dict[int, tuple[Gradient, torch.Tensor]] = {}

    @memory.watched()
    def send(self, ids: list[int], round: int) -> list[int]:
        host, passes = self._host, self._training
        honest = (host.learners[id].enter(round) for id in ids if not host.hostile(id, round))
        if learners := [each for each in honest if passes.can_train(len(each.history))]:
            histories = [each.history.numpy() for each in learners]
            ends = bounds(np.array([*map(len, histories)]))
            keys = np.array([[each.negatives_key(round), each.key("dropout")] for each in learners])
            spans = np.column_stack([ends[:-1], ends[1:]])
            drawn = passes.draw(np.concatenate(histories), spans, keys[:, 0].copy())
            own, users = passes.gradients(drawn, self._weights(learners), keys[:, 1].copy(), round)
            parts = own.rows.long(), own.values, own.networks, users
            rows, values, networks, users = (torch.from_numpy(down(part)) for part in parts)
            lengths = own.lengths.tolist()
            split = zip(rows.split(lengths), values.split(lengths), networks, strict=True)
            each = zip(starmap(Gradient, split), users, strict=True)
            self._computed = dict(zip((it.id for it in learners), each, strict=True))
        return ids

    def gradients(self, learner: Learner) -> tuple[Gradient, torch.Tensor]:
        return self._computed.pop(learner.id, None) or super().gradients(learner)

    def scores(self, ids: np.ndarray, seen: list[np.ndarray], round: int) -> Iterator[np.ndarray]:
        learners = [self._host.learners[id] for id in ids.tolist()]
        with memory.watched():
            yield from self._ranking.scores(self._weights(learners), seen, round)

    def _weights(self, learners: list[Learner]) -> Weights:
        shared = learners[0].parameters
        table, network = up(shared.table.view()), up(shared.network.values)
        users = up(np.stack([each.user.values for each in learners]))

        def read(peers: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
            return table[items].expand(
                len(peers), *torch.broadcast_shapes(peers.shape, items.shape)[1:], -1
            )

        return Weights(users, network.expand(len(users), -1), read)
