"""The forward pass of a transformer on a few inputs, with a label at the last position only.

In a tile, row `position * examples + example` is one position of one example. It saves in 3 ways:

- The first layer's queries, keys and values depend only on the position and its token, so they are
  computed once a step, as tables.
- Attention is causal, so the positions before the second input depend only on the first. They run
  once for each of its symbols, and each example looks up their keys and values.
- The last layer needs queries, and everything after them, only at the last position.
"""

from collections.abc import Sequence

import numpy as np

from grokscope.kernels.plain_pass import PlainPass
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer_weights import Architecture


class TablePass(PlainPass):
    """Records the pass. `tokens` has the tokens that each position can hold."""

    def __init__(
        self, tape: Tape, model: Architecture, tokens: Sequence[np.ndarray], batch_size: int
    ) -> None:
        super().__init__(tape, model)
        self._batch_size, self._sizes = batch_size, [len(one) for one in tokens]
        positions = np.repeat(np.arange(len(tokens)), self._sizes)
        embedded = self._embed(*(tape.constant(x[:, None]) for x in (np.hstack(tokens), positions)))
        self._embedded = embedded.split_rows_by(self._sizes)
        self._first_qkv: list[Matrix] = []
        if model.layers and embedded.rows < len(tokens) * batch_size:
            normed = self._norm_before(embedded, "blocks.0.ln1")
            qkv = self._linear(normed, "blocks.0.attn", "QKV")
            self._first_qkv = qkv.split_rows_by(self._sizes)

    def logits(self, symbols: Sequence[Matrix]) -> Matrix:
        """Return the logits, given a column for each position with the index of its token."""
        tape, sizes, examples = self._tape, self._sizes, symbols[0].rows
        varying = [position for position, size in enumerate(sizes) if size > 1]
        # The early positions are those before the second input, and `leading` is the first input.
        early = varying[1] if len(varying) > 1 else len(sizes) - 1
        leading = int(np.argmax(sizes[:early])) if early else 0
        cache: list[list[Matrix]] = [[] for _ in range(self._model.layers)]
        if early and self._model.layers > 1 and sizes[leading] < self._batch_size:
            every = np.arange(sizes[leading])[:, None]
            self._run([tape.constant(every % size) for size in sizes[:early]], 0, cache)
            for layer in range(1 if self._first_qkv else 0, self._model.layers):
                cache[layer] = [self._lookup([symbols[leading]], [kv]) for kv in cache[layer]]
        else:
            early = 0
        return self._unembed(self._run(symbols, early, cache).last(examples))

    def _run(self, symbols: Sequence[Matrix], first: int, cache: list[list[Matrix]]) -> Matrix:
        """Run the positions from `first` on through the layers, and return the residual stream.

        `cache[layer]` has the keys and values of the positions before, and gains those of these.
        """
        model, examples = self._model, symbols[0].rows
        x = self._lookup(symbols[first:], self._embedded[first : len(symbols)])
        for layer in range(model.layers):
            block, is_last = f"blocks.{layer}", layer == model.layers - 1
            is_table = layer == 0 and len(self._first_qkv) > 0
            if is_table:
                cache[0] = [
                    self._lookup([column], [qkv.part(columns=model.kv_columns)])
                    for column, qkv in zip(symbols, self._first_qkv, strict=False)
                ]
            else:
                normed = self._norm_before(x, f"{block}.ln1")
                kv = self._linear(normed, f"{block}.attn", "QKV", model.kv_columns)
                cache[layer] += kv.split_rows(x.rows // examples)
            if is_last and len(symbols) < len(self._sizes):
                break  # nothing reads the last layer's output at the early positions
            if is_last:
                x, first = x.last(examples), len(symbols) - 1
            if is_table:
                tables = [qkv.part(columns=model.q_columns) for qkv in self._first_qkv]
                queries = self._lookup(symbols[first:], tables[first : len(symbols)])
            else:
                queries = self._linear(normed.last(x.rows), f"{block}.attn", "QKV", model.q_columns)
            x = self._rest_of_block(x, self._attend(queries, cache[layer]), block)
        return x

    def _attend(self, queries: Matrix, cache: Sequence[Matrix]) -> Matrix:
        """Return all heads' outputs side by side, for the last positions of the cache."""
        tape, examples = self._tape, cache[0].rows
        z, count = tape.zeros(queries.rows, queries.columns, queries), queries.rows // examples
        by_position = zip(queries.split_rows(count), z.split_rows(count), strict=True)
        for visible, (query, out) in enumerate(by_position, start=len(cache) - count + 1):
            keys, values = zip(*(kv.split(2) for kv in cache[:visible]), strict=True)
            scores = tape.zeros(visible * examples, self._model.heads, query)
            for block, key in zip(scores.split_rows(visible), keys, strict=True):
                tape.add_row_dots(block, query, key)
            pattern = tape.block_softmax(scores, visible, self._model.scale)
            for block, value in zip(pattern.split_rows(visible), values, strict=True):
                tape.add_scaled_rows(out, value, block)
        return z

    def _lookup(self, rows: Sequence[Matrix], tables: Sequence[Matrix]) -> Matrix:
        """Return the given rows of each table, one table's below the other's."""
        out = self._tape.zeros(len(rows) * rows[0].rows, tables[0].columns, rows[0])
        for block, column, table in zip(out.split_rows(len(rows)), rows, tables, strict=True):
            self._tape.add_lookup(block, column, table)
        return out
