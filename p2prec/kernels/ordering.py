"""An order for an actor's peers in which their senders' messages tend to be in cache already.

Peers share nothing but messages, so the order changes the speed and never the result.
"""

import numpy as np

from p2prec.kernels.simd import kernel

# A sender in everyone's list says nothing about who should come next, and is slow to follow.
_MOST_LISTENERS = 256


def cache_order(peers: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Each peer is followed by the one that shares most senders with the last few.

    `peers` is rising, and `listed` is their (listener, sender) edges in the same order.
    """
    listeners = np.searchsorted(peers, listed[:, 0])
    senders = np.unique(listed[:, 1], return_inverse=True)[1]
    by_sender = np.argsort(senders, kind="stable")
    own = np.searchsorted(listeners, np.arange(len(peers) + 1))
    theirs = np.searchsorted(senders[by_sender], np.arange(senders.max(initial=0) + 2))
    return peers[_walk(own, senders, theirs, listeners[by_sender])]


@kernel
def _walk(
    own: np.ndarray, senders: np.ndarray, theirs: np.ndarray, listeners: np.ndarray
) -> np.ndarray:
    count = len(own) - 1
    order = np.empty(count, np.int64)
    overlap: np.ndarray = np.zeros(count)
    current = unvisited = 0
    gain = 1.0
    for step in range(count):
        order[step], overlap[current] = current, -np.inf
        # Doubling what is added now is the same as halving all that was added before.
        gain *= 2
        if gain > 1e150:
            overlap /= gain
            gain = 1.0
        following, most = -1, 0.0
        for sender in senders[own[current] : own[current + 1]]:
            for peer in listeners[theirs[sender] : theirs[sender + 1]][:_MOST_LISTENERS]:
                overlap[peer] += gain
                if overlap[peer] > most:
                    following, most = peer, overlap[peer]
        while unvisited < count and overlap[unvisited] < 0:
            unvisited += 1
        current = following if following >= 0 else unvisited
    return order
