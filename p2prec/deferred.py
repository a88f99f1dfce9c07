"""Modules imported on first use.

A method's file holds its settings, so checking a config imports it. Importing torch or numba
at that point would make a misspelt key cost two seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["deferred", "torch"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self._module), name)
        setattr(self, name, value)
        return value


def deferred(module: str) -> Any:
    """A stand-in for `module` that imports it when an attribute is first read."""
    return _Deferred(module)


if TYPE_CHECKING:
    import torch
else:
    torch = deferred("torch")
