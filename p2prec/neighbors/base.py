"""What the built-in rules share: signatures of packed signs, and lists that have no ranking."""

import numpy as np

from p2prec import kernels
from p2prec.interfaces import Candidates, NeighborRule


class PackedSigns(NeighborRule):
    def similarity(self, some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
        return kernels.signatures.sign_cosines(some, everyone)

    def centre(self, signatures: np.ndarray) -> np.ndarray:
        return kernels.signatures.majority(np.ascontiguousarray(signatures))

    def compares_pairwise(self) -> bool:
        return not self.overrides(PackedSigns.similarity)


def pack(bits: np.ndarray) -> np.ndarray:
    packed = np.packbits(bits)
    return np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view(np.uint64)


def unranked(senders: np.ndarray) -> Candidates:
    return Candidates(senders.astype(np.int32), np.ones(senders.shape, np.float32))
