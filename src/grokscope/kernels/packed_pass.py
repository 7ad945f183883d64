"""The forward pass of a transformer on sequences of any lengths, with labels at any positions.

A tile's rows are the tokens of whole sequences, one after another, so padding costs nothing. The
last layer needs its queries, and everything after them, only at the tokens that have a label.
"""

from typing import NamedTuple

from grokscope.kernels.folded_pass import FoldedPass
from grokscope.kernels.plain_pass import PlainPass
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer_weights import Architecture


class Rows(NamedTuple):
    """Some of a tile's tokens. Each field has a row for each."""

    tokens: Matrix
    positions: Matrix
    spans: Matrix
    """Its row in the tile, and the row at which its sequence begins."""


class PackedPass(PlainPass):
    """Records the pass, on sequences of up to `width` tokens.

    With `folds`, the first layer's queries, keys and values are sums of tables by token and by
    position. That saves time if a batch has more tokens than the tables have rows.
    """

    def __init__(self, tape: Tape, model: Architecture, width: int, folds: bool) -> None:
        super().__init__(tape, model)
        self._width, self._folded = width, FoldedPass(tape, model) if folds else None

    def logits(self, every: Rows, asked: Rows) -> Matrix:
        """Return the logits of the `asked` tokens."""
        model, folded = self._model, self._folded
        # Folding multiplies every layer's weights into every later one's, so it suits few of them.
        if folded and model.layers <= 1 and "blocks.0.mlp.W_in" not in model.weights:
            z = self._attend(0, None, every, asked) if model.layers else None
            return folded.logits_after_attention(folded.embed(*asked[:2]), z)
        x = self._embed(*(every if model.layers else asked)[:2])
        for layer in range(model.layers):
            queries = asked if layer == model.layers - 1 else every
            z = self._attend(layer, None if folded and not layer else x, every, queries)
            x = x if queries is every else self._select(x, queries)
            x = self._rest_of_block(x, z, f"blocks.{layer}")
        return self._unembed(x)

    def _attend(self, layer: int, x: Matrix | None, every: Rows, queries: Rows) -> Matrix:
        """Return all heads' outputs side by side. Without x, the input is the folded embedding."""
        tape, model, block = self._tape, self._model, f"blocks.{layer}"
        normed = x and self._norm_before(x, f"{block}.ln1")

        def project(rows: Rows, columns: slice) -> Matrix:
            if normed:
                inputs = normed if rows is every else self._select(normed, rows)
                return self._linear(inputs, f"{block}.attn", "QKV", columns)
            assert self._folded
            weights = model.affine(f"{block}.attn", "QKV", columns)
            return self._folded.linear(self._folded.embed(*rows[:2]), f"{block}.ln1", *weights)

        if queries is every:
            q, k, v = project(every, slice(None)).split(3)
        else:
            q, (k, v) = project(queries, model.q_columns), project(every, model.kv_columns).split(2)
        if model.angles is not None:
            tape.rotate(q, queries.positions, model.angles, model.heads)
            tape.rotate(k, every.positions, model.angles, model.heads)
        return tape.attend(q, k, v, queries.spans, model.heads, model.scale, self._width)

    def _select(self, x: Matrix, rows: Rows) -> Matrix:
        self._tape.add_lookup(out := self._tape.zeros(rows.spans.rows, x.columns, x), rows.spans, x)
        return out
