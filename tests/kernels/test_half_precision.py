import os
import subprocess
import sys

import numpy as np
import pytest

# Rows of 17 take both the vector and the scalar conversions.
CONVERT = """
import sys
import numpy as np
from p2prec.kernels.rows import copy
from p2prec.kernels.simd import at, kernel

@kernel
def convert(out, values):
    for first in range(0, len(values), 17):
        copy(at(out, first), at(values, first), min(17, len(values) - first))

given = np.load(sys.argv[1])
wide = np.empty(len(given["halves"]), np.float32)
narrow = np.empty(len(given["floats"]), np.uint16)
convert(wide, given["halves"].view(np.uint16))
convert(narrow, given["floats"])
np.savez(sys.argv[1], wide=wide, narrow=narrow.view(np.float16))
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["own", "generic"])
def test_halves_convert_as_in_numpy_with_or_without_f16c(tmp_path, processor):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        # Every half, every tie between two, the floats beside both, and any bits at all.
        edges = np.r_[wide, wide[1:] / 2 + wide[:-1] / 2, np.float32([65520, -65520])]
        noise = np.random.default_rng(0).integers(2**32, size=10**5, dtype=np.uint32)
        bits = edges.view(np.uint32)
        floats = np.r_[bits - 1, bits, bits + 1, noise].view(np.float32)
        narrow = floats.astype(np.float16)
    script, values = tmp_path / "convert.py", tmp_path / "values.npz"
    script.write_text(CONVERT)
    np.savez(values, halves=halves, floats=floats)
    environment = os.environ | processor | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, script, values], env=environment, check=True)
    with np.load(values) as found:
        for got, right in (found["wide"], wide), (found["narrow"], narrow):
            np.testing.assert_array_equal(got, right)
            assert (np.signbit(got) == np.signbit(right)).all()
