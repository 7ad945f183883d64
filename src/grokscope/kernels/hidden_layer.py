"""The hidden layer f(W_a[a] + W_b[b]) of an MLP under analysis, where f is a ReLU or a square.

Its activations are computed where they are used, and never stored for more than a tile of pairs.
"""

from typing import NamedTuple, Self

import numpy as np

from grokscope.kernels.compiler import call, entry_point, inline
from grokscope.kernels.host import WIDTH
from grokscope.kernels.layout import aligned, check_range
from grokscope.kernels.vectors import BLOCK, Floats, load, maximum, store


class HiddenLayer(NamedTuple):
    tables: Floats  # [2, n, h]: W_a and W_b, padded to whole blocks
    width: int
    square: bool

    @classmethod
    def of(cls, left: np.ndarray, right: np.ndarray, activation: str) -> Self:
        n, h = left.shape
        tables = aligned(2, n, h + -h % BLOCK)
        tables[..., :h] = left, right
        return cls(tables, h, {"relu": False, "square": True}[activation])

    def sums(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each neuron's sums by a, b and `products[a, b]`, and its sum of squares."""
        _, n, padded_width = self.tables.shape
        check_range(products, n)
        sums, squares = np.zeros((3, n, padded_width)), np.zeros(padded_width)
        table = np.array(products, np.int32, order="C").reshape(n, n)
        call(_sum, self, table, aligned(1, padded_width), sums, squares)
        return sums[..., : self.width], squares[: self.width]


@inline
def activate(out: Floats, i: int, layer: HiddenLayer, a: int, b: int) -> None:
    """Write the activations on (a, b) to row i."""
    for j in range(0, layer.width, WIDTH):
        pre = load(layer.tables, 0, a, j) + load(layer.tables, 1, b, j)
        store(out, i, j, pre * pre if layer.square else maximum(pre, 0))


@entry_point
def _sum(
    layer: HiddenLayer, products: np.ndarray, row: Floats, sums: np.ndarray, squares: np.ndarray
) -> None:
    for a in range(len(products)):
        for b in range(len(products)):
            activate(row, 0, layer, a, b)
            by_a, by_b, by_ab = sums[0, a], sums[1, b], sums[2, products[a, b]]
            for j in range(len(squares)):
                x = np.float64(row[0, j])
                by_a[j] += x
                by_b[j] += x
                by_ab[j] += x
                squares[j] += x * x
