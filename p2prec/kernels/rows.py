"""Operations on one row of any width, for use inside kernels. Rows are given as pointers."""

from typing import Any

import numpy as np

from p2prec.kernels.simd import LANES, fma, inline, load, load_one, splat, store, store_one, total


@inline
def add_scaled(target: Any, source: Any, scale: float, width: int) -> None:
    """target += scale * source."""
    whole = width - width % LANES
    for i in range(0, whole, LANES):
        store(target, i, fma(splat(scale), load(source, i), load(target, i)))
    for i in range(whole, width):
        store_one(target, i, np.float32(scale) * load_one(source, i) + load_one(target, i))


@inline
def copy(target: Any, source: Any, width: int) -> None:
    whole = width - width % LANES
    for i in range(0, whole, LANES):
        store(target, i, load(source, i))
    for i in range(whole, width):
        store_one(target, i, load_one(source, i))


@inline
def dot(a: Any, b: Any, width: int) -> Any:
    whole = width - width % LANES
    partial = splat(0)
    for i in range(0, whole, LANES):
        partial = fma(load(a, i), load(b, i), partial)
    result = total(partial)
    for i in range(whole, width):
        result += load_one(a, i) * load_one(b, i)
    return result


@inline
def multiply(target: Any, a: Any, b: Any, width: int) -> None:
    """target = a * b."""
    whole = width - width % LANES
    for i in range(0, whole, LANES):
        store(target, i, load(a, i) * load(b, i))
    for i in range(whole, width):
        target[i] = a[i] * b[i]


@inline
def add_product_of(target: Any, a: Any, b: Any, scale: float, width: int) -> None:
    """target += scale * a * b."""
    whole = width - width % LANES
    for i in range(0, whole, LANES):
        store(target, i, fma(splat(scale), load(a, i) * load(b, i), load(target, i)))
    for i in range(whole, width):
        target[i] += np.float32(scale) * a[i] * b[i]
