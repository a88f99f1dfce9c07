"""One index over all the bundles that an actor can read in a round."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch

from p2prec import kernels
from p2prec.messages.bundle import HEADER, Bundle, Outbox, Shape
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

# Torch warns once in a process that it cannot protect read-only memory. Use that warning up.
with warnings.catch_warnings(action="ignore"):
    torch.from_numpy(np.frombuffer(b"\0", np.uint8))


class Mailbag:
    """Numbers the messages of its bundles end to end, and keeps their memory alive."""

    def __init__(self, bundles: Sequence[Bundle], shape: Shape) -> None:
        self.bundles, self.shape, self.kind = bundles, shape, shape.empty(0)
        counts = [len(bundle.headers) for bundle in bundles]
        self.starts = np.cumsum([0, *counts])
        self.bundle_of = np.repeat(np.arange(len(bundles)), counts)
        self.headers = np.concatenate([np.zeros(0, HEADER), *(b.headers for b in bundles)])
        self.senders, self.lengths, self.norms, self.network_norms = (
            self.headers[name].copy() for name in ("sender", "length", "norm", "network_norm")
        )

        def addresses(array: str) -> np.ndarray:
            starts = [getattr(bundle, array).ctypes.data for bundle in bundles]
            return np.array(starts, np.int64)[self.bundle_of]

        first = self._firsts = self.headers["first"]
        within = np.arange(len(first)) - self.starts[self.bundle_of]
        self.rows_at = addresses("rows") + 4 * first
        self.row_norms_at = addresses("row_norms") + 4 * first
        self.values_at = addresses("values") + self.kind.itemsize * shape.dim * first
        self.network_at = addresses("network") + self.kind.itemsize * shape.network * within
        self._kth: dict[int, np.ndarray] = {}

    def sizes(self) -> np.ndarray:
        """Each message's bytes on a wire: an index and `dim` values a row, and the network."""
        values = self.lengths * self.shape.dim + self.shape.network
        return 4 * self.lengths + self.kind.itemsize * values

    def kth_row_norms(self, k: int) -> np.ndarray:
        """Each message's k-th largest row norm, found once for all who receive it."""
        if k not in self._kth:
            norms = np.concatenate([np.zeros(0, np.float32), *(b.row_norms for b in self.bundles)])
            self._kth[k] = kernels.tables.kth_largest(norms, self.lengths, k)
        return self._kth[k]

    def directed(self) -> np.ndarray:
        """(pairs, 2): a message, and a recipient that its sender named."""
        pairs = [
            bundle.directed + np.array([start, 0])
            for bundle, start in zip(self.bundles, self.starts, strict=False)
        ]
        return np.concatenate([np.zeros((0, 2), np.int64), *pairs])

    def view(self, message: int) -> Gradient:
        """One message, which may still lie in shared memory: never write to it."""
        which = self.bundle_of[message]
        bundle, first = self.bundles[which], self._firsts[message]
        span = slice(first, first + self.lengths[message])
        network = bundle.network[message - self.starts[which]]
        rows = torch.from_numpy(bundle.rows[span].astype(np.int64))
        return Gradient(rows, _single(bundle.values[span]), _single(network))


def _single(stored: np.ndarray) -> torch.Tensor:
    values = torch.from_numpy(stored)
    return values if stored.dtype == np.float32 else values.view(torch.bfloat16).float()


def inbox_of(gradients: Sequence[Gradient], items: int, precision: str = "float32") -> Inbox:
    """An inbox of the given gradients, from senders 0, 1, 2 and so on."""
    network = max(len(gradient.network) for gradient in gradients)
    shape = Shape(items, gradients[0].values.shape[1], network, precision)
    bundles: list[Bundle] = []
    outbox = Outbox(shape, lambda bundle: bundles.append(bundle.copy()))
    for sender, gradient in enumerate(gradients):
        outbox.add(sender, gradient)
    outbox.flush()
    bag = Mailbag(bundles, shape)
    return Inbox.of(bag, np.flatnonzero(~bag.headers["malformed"]))
