"""How much a GPU is given at once, and the bytes that one actor then works in."""

from collections.abc import Sequence

import numpy as np

from p2prec.protocol.setup import Setup

BATCH_VALUES = 1 << 25
"""In the item vectors of one batch of a model's passes, and in its networks."""

STEP_BYTES = 2e9
"""For the sums of the receivers that step together."""

_CONTEXT_BYTES = 0.8e9
"""CUDA's own, with its libraries."""

_BYTES_FOR_A_VALUE = 70
"""A batch's activations and their gradients, as the built-in models have them."""


def batch(setup: Setup) -> float:
    values = min(BATCH_VALUES, setup.peers * max(setup.items, 1000) * setup.model.dim)
    return _CONTEXT_BYTES + _BYTES_FOR_A_VALUE * values


def between_peers(setup: Setup, histories: Sequence[np.ndarray], messages: float) -> float:
    """`messages` is the bytes that are sent in a round. Here they are float32, and have copies."""
    piece = setup.model.piece or np.inf
    pieces = sum(1 if setup.model.sequential else 1 + len(own) / piece for own in histories)
    copies = 14 / setup.message_format.precision.bytes * messages
    sums = min(STEP_BYTES, 8 * setup.peers * setup.items * setup.model.dim)
    return batch(setup) + copies + 8 * pieces * setup.message_format.network + sums / 2
