"""Many peers' steps in one call: the kernels that `Learner` calls, with no Python between.

`peers` has a row for each: the addresses of its arrays, and the numbers below.
"""

from typing import Any

import numpy as np
from numba import carray

from p2prec.kernels import adam, fan_in, ncf, sampling, tables
from p2prec.kernels.simd import at, inline, kernel, load_one, pointer, splat, total

TABLE, NETWORK, NETWORK_MOMENTS, USER, USER_MOMENTS, HISTORY, LENGTH = range(7)
NETWORK_STEPS, USER_STEPS, SOUND = range(7, 10)
"""Kernels count the steps up, and clear a bit of SOUND where a part has diverged."""

USER_SOUND, SHARED_SOUND = 1, 2


@inline
def _floats(address: int, shape: Any) -> Any:
    return carray(pointer(address, np.float32), shape)


@kernel
def _ncf_pass(
    peer: np.ndarray,
    key: int,
    like: np.ndarray,
    settings: tuple[int, float, bool],
    widths: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Step the user vector. Returns rows and values; the network's gradient is in scratch."""
    (per_positive, user_step, pointwise), (work, vectors, values, d_network) = settings, scratch
    items, dim = like.shape
    history = carray(pointer(peer[HISTORY], np.int64), peer[LENGTH])
    drawn = sampling.negatives(history, items, per_positive, key, np.bool_(False))
    rows, positives, negatives = sampling.index(history, drawn)
    tables.gather(vectors[: len(rows)], carray(pointer(peer[TABLE], like.dtype), like.shape), rows)
    user, d_user, d_items = _floats(peer[USER], dim), np.empty(dim, np.float32), values[: len(rows)]
    local = user, _floats(peer[NETWORK], len(d_network)), vectors[: len(rows)]
    ncf.gradient_into(
        widths, *local, positives, negatives, pointwise, work, d_user, d_network, d_items
    )
    peer[USER_STEPS] += 1
    if not adam.step(
        user, _floats(peer[USER_MOMENTS], (2, dim)), d_user, peer[USER_STEPS], user_step
    ):
        peer[SOUND] &= ~USER_SOUND
    return rows, d_items


@kernel
def _step_network(peer: np.ndarray, slope: np.ndarray, size: float, sound: bool) -> None:
    peer[NETWORK_STEPS] += 1
    own = _floats(peer[NETWORK], len(slope)), _floats(peer[NETWORK_MOMENTS], (2, len(slope)))
    if not (adam.step(*own, slope, peer[NETWORK_STEPS], size) and sound):
        peer[SOUND] &= ~SHARED_SOUND


@kernel
def warm_up(
    peer: np.ndarray,
    keys: np.ndarray,
    like: np.ndarray,
    settings: tuple[int, float, bool],
    widths: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    table_step: float,
    network_step: float,
) -> None:
    """One peer's steps on its own gradient, one for each key."""
    table = carray(pointer(peer[TABLE], like.dtype), like.shape)
    for key in keys:
        rows, values = _ncf_pass(peer, key, like, settings, widths, scratch)
        sound = tables.scatter_add(table, rows, values, -table_step)
        _step_network(peer, scratch[3], network_step, sound)


@kernel
def send(
    peers: np.ndarray,
    which: np.ndarray,
    keys: np.ndarray,
    like: np.ndarray,
    settings: tuple[int, float, bool],
    widths: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    space: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> np.ndarray:
    """Pack the messages of as many of `which` as `space` takes.

    Returns each one's number of rows and two squared norms. One that is not finite takes no rows.
    """
    out_rows, out_values, out_norms, out_networks = space
    packed, used = np.empty((min(len(which), len(out_networks)), 3)), 0
    for i in range(len(packed)):
        peer = peers[which[i]]
        if used + min(peer[LENGTH] * (1 + settings[0]), len(like)) > len(out_rows):
            return packed[:i]
        rows, values = _ncf_pass(peer, keys[i], like, settings, widths, scratch)
        free = out_rows[used:], out_values[used:], out_norms[used:], out_networks[i]
        packed[i, 0] = len(rows)
        packed[i, 1], packed[i, 2] = tables.pack(rows, values, scratch[3], *free)
        used += len(rows) * np.isfinite(packed[i, 1] + packed[i, 2])
    return packed


@kernel
def receive(
    peers: np.ndarray,
    which: np.ndarray,
    spans: np.ndarray,
    arriving: np.ndarray,
    messages: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    like: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    table_step: float,
    network_step: float,
) -> None:
    """Equation 1 on the plain mean. A span is (first, end) in `arriving`, and its own message."""
    (rows_at, values_at, lengths, network_at, kind), (sums, slope) = messages, scratch
    items, dim = like.shape
    every, none = np.arange(items), np.zeros(0, np.float32)
    for i in range(len(which)):
        peer, (first, end, own) = peers[which[i]], spans[i]
        table, inbox = carray(pointer(peer[TABLE], like.dtype), like.shape), arriving[first:end]
        shares = np.full(len(inbox), np.float32(1) / np.float32(len(inbox)), np.float32)
        rows, places, sources, sizes = every, np.zeros(0, np.int32), rows_at[inbox], lengths[inbox]
        if not fan_in.crowded(sizes, items):
            rows, places, sources = fan_in.distinct_rows(sources, sizes, every[:0])
        fan_in.accumulate(sums[: len(rows)], sources, values_at[inbox], sizes, shares, none, kind)
        # `sources` points into it, and numba frees an array after its last use.
        places[:1] = 0
        sound = tables.scatter_add(table, rows, sums[: len(rows)], -table_step)
        fan_in.sum_vectors(slope, network_at[inbox], shares, kind)

        share, unsound = 1 / len(inbox), splat(0)
        own_rows, values = pointer(rows_at[own], np.int32), pointer(values_at[own], kind.dtype)
        for j in range(lengths[own]):
            row = at(table, own_rows[j] * dim)
            unsound = tables.step_row(row, at(values, j * dim), -table_step * share, dim, unsound)
        network = pointer(network_at[own], kind.dtype)
        for j in range(len(slope)):
            slope[j] += np.float32(share) * load_one(network, j)
        _step_network(peer, slope, network_step, sound and total(unsound) == 0)
