"""A transformer's forward pass, recorded on a `Tape`.

The residual stream is kept as a sum of *terms*: each is a value of the example, such as its token
or a head's output, times a table of weights. A layer that reads the stream first multiplies its
weights into those tables, once a step. So the work for each example never has the width d_model,
except to find LayerNorm's scale.

In a tile, row `position * examples + example` is one position of one example.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape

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

    def last(self, rows: int) -> "Stream":
        cut = (t._replace(sources=tuple(s.last(rows) for s in t.sources)) for t in self.terms)
        return Stream(tuple(cut))

    @property
    def rows(self) -> int:
        return self.terms[0].sources[0].rows


class ForwardPass:
    """Records forward passes. `weights` has each layer's Q, K and V side by side in `W_QKV`."""

    def __init__(
        self, tape: Tape, weights: Mapping[str, Matrix], heads: int, d_head: int, activation: str
    ) -> None:
        self._tape, self._weights, self._heads, self._activation = tape, weights, heads, activation
        self._scale = 1 / math.sqrt(max(d_head, 1))
        self._layers = sum(name.endswith(".W_QKV") for name in weights)

    def sequence_logits(self, tokens: Matrix, examples: int, count: int) -> Matrix:
        """Return the logits at the last `count` positions."""
        stream = self._embed(tokens, np.arange(tokens.rows) // examples)
        for layer in range(self._layers):
            is_last = layer == self._layers - 1
            z = self._attend(stream, layer, examples, count * examples if is_last else stream.rows)
            w_o, b_o = self._affine(f"blocks.{layer}.attn", "O")
            stream = self._plus_row(stream.last(z.rows).plus(self._tape.add_product, z, w_o), b_o)
            stream = self._feed_forward(stream, layer)
        return self._unembed(stream.last(count * examples))

    def one_layer_logits(self, rows: Matrix, tokens: Sequence[np.ndarray]) -> Matrix:
        """Return one layer's logits at `=`. Its query is constant, so the scores are a table.

        `tokens` has the tokens that each position can hold. The tables have a row for each head,
        position before `=` and token, in that order. `rows` has a column for each head and such
        position. Keys and values are relative to those of `=`, which then drops out of the sum.
        """
        tape, constant, sizes = self._tape, self._tape.constant, [len(one) for one in tokens]
        n, positions = sum(sizes[:-1]), np.repeat(np.arange(len(sizes)), sizes)
        embedded = self._embed(constant(np.concatenate(tokens)[:, None]), positions)
        qkv = self._linear(embedded, "blocks.0.ln1", *self._affine("blocks.0.attn", "QKV"))
        relative = tape.product(constant(np.full((n, 1), -1)), qkv.last(1))
        tape.add(relative, qkv.part(slice(n)))
        query, _, value = qkv.last(1).split(3)
        _, keys, values = (part.split(self._heads) for part in relative.split(3))
        queries = tape.product(constant(np.full((n, 1), self._scale)), query).split(self._heads)
        blocks = [slice(n * h, n * (h + 1)) for h in range(self._heads)]
        scores = tape.zeros(n * self._heads, 1)
        for block, k, q in zip(blocks, keys, queries, strict=True):
            tape.add_row_dots(scores.part(block), k, q)

        w_o, b_o = self._affine("blocks.0.attn", "O")

        def table(project: Projection) -> Matrix:
            by_head = (part.T for part in project(w_o).T.split(self._heads))
            stacked = tape.zeros(scores.rows, project(w_o).columns)
            for block, v, w in zip(blocks, values, by_head, strict=True):
                tape.add_product(stacked.part(block), v, w)
            return stacked

        fixed = self._sum(embedded.last(1), lambda x: x)
        tape.add_product(fixed, value, w_o)
        if b_o:
            tape.add(fixed, b_o)
        pattern = tape.lookup_softmax(rows, scores, len(tokens) - 1)
        stream = Stream((Term(tape.add_row_sum, (rows, pattern), table),))
        stream = self._feed_forward(self._plus_row(stream, fixed), 0)
        return self._unembed(stream)

    def _unembed(self, stream: Stream) -> Matrix:
        return self._linear(stream, "ln_final", *self._affine("unembed", "U"))

    def _embed(self, tokens: Matrix, positions: np.ndarray) -> Stream:
        stream = Stream(()).plus(self._tape.add_lookup, tokens, self._weights["embed.W_E"])
        if w_pos := self._weights.get("pos_embed.W_pos"):
            return stream.plus(
                self._tape.add_lookup, self._tape.constant(positions[:, None]), w_pos
            )
        return stream

    def _attend(self, stream: Stream, layer: int, examples: int, rows: int) -> Matrix:
        """Return all heads' outputs side by side, for the last `rows` rows."""
        tape, block = self._tape, f"blocks.{layer}"
        qkv = self._linear(stream, f"{block}.ln1", *self._affine(f"{block}.attn", "QKV"))
        q, k, v = qkv.split(3)
        z, scale = tape.zeros(rows, v.columns, v), tape.constant(np.full((1, 1), self._scale))
        for example in range(examples):
            own = (x.part(slice(example, None, examples)) for x in (q.last(rows), k, v, z))
            for query, key, value, out in zip(*(x.split(self._heads) for x in own), strict=True):
                pattern = tape.causal_softmax(tape.product(query, tape.transpose(key)), scale)
                tape.add_product(out, pattern, value)
        return z

    def _feed_forward(self, stream: Stream, layer: int) -> Stream:
        tape, block = self._tape, f"blocks.{layer}"
        if f"{block}.mlp.W_in" not in self._weights:
            return stream
        pre = self._linear(stream, f"{block}.ln2", *self._affine(f"{block}.mlp", "in"))
        w_out, b_out = self._affine(f"{block}.mlp", "out")
        add = partial(tape.add_product, sparse=self._activation == "relu")
        return self._plus_row(stream.plus(add, tape.activate(pre, self._activation), w_out), b_out)

    def _linear(self, stream: Stream, norm: str, weights: Matrix, bias: Matrix | None) -> Matrix:
        """Return norm(stream) @ weights + bias, with all of the norm but its scale folded in."""
        tape, gain, shift = self._tape, self._weights.get(f"{norm}.w"), None
        if gain:
            shift = tape.product(self._weights[f"{norm}.b"], weights)
            scaled, ones = tape.scale_rows(weights, gain), np.ones((weights.rows, 1))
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

    def _affine(self, owner: str, name: str) -> tuple[Matrix, Matrix | None]:
        return self._weights[f"{owner}.W_{name}"], self._weights.get(f"{owner}.b_{name}")
