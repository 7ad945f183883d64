"""The loss and margin of many variants of a network's last layer, for the analyses.

A variant's logits are `hidden @ W` for one of a few matrices W, or the difference of two such
products, plus a row from each of up to three tables. Tiles of examples stay in the cache.
Adding a constant to the logits changes no score, so the products are centred over the classes.

Most variants only add the row t of their label to the first product l. The softmax's denominator is
then the dot product of exp(l) and exp(t), and those are shared by variants and by examples.
"""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from grokscope.kernels import threads
from grokscope.kernels.compiler import call, entry_point, inline, kernel
from grokscope.kernels.hidden_layer import HiddenLayer, activate
from grokscope.kernels.host import WIDTH
from grokscope.kernels.layout import aligned, check_range, padded, write_panels
from grokscope.kernels.softmax import MASKED, exp
from grokscope.kernels.sparse import add_sparse_product
from grokscope.kernels.vectors import (
    BLOCK,
    Floats,
    Masks,
    full,
    lane_max,
    lane_sum,
    load,
    load_block,
    maximum,
    nonzero_mask,
    store,
)

_TILE = 48
_RELIABLE = 1e-28  # a dot product to which the terms that underflowed would add nothing
_CLEAR = 1e-3  # a margin that is no tie, as a share of the right logit, or of 1


class Table(Protocol):
    """A [classes, classes] array, or whatever computes its rows on demand."""

    def __getitem__(self, rows: slice, /) -> Any: ...


class Variant(NamedTuple):
    plus: int | None
    minus: int | None = None
    tables: Sequence[Table | None] = (None, None, None)
    """An example's three indices choose their rows."""


class Scores(NamedTuple):
    """Each is [variant, example], but for the last two."""

    right: Floats
    """The logit of the label."""
    top: Floats
    """The largest wrong logit, or a bound above it that is clearly below `right`."""
    wrong_sum: Floats
    """The sum of exp(logit - top) over the wrong classes."""
    squares: Floats
    """For each example, the sum of the squares of the first product."""
    means: Floats
    """For each example, what centring took from the first product."""


class Rows(NamedTuple):
    """The tables, as `Scorer._lay_out` stacks them."""

    by_input: Floats
    by_label: Floats
    first_label: int
    stop_label: int
    classes: int


class Scorer:
    """A call runs on one thread. Several threads may call at once."""

    def __init__(
        self, layer: HiddenLayer, matrices: Sequence[np.ndarray], variants: Sequence[Variant]
    ) -> None:
        """Each matrix is [neurons + 1, classes], and its last row is a bias."""
        self._layer, self._local, classes = layer, threading.local(), layer.tables.shape[1]
        width = classes + -classes % BLOCK
        self._panels = aligned(len(matrices), width // BLOCK, layer.width + 1, BLOCK)
        for panels, matrix in zip(self._panels, matrices, strict=True):
            write_panels(panels, matrix - matrix.mean(1, keepdims=True))
        first = matrices[0].mean(1) if len(matrices) else np.zeros(layer.width + 1)
        self._mean_weights, self._mean_bias = aligned(1, layer.tables.shape[2]), float(first[-1])
        self._mean_weights[0, : layer.width] = first[:-1]

        # Tables are numbered from 1, and 0 stands for none. Those by label are read as needed.
        by_input: list[Table] = []
        self._by_label: list[Table] = []
        self._variants = np.zeros((len(variants), 5), np.int64)
        for numbers, variant in zip(self._variants, variants, strict=True):
            numbers[:2] = [len(matrices) if i is None else i for i in variant[:2]]
            for place, table in enumerate(variant.tables):
                if table is not None:
                    (tables := self._by_label if place == 2 else by_input).append(table)
                    numbers[2 + place] = len(tables)
        self._by_input = self._lay_out(by_input, slice(0, classes))

    def _lay_out(self, tables: Sequence[Table], rows: slice) -> Floats:
        """Stack these rows of each table, below a row of zeros. All rows mask the padding."""
        count, classes = rows.stop - rows.start, self._layer.tables.shape[1]
        stack = aligned(1 + len(tables) * count, classes + -classes % BLOCK)
        stack[:, classes:] = MASKED
        for i, table in enumerate(tables):
            stack[1 + i * count :][:count, :classes] = np.asarray(table[rows])
        return stack

    def __call__(self, indices: np.ndarray) -> Scores:
        """`indices` is [example, 3]: a, b and the label, by which examples are best sorted."""
        (count, _), (_, classes, neurons) = indices.shape, self._layer.tables.shape
        check_range(indices, classes)
        scores = np.empty((len(self._variants), 3, count), np.float32)
        moments = np.empty((2, count), np.float32)
        if not hasattr(self._local, "buffers"):
            # After a tile for each matrix come one of zeros, one for exp(l), and one of spare rows.
            tiles = padded(len(self._panels) + 3, _TILE, self._by_input.shape[1])
            masks = np.zeros((_TILE, neurons // BLOCK), np.uint64)
            self._local.buffers = padded(_TILE, neurons), masks, tiles
        labels = slice(int(indices[:, 2].min()), int(indices[:, 2].max()) + 1)
        by_label = self._lay_out(self._by_label, labels)
        rows = Rows(self._by_input, by_label, labels.start, labels.stop, classes)
        arguments: tuple[Any, ...] = (
            np.ascontiguousarray(indices.reshape(count, 3), np.int64),
            *(self._layer, self._mean_weights, self._panels, rows, self._variants),
            *(*self._local.buffers, scores, moments),
        )
        call(_run, *arguments)
        right, top, wrong_sum = scores.swapaxes(0, 1)
        return Scores(right, top, wrong_sum, moments[0], moments[1] + self._mean_bias)


@entry_point
def _run(
    indices: np.ndarray,
    layer: HiddenLayer,
    mean_weights: Floats,
    panels: Floats,
    rows: Rows,
    variants: np.ndarray,
    hidden: Floats,
    masks: Masks,
    tiles: Floats,
    scores: Floats,
    moments: Floats,
) -> None:
    mode = threads.flush_denormals()
    for start in range(0, len(indices), _TILE):
        stop, has_exponentials = min(start + _TILE, len(indices)), False
        chosen = indices[start:stop]
        for i in range(len(chosen)):
            activate(hidden, i, layer, chosen[i, 0], chosen[i, 1])
            for block in range(masks.shape[1]):
                masks[i, block] = nonzero_mask(load_block(hidden, i, block * BLOCK))
        for matrix in range(len(panels)):
            _multiply(tiles[matrix, : len(chosen)], hidden, masks, panels[matrix])
        for i in range(len(chosen)):
            moments[0, start + i] = _dot(tiles[0], i, tiles[0], i)
            moments[1, start + i] = _dot(hidden, i, mean_weights, 0)
        for k in range(len(variants)):
            plus, minus, by_first, by_second, by_label = variants[k]
            is_shift = plus == 0 and minus == len(panels) and by_first == by_second == 0
            if is_shift and by_label and not has_exponentials:
                _exponentiate_tile(tiles, rows, chosen)
                has_exponentials = True
            out = scores[k, :, start:stop]
            _score(out, tiles, rows, variants[k], chosen, is_shift and by_label > 0)
    threads.set_float_mode(mode)


@inline
def _multiply(out: Floats, hidden: Floats, masks: Masks, panels: Floats) -> None:
    """out = hidden @ W + bias, skipping the inactive neurons."""
    for i in range(len(out)):
        for p in range(len(panels)):
            store(out, i, p * BLOCK, load_block(panels[p], panels.shape[1] - 1, 0))
    add_sparse_product(out, hidden, masks, panels)


@inline
def _exponentiate_tile(tiles: Floats, rows: Rows, indices: np.ndarray) -> None:
    """Store exp(l - top) for the first product, and each top in the second spare row."""
    terms, spare = tiles[-2], tiles[-1]
    for i in range(len(indices)):
        for j in range(0, terms.shape[1], WIDTH):
            store(terms, i, j, load(tiles[0], i, j) + load(rows.by_input, 0, j))
        spare[1, i], _ = _exponentiate(terms, i, indices[i, 2])


@inline
def _score(
    out: Floats,
    tiles: Floats,
    rows: Rows,
    variant: np.ndarray,
    indices: np.ndarray,
    is_shift: bool,
) -> None:
    plus, minus, terms, spare = tiles[variant[0]], tiles[variant[1]], tiles[-2], tiles[-1]
    by_input, by_label, shift_label, shift_top = rows.by_input, rows.by_label, -1, 0.0
    own_row, shift_row = int(np.int64(0)), int(np.int64(2))  # a literal would be compiled anew
    for i in range(len(indices)):
        label = indices[i, 2]
        first = _row(variant[2], indices[i, 0], 0, rows.classes)
        second = _row(variant[3], indices[i, 1], 0, rows.classes)
        third = _row(variant[4], label, rows.first_label, rows.stop_label)
        right = plus[i, label] - minus[i, label]
        right += by_input[first, label] + by_input[second, label] + by_label[third, label]
        out[0, i] = right
        if is_shift:
            if label != shift_label:
                for j in range(0, spare.shape[1], WIDTH):
                    store(spare, shift_row, j, load(by_label, third, j))
                shift_label, (shift_top, _) = label, _exponentiate(spare, shift_row, label)
            total = _dot(terms, i, spare, shift_row)
            if total > _RELIABLE:
                offset, clear = spare[1, i] + shift_top, _CLEAR * max(abs(right), 1)
                largest, top = total, offset + math.log(total)
                if top >= right - clear:  # only then can the largest wrong logit matter
                    largest = _largest_product(terms, i, spare, shift_row)
                    top = offset + math.log(largest)
                if abs(top - right) > clear:
                    out[1, i], out[2, i] = top, total / largest
                    continue
        for j in range(0, spare.shape[1], WIDTH):
            added = load(by_input, first, j) + load(by_input, second, j) + load(by_label, third, j)
            store(spare, own_row, j, load(plus, i, j) - load(minus, i, j) + added)
        out[1, i], out[2, i] = _exponentiate(spare, own_row, label)


@inline
def _row(table: int, index: int, start: int, stop: int) -> int:
    """Return where a table's row is, in a stack of the rows from `start` to `stop`."""
    return 1 + (table - 1) * (stop - start) + index - start if table else 0


@kernel
def _exponentiate(logits: Floats, i: int, label: int) -> tuple[float, float]:
    """Replace a row by exp(logit - top), with 0 for the label. Return the top, and the sum."""
    largest, total, logits[i, label] = full(MASKED), full(0), MASKED
    for j in range(0, logits.shape[1], WIDTH):
        largest = maximum(largest, load(logits, i, j))
    top = lane_max(largest)
    for j in range(0, logits.shape[1], WIDTH):
        terms = exp(load(logits, i, j) - top)
        store(logits, i, j, terms)
        total += terms
    return top, lane_sum(total)


@inline
def _dot(left: Floats, i: int, right: Floats, k: int) -> float:
    total = full(0)
    for j in range(0, left.shape[1], WIDTH):
        total += load(left, i, j) * load(right, k, j)
    result: float = lane_sum(total)
    return result


@inline
def _largest_product(left: Floats, i: int, right: Floats, k: int) -> float:
    largest = full(0)
    for j in range(0, left.shape[1], WIDTH):
        largest = maximum(largest, load(left, i, j) * load(right, k, j))
    result: float = lane_max(largest)
    return result
