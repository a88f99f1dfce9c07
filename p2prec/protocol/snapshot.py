"""Nested state as JSON and a few flat arrays: safe to store, since it holds no pickle."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict, deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import numpy as safetensors
from xxhash import xxh3_128_hexdigest

from p2prec.late import torch
from p2prec.messages.gradient import Gradient

_PLAIN = type(None), bool, int, float, str
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, type] = {"dict": dict, "Counter": Counter}
_FACTORIES = {kind.__name__: kind for kind in (bool, int, float, list, set, dict)}


class Flat(NamedTuple):
    tree: Any
    """Plain values stand for themselves; anything else is [tag, ...]."""

    data: np.ndarray
    """The bytes of every array, end to end."""


def flatten(state: Any) -> Flat:
    chunks: list[np.ndarray] = [np.zeros(0, np.uint8)]
    size = 0

    def array(value: np.ndarray) -> list:
        nonlocal size
        if value.dtype.hasobject or value.dtype.names:
            raise TypeError(f"State cannot hold an array of {value.dtype}.")
        chunks.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        size += value.nbytes
        return [value.dtype.str, value.shape, size - value.nbytes, size]

    def visit(value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if isinstance(value, np.ndarray | np.generic):
            return [
                "array" if isinstance(value, np.ndarray) else "scalar",
                *array(np.asarray(value)),
            ]
        if kind in _SEQUENCES.values():
            return [kind.__name__, [visit(entry) for entry in value]]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [[visit(key), visit(entry)] for key, entry in value.items()]]
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            return ["defaultdict", value.default_factory.__name__, visit(dict(value))]
        if kind is deque:
            return ["deque", visit(list(value)), value.maxlen]
        if kind is Gradient:
            return ["Gradient", visit([value.rows, value.values, value.network])]
        if isinstance(value, torch.Tensor):
            return ["tensor", *array(value.numpy(force=True))]
        raise TypeError(
            f"State cannot hold a {kind.__name__}. Use numbers, text, tensors, arrays, "
            "Gradients, and lists, tuples, sets, deques or dicts of those."
        )

    return Flat(visit(state), np.concatenate(chunks))


def build(flat: Flat) -> Any:
    """The state again, in memory of its own."""

    def array(dtype: str, shape: list[int], start: int, stop: int) -> np.ndarray:
        return flat.data[start:stop].copy().view(dtype).reshape(shape)

    def visit(node: Any) -> Any:
        match node:
            case ["array", *place]:
                return array(*place)
            case ["scalar", *place]:
                return array(*place)[()]
            case ["tensor", *place]:
                return torch.tensor(array(*place))
            case ["Gradient", parts]:
                return Gradient(*visit(parts))
            case ["deque", entries, longest]:
                return deque(visit(entries), longest)
            case ["defaultdict", factory, entries]:
                return defaultdict(_FACTORIES[factory], visit(entries))
            case [tag, pairs] if tag in _MAPPINGS:
                return _MAPPINGS[tag]({visit(key): visit(entry) for key, entry in pairs})
            case [tag, entries]:
                return _SEQUENCES[tag](map(visit, entries))
        return node

    return visit(flat.tree)


def dump(state: Any) -> bytes:
    """A safetensors file."""
    tree, data = flatten(state)
    text = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    return safetensors.save({"tree": text, "data": data})


def load(content: bytes) -> Any:
    parts = safetensors.load(content)
    return build(Flat(json.loads(parts["tree"].tobytes()), parts["data"]))


def write(path: Path, content: bytes | memoryview) -> str:
    """To the disk itself. Returns its hash."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return xxh3_128_hexdigest(content)
