"""The Newton-Schulz iteration of the Muon optimiser. `training.muon` has its plain form."""

from functools import cache

import numpy as np

from grokscope.kernels import threads
from grokscope.kernels.compiler import call, entry_point, kernel
from grokscope.kernels.layout import padded
from grokscope.kernels.products import multiply, transpose
from grokscope.kernels.vectors import BLOCK, LINE, Floats, load_line, store


class NewtonSchulz:
    """Repeats x = x @ (a + b G + c G @ G), with G = x.T @ x, on each matrix of a stack."""

    def __init__(self, coefficients: tuple[float, float, float], iterations: int) -> None:
        self._numbers = *coefficients, iterations
        self._buffers = cache(lambda m, n: (padded(2, m, n), padded(2, n, n)))

    def __call__(self, stack: Floats) -> Floats:
        out = np.empty_like(stack)
        copies, squares = self._buffers(*stack.shape[-2:])
        for index in np.ndindex(stack.shape[:-2]):
            copies[0] = stack[index]
            out[index] = copies[call(_iterate, copies, squares, *self._numbers)]
        return out


@entry_point
def _iterate(copies: Floats, squares: Floats, a: float, b: float, c: float, iterations: int) -> int:
    """Start from the first of two copies, and return the number of the one with the result."""
    gram, factor, mode = squares[0], squares[1], threads.flush_denormals()
    for turn in range(iterations):
        x = copies[turn % 2]
        _times_itself(gram, x)
        _times_itself(factor, gram)
        for i in range(len(gram)):
            for j in range(0, len(gram), LINE):
                store(factor, i, j, b * load_line(gram, i, j) + c * load_line(factor, i, j))
            factor[i, i] += a
        multiply(copies[1 - turn % 2], x, factor, False)
    threads.set_float_mode(mode)
    return iterations % 2


@kernel
def _times_itself(out: Floats, x: Floats) -> None:
    """out = x.T @ x. It is symmetric, so the blocks below the diagonal are copied."""
    for start in range(0, len(out), BLOCK):
        above, own, upto = slice(0, start), slice(start, start + BLOCK), slice(0, start + BLOCK)
        multiply(out[upto, own], x.T[upto], x[:, own], False)
        transpose(out[own, above], out[above, own], False)
