"""The forward pass of a transformer of at most one layer, with its weights folded together.

The residual stream is kept as a sum of *terms*: each is a value of the example, such as its token
or a head's output, times a table of weights. A layer that reads the stream first multiplies its
weights into those tables, once a step. So the work for each example never has the width d_model,
except to find LayerNorm's scale.
"""

from collections.abc import Callable
from functools import cache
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
    """Records the parts of the pass that tables and sequences share."""

    def __init__(self, tape: Tape, model: Architecture) -> None:
        self._tape, self._model = tape, model

    def logits_after_attention(self, stream: Stream, z: Matrix | None) -> Matrix:
        """Return the logits of a model without an MLP, given its heads' outputs if it has any."""
        if z:
            w_o, b_o = self._model.affine("blocks.0.attn", "O")
            stream = self._plus_row(stream.plus(self._tape.add_product, z, w_o), b_o)
        return self._unembed(stream)

    def _unembed(self, stream: Stream) -> Matrix:
        return self.linear(stream, "ln_final", *self._model.affine("unembed", "U"))

    def embed(self, tokens: Matrix, positions: Matrix) -> Stream:
        stream = Stream(()).plus(self._tape.add_lookup, tokens, self._model.embed)
        if w_pos := self._model.positions:
            return stream.plus(self._tape.add_lookup, positions, w_pos)
        return stream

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
