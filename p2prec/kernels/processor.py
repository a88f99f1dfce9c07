"""What the processor that numba compiles for can do. It shapes the code, and never a result."""

from typing import Any, NamedTuple


class Processor(NamedTuple):
    lanes: int
    """Floats in a vector register."""

    registers: int
    features: frozenset[str]
    """As LLVM names them."""


def describe(triple: str, features: str) -> Processor:
    """From LLVM's target triple, and its list of features such as `+avx2,-avx512f`."""
    present = frozenset(name[1:] for name in features.split(",") if name.startswith("+"))
    if triple.startswith(("aarch64", "arm64")):
        return Processor(4, 32, present)
    if "avx512f" in present:
        return Processor(16, 32, present)
    return Processor(8 if present & {"avx", "avx2"} else 4, 16, present)


def target(context: Any) -> Processor:
    """For an intrinsic. numba files compiled code under the same description."""
    triple, _, features = context.codegen().magic_tuple()
    return describe(triple, features)
