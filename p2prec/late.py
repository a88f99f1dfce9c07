"""torch, imported on first use. A type checker sees the real module.

A method's file holds its settings, so checking a config imports it. Importing torch at that
point would make a misspelt key cost a second, and the driver would load it for nothing.
Such files keep `from __future__ import annotations`: a dataclass would evaluate theirs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["torch"]

if TYPE_CHECKING:
    import torch
else:

    class _Torch:
        def __getattr__(self, name: str) -> object:
            setattr(self, name, value := getattr(import_module("torch"), name))
            return value

    torch = _Torch()
