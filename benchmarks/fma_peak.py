"""The limit of the cores in float32: multiply-adds that never leave the registers."""

import time
from concurrent.futures import ThreadPoolExecutor

import numba

from grokscope.kernels.host import WIDTH
from grokscope.kernels.layout import padded
from grokscope.kernels.vectors import load, store


@numba.njit(nogil=True)
def _multiply_add(memory, repeats):
    a, b, c = load(memory, 0, 0), load(memory, 1, 0), load(memory, 2, 0)
    d, e, f = load(memory, 3, 0), load(memory, 4, 0), load(memory, 5, 0)
    x = load(memory, 6, 0)
    for _ in range(repeats):
        a, b, c, d, e, f = a + a * x, b + b * x, c + c * x, d + d * x, e + e * x, f + f * x
    store(memory, 0, 0, a + b + c + d + e + f)


def fma_peak(threads, repeats=40_000_000):
    """In FLOP a second."""
    _multiply_add(padded(7, WIDTH), 1)
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: _multiply_add(padded(7, WIDTH), repeats), range(threads)))
    return threads * repeats * 6 * 2 * WIDTH / (time.perf_counter() - began)
