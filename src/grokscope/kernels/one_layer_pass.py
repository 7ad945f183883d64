"""The folded forward pass of one layer, on a few inputs followed by `=`.

The query is constant, so the attention scores are a table, with a row for each token that each
position can hold. Scores and values are relative to those of `=`, which then drops out of the sum.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from grokscope.kernels.folded_pass import FoldedPass, Projection, Stream, Term
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer_weights import Architecture

_ATTENTION, _MLP = "blocks.0.attn", "blocks.0.mlp"
_EXAMPLES_TO_FLIP = 10  # for each output of the heads, from which `_flipped_mlp` is the faster


class OneLayerPass(FoldedPass):
    """Records the pass. `tokens` has the tokens that each position can hold."""

    def __init__(
        self, tape: Tape, model: Architecture, tokens: Sequence[np.ndarray], batch_size: int
    ) -> None:
        super().__init__(tape, model)
        self._batch_size, self._sizes = batch_size, [len(one) for one in tokens[:-1]]
        positions = np.repeat(np.arange(len(tokens)), [*self._sizes, 1])
        columns = np.stack([np.concatenate(tokens), positions], 1)
        every, equals = (self.embed(*tape.constant(x).split(2)) for x in (columns, columns[-1:]))

        w_qkv, b_qkv = model.affine(_ATTENTION, "QKV")
        (w_q, w_k, w_v), (b_q, _, b_v) = w_qkv.split(3), b_qkv.split(3) if b_qkv else [None] * 3
        query = self.linear(equals, "blocks.0.ln1", w_q, b_q)
        tape.add_to_rows(queries := tape.zeros(w_k.rows, w_k.columns), query)
        tape.add_row_dots(w_scores := tape.zeros(w_k.rows, model.heads), w_k, queries)
        scores = self.linear(every, "blocks.0.ln1", w_scores, None)
        values = self.linear(every, "blocks.0.ln1", w_v, b_v)
        self._scores, self._values = map(self._minus_last_row, (scores, values))

        self._w_o, b_o = model.affine(_ATTENTION, "O")
        self._fixed = self._sum(equals, lambda x: x)
        """The residual stream, if every head attended to `=`."""
        tape.add_product(self._fixed, values.last(1), self._w_o)
        if b_o:
            tape.add(self._fixed, b_o)

    def logits(self, symbols: Sequence[Matrix], orders: Sequence[Matrix]) -> Matrix:
        """Return the logits at `=`.

        For each position, `symbols` has each example's index among that position's tokens, and
        `orders` has the same as `head_tables` takes it.
        """
        tape, model, count = self._tape, self._model, len(symbols)
        scores = tape.zeros(count * symbols[0].rows, model.heads, symbols[0])
        tables = self._scores.split_rows_by(self._sizes)
        for block, column, table in zip(scores.split_rows(count), symbols, tables, strict=False):
            tape.add_lookup(block, column, table)
        patterns = tape.block_softmax(scores, count, model.scale).split_rows(count)

        # The row index comes from the tile, so that the stream belongs to it. It is always 0.
        terms = [*Stream(()).plus(tape.add_lookup, symbols[-1], self._fixed).terms]
        values = self._values.split_rows_by(self._sizes)
        for order, pattern, own in zip(orders, patterns, values, strict=False):
            terms += [Term(tape.add_weighted_rows, (order, pattern), partial(self._written, own))]
        stream = Stream(tuple(terms))
        if f"{_MLP}.W_in" not in model.weights:
            return self._unembed(stream)
        can_flip = model.activation == "relu" and "blocks.0.ln2.w" not in model.weights
        flips = can_flip and self._batch_size >= _EXAMPLES_TO_FLIP * self._w_o.rows
        return self._unembed(self._flipped_mlp(stream) if flips else self._mlp(stream))

    def _minus_last_row(self, x: Matrix) -> Matrix:
        """Return the other rows, each less the last."""
        out = self._tape.product(self._tape.constant(np.full((x.rows - 1, 1), -1)), x.last(1))
        self._tape.add(out, x.part(slice(-1)))
        return out

    def _written(self, values: Matrix, project: Projection) -> Matrix:
        """Return the projection of what each head writes for each row of values, head by head."""
        tape, heads, w_o = self._tape, self._model.heads, project(self._w_o)
        table = tape.zeros(heads * values.rows, w_o.columns)
        for block, v, w in zip(
            table.split_rows(heads), values.split(heads), w_o.split_rows(heads), strict=True
        ):
            tape.add_product(block, v, w)
        return table

    def _mlp(self, stream: Stream) -> Stream:
        pre = self.linear(stream, "blocks.0.ln2", *self._model.affine(_MLP, "in"))
        return self._plus_neurons(stream, pre)

    def _plus_neurons(self, stream: Stream, pre: Matrix) -> Stream:
        (w_out, b_out), activation = self._model.affine(_MLP, "out"), self._model.activation
        add = partial(self._tape.add_product, sparse=activation == "relu")
        return self._plus_row(stream.plus(add, self._tape.activate(pre, activation), w_out), b_out)

    def _flipped_mlp(self, stream: Stream) -> Stream:
        """Do as `_mlp` for ReLUs without a norm, with about a quarter fewer of them active.

        The neurons that are active on a typical input are *flipped*: computed as relu(-x) + x. The
        first part is then mostly zero, and the second is linear, so it folds into the tables.
        Any choice of neurons gives the same function.
        """
        tape, w_out = self._tape, self._model.weights[f"{_MLP}.W_out"]
        w_in, b_in = self._model.affine(_MLP, "in")
        with tape.no_gradient():
            typical = tape.product(self._typical_stream(), w_in)
            if b_in:
                tape.add(typical, b_in)
            is_flipped, signs = tape.by_sign(typical, 1, 0), tape.by_sign(typical, -1, 1)
        to_neurons = cache(lambda x: tape.product(x, w_in))

        @cache
        def with_linear_part(project: Projection, x: Matrix) -> Matrix:
            out = tape.product(tape.scale_columns(to_neurons(x), is_flipped), project(w_out))
            tape.add(out, project(x))
            return out

        def table(term: Term, project: Projection) -> Matrix:
            return term.table(partial(with_linear_part, project))

        pre = self._sum(stream, cache(lambda x: tape.scale_columns(to_neurons(x), signs)))
        stream = Stream(tuple(term._replace(table=partial(table, term)) for term in stream.terms))
        if b_in:
            tape.add_to_rows(pre, tape.scale_columns(b_in, signs))
            linear_part = tape.product(tape.scale_columns(b_in, is_flipped), w_out)
            stream = self._plus_row(stream, linear_part)
        return self._plus_neurons(stream, pre)

    def _typical_stream(self) -> Matrix:
        """Return the stream after attention, if each position had its mean score and value."""
        tape, count = self._tape, len(self._sizes) + 1
        positions = np.repeat(np.arange(count - 1), self._sizes)
        is_at = positions == np.arange(count)[:, None]
        mean = tape.constant(is_at / np.take(self._sizes, positions))
        pattern = tape.block_softmax(tape.product(mean, self._scores), count, self._model.scale)
        weighted = tape.scale_rows(tape.product(mean, self._values), pattern)
        out = tape.product(tape.product(tape.constant(np.ones((1, count))), weighted), self._w_o)
        tape.add(out, self._fixed)
        return out
