"""The code that each kind of processor gets, run on this one."""

import numba
import numpy as np
import pytest

from p2prec.kernels import hamming, matmul, signatures
from p2prec.kernels.processor import describe
from p2prec.kernels.simd import at

X86 = "x86_64-unknown-linux-gnu"
PROCESSORS = {
    "sse": describe(X86, ""),
    "avx2": describe(X86, "+avx2,+fma,-avx512f"),
    "avx512": describe(X86, "+avx2,+avx512f,+avx512vpopcntdq"),
    "neon": describe("arm64-apple-darwin", ""),
}
each_processor = pytest.mark.parametrize("processor", PROCESSORS.values(), ids=PROCESSORS)


def test_processors_are_told_apart():
    found = [(processor.lanes, processor.registers) for processor in PROCESSORS.values()]
    assert found == [(4, 16), (8, 16), (16, 32), (4, 32)]


@each_processor
def test_a_tile_and_its_operands_fit_in_the_registers(processor):
    height, width = map(max, matmul.tile_shapes(processor))
    assert (height + 1) * width // processor.lanes + 1 <= processor.registers


@each_processor
def test_every_tile_shape_gives_the_same_bits(monkeypatch, processor):
    def gated_by(product):
        @numba.njit
        def gated(out, a, b, live, gates, totals):
            extent = (len(a), b.shape[1], len(b)), at(live, 0), len(live)
            product(at(out, 0), at(a, 0), at(b, 0), *extent, at(gates, 0), at(totals, 0))

        return gated

    rng = np.random.default_rng(0)
    cases = [
        [rng.standard_normal(s, np.float32) for s in ((rows, depth), (depth, width), (rows, width))]
        for rows, width, depth in ((8, 16, 1), (16, 48, 5), (24, 32, 16), (56, 80, 33))
    ]

    def results(gated):
        for a, b, gates in cases:
            out, totals = np.full_like(gates, np.nan), np.ones(b.shape[1], np.float32)
            live = np.flatnonzero(np.arange(len(b)) % 3 != 1)
            gated(out, a, b, live, gates, totals)
            np.testing.assert_allclose(out, a[:, live] @ b[live] * (gates > 0), atol=1e-4)
            np.testing.assert_allclose(totals, 1 + out.sum(axis=0), atol=1e-4)
            yield out.tobytes(), totals.tobytes()

    own = list(results(gated_by(matmul.gated_product)))
    monkeypatch.setattr(matmul, "target", lambda _: processor)
    # A fresh dispatcher, so that this code stays out of the cache on disk.
    assert list(results(gated_by(numba.njit(matmul.gated_product.py_func)))) == own


@each_processor
def test_sign_cosines_equal_the_products_of_signs(monkeypatch, processor):
    monkeypatch.setattr(hamming, "target", lambda _: processor)
    cosines = numba.njit(signatures.sign_cosines.py_func)
    rng = np.random.default_rng(0)
    for words in 1, 7, 16, 67, 256:
        packed = rng.integers(2**64, size=(7, words), dtype=np.uint64)
        packed[1] = ~packed[0]
        signs = 2.0 * np.unpackbits(packed.view(np.uint8), axis=1) - 1
        expected = signs[:3] @ signs.T / (64 * words)
        np.testing.assert_allclose(cosines(packed[:3], packed), expected, atol=2e-7)
