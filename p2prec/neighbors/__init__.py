"""Signatures, and the choice of neighbours from them."""

from p2prec.interfaces import NeighborRule
from p2prec.neighbors.fixed import EdgeList, RandomGraph, Ring
from p2prec.neighbors.history import HistoryHash
from p2prec.neighbors.minhash import MinHash
from p2prec.neighbors.sign import ItemSignHash, SignHash

BUILT_IN: dict[str, type[NeighborRule]] = {
    "history": HistoryHash,
    "sign": SignHash,
    "minhash": MinHash,
    "item-sign": ItemSignHash,
    "random": RandomGraph,
    "ring": Ring,
    "file": EdgeList,
}
