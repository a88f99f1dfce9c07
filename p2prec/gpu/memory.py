"""Arrays on their way to and from the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from p2prec.errors import RunError

DEVICE = "cuda"
"""The tests also run this package on "cpu"."""


def up(array: np.ndarray | torch.Tensor) -> torch.Tensor:
    """A copy on the GPU, made without waiting for the work that is queued there."""
    tensor = torch.as_tensor(array)
    staged = tensor.pin_memory() if DEVICE == "cuda" else tensor
    return staged.to(DEVICE, non_blocking=True, copy=True)


def down(tensor: torch.Tensor) -> np.ndarray:
    """A copy, once the queued work is done."""
    staged = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda)
    return staged.copy_(tensor).numpy()


def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def arange(count: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.arange(count, dtype=dtype, device=DEVICE)


def bounds(lengths: np.ndarray) -> np.ndarray:
    """Where each of these runs starts if they lie end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(lengths: np.ndarray) -> torch.Tensor:
    """For each entry of such runs, the run that it is in."""
    return torch.repeat_interleave(up(lengths.astype(np.int64)), output_size=int(lengths.sum()))


@contextmanager
def watched() -> Iterator[None]:
    """The plan knows the GPU's size, but not what other programs take of it."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise RunError(
            "The GPU ran out of memory. End other programs that use it, lower storage.rows, "
            "or resume with --device cpu."
        ) from error
