"""Every numba kernel. `kernels.adam` and the others load on first use, like `p2prec.late.torch`."""

from importlib import import_module
from typing import TYPE_CHECKING

RUNAWAY = 1000.0
"""No parameter of a sound model is this large. Trained ones stay within a few units."""

if TYPE_CHECKING:
    from p2prec.kernels import adam as adam
    from p2prec.kernels import block_steps as block_steps
    from p2prec.kernels import budget as budget
    from p2prec.kernels import bulyan as bulyan
    from p2prec.kernels import by_item as by_item
    from p2prec.kernels import contrastive as contrastive
    from p2prec.kernels import dropout as dropout
    from p2prec.kernels import fan_in as fan_in
    from p2prec.kernels import kmeans as kmeans
    from p2prec.kernels import laplace as laplace
    from p2prec.kernels import mf as mf
    from p2prec.kernels import ncf as ncf
    from p2prec.kernels import ordering as ordering
    from p2prec.kernels import sampling as sampling
    from p2prec.kernels import selection as selection
    from p2prec.kernels import signatures as signatures
    from p2prec.kernels import tables as tables
    from p2prec.kernels import uniformity as uniformity
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
