"""Records matrix operations, each beside the rule for its gradient.

An operation with an `out` adds to it. A matrix must be complete before anything reads it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from grokscope.kernels.program.activations import SMOOTH
from grokscope.kernels.program.interpreter import Op
from grokscope.kernels.program.matrix import Buffer, Job, Matrix
from grokscope.kernels.sparse import prefers_dots
from grokscope.kernels.vectors import LINE


class Tape:
    def __init__(self) -> None:
        self.parameters: list[Matrix] = []
        self.forward: list[Job] = []
        self.backward: list[Job] = []
        self.gradients: dict[Buffer, Buffer] = {}
        self.worker_gradients: dict[Buffer, Buffer] = {}
        """Each worker's gradients of the shared buffers that tiles read."""
        self._jobs = self.forward
        self._rules: list[Callable[[], None]] = []
        self._transposes: dict[Matrix, Matrix] = {}

    def parameter(self, rows: int, columns: int) -> Matrix:
        self.parameters.append(matrix := Buffer(rows, columns, "shared").whole)
        return matrix

    def constant(self, values: np.ndarray) -> Matrix:
        rows, columns = values.shape
        return Buffer(rows, columns, "shared", has_gradient=False, values=values).whole

    def zeros(self, rows: int, columns: int, *sources: Matrix) -> Matrix:
        """Return a new matrix of zeros, which belongs to the tile if any of `sources` does."""
        in_tile = any(source.in_tile for source in sources)
        return Buffer(rows, columns, "tile" if in_tile else "shared").whole

    @contextmanager
    def no_gradient(self) -> Iterator[None]:
        """Leave the operations inside the block out of the backward pass."""
        count = len(self._rules)
        yield
        del self._rules[count:]

    def add(self, out: Matrix, x: Matrix) -> None:
        self._emit(Op.ADD, out, x)
        self._rule(out, lambda d: self._emit(Op.ADD, d(x), d(out)))

    def product(self, left: Matrix, right: Matrix) -> Matrix:
        self.add_product(out := self.zeros(left.rows, right.columns, left, right), left, right)
        return out

    def add_product(
        self,
        out: Matrix,
        left: Matrix,
        right: Matrix,
        sparse: bool = False,
        sparse_gradient: bool = False,
    ) -> None:
        """out += left @ right.

        In a tile, pass `sparse` if `left` comes from a ReLU, or `sparse_gradient` if `out` goes
        into one. The latter needs a `right` whose transpose has no other gradient.
        """
        right_t = self.transpose(right) if sparse_gradient else None

        def rule(d: Callable[[Matrix], Matrix]) -> None:
            if right_t:
                self._emit(Op.ADD_SPARSE, d(left), d(out), right_t)
                self._emit(Op.ADD_SPARSE_TRANSPOSED, d(right_t), d(out), left)
                return
            if sparse and prefers_dots(out.columns):
                self._emit(Op.ADD_MASKED_DOTS, d(left), d(out), right, left)
            elif left.buffer.has_gradient:
                self._emit(Op.ADD_PRODUCT, d(left), d(out), self._transposed(right))
            if sparse:
                self._emit(Op.ADD_SPARSE_TRANSPOSED, d(right), left, d(out))
            else:
                self._emit(Op.ADD_PRODUCT, d(right), left.T, d(out))

        self._emit(Op.ADD_SPARSE if sparse else Op.ADD_PRODUCT, out, left, right)
        self._rule(out, rule)

    def transpose(self, x: Matrix) -> Matrix:
        out = self._transposed(x)
        self._rule(out, lambda d: self._emit(Op.ADD_TRANSPOSED, d(x), d(out).T))
        return out

    def scale_rows(self, x: Matrix, scales: Matrix) -> Matrix:
        self.add_scaled_rows(out := self.zeros(x.rows, x.columns, x), x, scales)
        return out

    def add_scaled_rows(self, out: Matrix, x: Matrix, scales: Matrix) -> None:
        self._emit(Op.ADD_SCALED_ROWS, out, x, scales)
        self._rule(out, lambda d: self._emit(Op.ADD_ROW_DOTS, d(scales), d(out), x))
        self._rule(out, lambda d: self._emit(Op.ADD_SCALED_ROWS, d(x), d(out), scales))

    def scale_columns(self, x: Matrix, scales: Matrix) -> Matrix:
        """Multiply each row of x by the row `scales`, which gets no gradient."""
        self._emit(Op.ADD_SCALED_COLUMNS, out := self.zeros(x.rows, x.columns, x), x, scales)
        self._rule(out, lambda d: self._emit(Op.ADD_SCALED_COLUMNS, d(x), d(out), scales))
        return out

    def by_sign(self, x: Matrix, positive: float, other: float) -> Matrix:
        """Return one number where x is positive and another elsewhere. Use it in `no_gradient`."""
        out, shape = self.zeros(x.rows, x.columns, x), (x.rows, x.columns)
        self.add(out, self.constant(np.full(shape, positive - other)))
        self._emit(Op.RELU_BACKWARD, out, x)
        self.add(out, self.constant(np.full(shape, other)))
        return out

    def add_row_dots(self, out: Matrix, x: Matrix, y: Matrix) -> None:
        self._emit(Op.ADD_ROW_DOTS, out, x, y)
        self._rule(out, lambda d: self._emit(Op.ADD_SCALED_ROWS, d(x), y, d(out)))
        self._rule(out, lambda d: self._emit(Op.ADD_SCALED_ROWS, d(y), x, d(out)))

    def add_lookup(self, out: Matrix, rows: Matrix, table: Matrix) -> None:
        self._emit(Op.ADD_LOOKUP, out, rows, table)
        if table.buffer.has_gradient:
            self._rule(out, lambda d: self._emit(Op.LOOKUP_BACKWARD, d(table), rows, d(out)))

    def add_to_rows(self, out: Matrix, row: Matrix) -> None:
        self.add_lookup(out, self.constant(np.zeros((out.rows, 1))), row)

    def add_weighted_rows(self, out: Matrix, order: Matrix, weights: Matrix, table: Matrix) -> None:
        operands, backward = (order, weights, table), Op.WEIGHTED_ROWS_BACKWARD
        self._emit(Op.ADD_WEIGHTED_ROWS, out, *operands)
        self._rule(out, lambda d: self._emit(backward, d(table), d(weights), *operands, d(out)))

    def inverse_std(self, x: Matrix) -> Matrix:
        self._emit(Op.INVERSE_STD, out := self.zeros(x.rows, 1, x), x)
        self._rule(out, lambda d: self._emit(Op.INVERSE_STD_BACKWARD, d(x), x, out, d(out)))
        return out

    def layer_norm(self, x: Matrix, gain: Matrix, shift: Matrix) -> Matrix:
        out, stats = self.zeros(x.rows, x.columns, x), self.zeros(x.rows, 2, x)

        def rule(d: Callable[[Matrix], Matrix]) -> None:
            self._emit(Op.LAYER_NORM_BACKWARD, d(x), d(gain), d(shift), x, stats, gain, d(out))

        self._emit(Op.LAYER_NORM, out, stats, x, gain, shift)
        self._rule(out, rule)
        return out

    def activate(self, x: Matrix, activation: str) -> Matrix:
        """Apply the activation in place to x, which nothing else may read."""
        if activation == "relu":
            self._emit(Op.RELU, x, x)
            self._rule(x, lambda d: self._emit(Op.RELU_BACKWARD, d(x), x))
        else:
            slopes = self.zeros(x.rows, x.columns, x)
            self._emit(Op.SMOOTH, x, slopes, option=SMOOTH.index(activation))
            self._rule(x, lambda d: self._emit(Op.SMOOTH_BACKWARD, d(x), slopes))
        return x

    def block_softmax(self, scores: Matrix, blocks: int, scale: float) -> Matrix:
        out = self.zeros(scores.rows, scores.columns, scores)
        numbers, backward = self.constant(np.array([[blocks, scale]])), Op.BLOCK_SOFTMAX_BACKWARD
        self._emit(Op.BLOCK_SOFTMAX, out, scores, numbers)
        self._rule(out, lambda d: self._emit(backward, d(scores), out, d(out), numbers))
        return out

    def rotate(self, x: Matrix, positions: Matrix, angles: np.ndarray, heads: int) -> None:
        """Apply rotary positions to each head of x, in place. `angles` is [position, pair]."""
        cos, sin, back = map(self.constant, (np.cos(angles) - 1, np.sin(angles), -np.sin(angles)))
        self._emit(Op.ROTATE, x, positions, cos, sin, option=heads)
        self._rule(x, lambda d: self._emit(Op.ROTATE, d(x), positions, cos, back, option=heads))

    def attend(
        self, q: Matrix, k: Matrix, v: Matrix, spans: Matrix, heads: int, scale: float, width: int
    ) -> Matrix:
        """Return the heads' outputs (see `attention`). Nothing else may read q, k or v."""
        z, patterns = self.zeros(q.rows, q.columns, q), self.zeros(heads * k.rows, width, q)
        scratch = self.zeros(q.columns // heads + width, LINE, q)
        inputs = spans, self.constant(np.full((1, 1), scale))

        def rule(d: Callable[[Matrix], Matrix]) -> None:
            outputs = d(q), d(k), d(v), scratch
            self._emit(Op.ATTEND_BACKWARD, *outputs, q, k, v, patterns, d(z), *inputs, option=heads)

        self._emit(Op.ATTEND, z, patterns, scratch, q, k, v, *inputs, option=heads)
        self._rule(z, rule)
        return z

    def add_loss(self, logits: Matrix, targets: Matrix, kind: int, has_sets: bool) -> Matrix:
        """Add the loss, derive the backward pass, and return each row's results (see `loss`)."""
        results, op = self.zeros(logits.rows, 2, logits), Op.SETS_LOSS if has_sets else Op.LOSS
        self._emit(op, self.gradient(logits), results, logits, targets, option=kind)
        self._jobs = self.backward
        for rule in reversed(self._rules):
            rule()
        return results

    def gradient(self, x: Matrix, *, from_tile: bool = False) -> Matrix:
        rows, columns, scope = x.buffer.rows, x.buffer.columns, x.buffer.scope
        found = self.gradients.setdefault(x.buffer, Buffer(rows, columns, scope))
        if from_tile and not x.in_tile:
            found = self.worker_gradients.setdefault(x.buffer, Buffer(rows, columns, "worker"))
        return x._replace(buffer=found)

    def _emit(self, op: Op, *operands: Matrix, option: int = 0) -> None:
        self._jobs.append(Job(op, operands, option=option))

    def _rule(self, out: Matrix, rule: Callable[[Callable[[Matrix], Matrix]], None]) -> None:
        self._rules.append(lambda: rule(lambda x: self.gradient(x, from_tile=out.in_tile)))

    def _transposed(self, x: Matrix) -> Matrix:
        """Return a transposed copy, as a product's right operand needs contiguous rows."""
        if x not in self._transposes:
            out = self.zeros(x.columns, x.rows, x)
            (self._jobs if x.in_tile else self.forward).append(Job(Op.ADD_TRANSPOSED, (out, x.T)))
            self._transposes |= {x: out, out: x}
        return self._transposes[x]
