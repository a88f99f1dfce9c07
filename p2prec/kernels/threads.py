"""Kernels written for a GPU's threads. On CPU tensors the same code runs in a loop.

A body gets (part, i, lane, lanes) and then the arguments, tensors as arrays. There is a thread for
each part, i and lane. No two may write different values to one place, and none waits for another,
so a result never depends on their timing.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import torch

from p2prec.kernels.simd import inline

_LANES, _ROWS = 32, 4


class Threads:
    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body

    def __call__(self, parts: int, count: int, *arguments: Any) -> None:
        if not (parts and count):
            return
        if not arguments[0].is_cuda:
            return self._in_a_loop(parts, count, _as_arrays(torch.Tensor.numpy, arguments))
        from numba import cuda

        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        arrays = _as_arrays(lambda tensor: cuda.as_cuda_array(tensor, sync=False), arguments)
        self._on_the_gpu[(-(-count // _ROWS), parts), (_LANES, _ROWS), stream](count, arrays)

    @cached_property
    def _in_a_loop(self) -> Any:
        body = inline(self._body)

        def loop(parts: int, count: int, arguments: tuple) -> None:
            for part in range(parts):
                for i in range(count):
                    body(part, i, 0, 1, *arguments)

        return numba.njit(loop)

    @cached_property
    def _on_the_gpu(self) -> Any:
        from numba import cuda

        # It warns of every launch that is too small to fill the GPU.
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
        body = cuda.jit(device=True, inline="never", forceinline=True)(self._body)

        def thread(count: int, arguments: tuple) -> None:
            i = cuda.blockIdx.x * _ROWS + cuda.threadIdx.y
            if i < count:
                body(cuda.blockIdx.y, i, cuda.threadIdx.x, _LANES, *arguments)

        return cuda.jit(thread)


def _as_arrays(convert: Callable[[torch.Tensor], Any], arguments: tuple) -> tuple:
    return tuple(convert(each) if isinstance(each, torch.Tensor) else each for each in arguments)
