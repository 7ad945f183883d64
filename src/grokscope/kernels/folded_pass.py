"""The forward pass of a transformer of at most one layer, with its weights folded together.

The residual stream is kept as a sum of *terms*: each is a value of the example, such as its token
or a head's output, times a table of weights. A layer that reads the stream first multiplies its
weights into those tables, once a step. So the work for each example never has the width d_model,
except to find LayerNorm's scale.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer_weights import Architecture

Projection: TypeAlias = Callable[[Matrix], Matrix]
"""A linear map of the residual stream, applied to each row of a table."""


class Term(NamedTuple):
    add: Callable[..., None]
    """Called as `add(out, *sources, table(project))`."""
    sources: tuple[Matrix, ...]
    table: Callable[[Projection], Matrix]


class Stream(NamedTuple):
    terms: tuple[Term, ...]

    def plus(self, add: Callable[..., None], source: Matrix, table: Matrix) -> "Stream":
        return Stream((*self.terms, Term(add, (source,), lambda project: project(table))))

    @property
    def rows(self) -> int:
        return self.terms[0].sources[0].rows


class FoldedPass:
    """Records the pass for a few inputs followed by `=`, and parts of that for sequences."""

    def __init__(self, tape: Tape, model: Architecture) -> None:
        self._tape, self._model = tape, model

    def logits_after_attention(self, stream: Stream, z: Matrix | None) -> Matrix:
        """Return the logits of a model without an MLP, given its heads' outputs if it has any."""
        if z:
            w_o, b_o = self._model.affine("blocks.0.attn", "O")
            stream = self._plus_row(stream.plus(self._tape.add_product, z, w_o), b_o)
        return self._unembed(stream)

    def one_layer_logits(
        self, symbols: Sequence[Matrix], orders: Sequence[Matrix], tokens: Sequence[np.ndarray]
    ) -> Matrix:
        """Return one layer's logits at `=`. Its query is constant, so the scores are a table.

        `tokens` has the tokens that each position can hold. For each position, `symbols` has each
        example's index into those, and `orders` has the same as `head_tables` takes it. Keys and
        values are relative to those of `=`, which then drops out of the sum.
        """
        tape, heads, sizes = self._tape, self._model.heads, [len(one) for one in tokens]
        n, positions = sum(sizes[:-1]), np.repeat(np.arange(len(sizes)), sizes)
        columns = np.stack([np.concatenate(tokens), positions], 1)
        embedded = self.embed(*tape.constant(columns).split(2))
        qkv = self.linear(embedded, "blocks.0.ln1", *self._model.affine("blocks.0.attn", "QKV"))
        query, _, value = qkv.last(1).split(3)
        relative = tape.product(tape.constant(np.full((n, 1), -1)), qkv.last(1))
        tape.add(relative, qkv.part(slice(n)))
        _, keys, values = relative.split(3)
        tape.add_to_rows(queries := tape.zeros(n, query.columns), query)
        tape.add_row_dots(score_table := tape.zeros(n, heads), keys, queries)

        scores = tape.zeros(len(sizes) * symbols[0].rows, heads, symbols[0])
        score_tables = score_table.split_rows_by(sizes[:-1])
        for block, column, table in zip(
            scores.split_rows(len(sizes)), symbols, score_tables, strict=False
        ):
            tape.add_lookup(block, column, table)
        patterns = tape.block_softmax(scores, len(sizes), self._model.scale).split_rows(len(sizes))

        w_o, b_o = self._model.affine("blocks.0.attn", "O")
        fixed = self._sum(self.embed(*tape.constant(columns[-1:]).split(2)), lambda x: x)
        tape.add_product(fixed, value, w_o)
        if b_o:
            tape.add(fixed, b_o)
        # The row index comes from the tile, so that the stream belongs to it. It is always 0.
        terms = Stream(()).plus(tape.add_lookup, symbols[-1], fixed).terms
        for order, pattern, own in zip(
            orders, patterns, values.split_rows_by(sizes[:-1]), strict=False
        ):
            terms += (
                Term(tape.add_weighted_rows, (order, pattern), partial(self._head_table, own)),
            )
        return self._unembed(self._feed_forward(Stream(terms)))

    def _head_table(self, values: Matrix, project: Projection) -> Matrix:
        """Return the projection of what each head writes for each row of values, head by head."""
        tape, heads = self._tape, self._model.heads
        w_o = project(self._model.weights["blocks.0.attn.W_O"])
        table = tape.zeros(heads * values.rows, w_o.columns)
        for block, v, w in zip(
            table.split_rows(heads), values.split(heads), w_o.split_rows(heads), strict=True
        ):
            tape.add_product(block, v, w)
        return table

    def _unembed(self, stream: Stream) -> Matrix:
        return self.linear(stream, "ln_final", *self._model.affine("unembed", "U"))

    def embed(self, tokens: Matrix, positions: Matrix) -> Stream:
        stream = Stream(()).plus(self._tape.add_lookup, tokens, self._model.embed)
        if w_pos := self._model.positions:
            return stream.plus(self._tape.add_lookup, positions, w_pos)
        return stream

    def _feed_forward(self, stream: Stream) -> Stream:
        tape, block = self._tape, "blocks.0"
        if f"{block}.mlp.W_in" not in self._model.weights:
            return stream
        pre = self.linear(stream, f"{block}.ln2", *self._model.affine(f"{block}.mlp", "in"))
        w_out, b_out = self._model.affine(f"{block}.mlp", "out")
        add = partial(tape.add_product, sparse=self._model.activation == "relu")
        return self._plus_row(
            stream.plus(add, tape.activate(pre, self._model.activation), w_out), b_out
        )

    def linear(self, stream: Stream, norm: str, weights: Matrix, bias: Matrix | None) -> Matrix:
        """Return norm(stream) @ weights + bias, with all of the norm but its scale folded in."""
        tape, gain, shift = self._tape, self._model.weights.get(f"{norm}.w"), None
        if gain:
            shift = tape.product(self._model.weights[f"{norm}.b"], weights)
            scaled, ones = tape.scale_rows(weights, gain.T), np.ones((weights.rows, 1))
            mean = tape.product(tape.constant(ones.T / len(ones)), scaled)
            tape.add(weights := tape.product(tape.constant(-ones), mean), scaled)
        out = self._sum(stream, cache(lambda x: tape.product(x, weights)))
        if shift:
            out = tape.scale_rows(out, tape.inverse_std(self._sum(stream, lambda x: x)))
            if bias:
                tape.add(shift, bias)
        if row := shift or bias:
            tape.add_to_rows(out, row)
        return out

    def _sum(self, stream: Stream, project: Projection) -> Matrix:
        tables = [term.table(project) for term in stream.terms]
        out = self._tape.zeros(stream.rows, tables[0].columns, *stream.terms[0].sources)
        for term, table in zip(stream.terms, tables, strict=True):
            term.add(out, *term.sources, table)
        return out

    def _plus_row(self, stream: Stream, row: Matrix | None) -> Stream:
        first_row = self._tape.constant(np.zeros((stream.rows, 1)))
        return stream.plus(self._tape.add_lookup, first_row, row) if row else stream
