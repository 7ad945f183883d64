"""The Python interface of the fused transformers.

For a task with a few inputs and one label, `table_transformer` returns a model with the methods
that `mlp.FusedMLP` has:

    sequence = [range(97), range(97), 97]       # `a b =`: each position's token or tokens
    model = table_transformer(state, "relu", adamw, threads, sequence=sequence, batch_size=512)
    train = model.examples(a, b, labels)        # arrays of [example], or of [batch, example]
    model.train(train, 0, [1e-3] * 100)         # step i takes batch i, cyclically
    loss, accuracy = model.evaluate(train)
    losses, correct = model.scores(train)       # by example, in the order of `labels`
    state = model.read()

`SequenceTransformer` is for any tokens, with labels at several positions. It lays them out with
`batches` in place of `examples`.

A state maps TransformerLens's classic names to stacks of the weights and Adam's two moments. The
sizes, the number of layers, biases and LayerNorms all follow from it. Results depend on `threads`
and `batch_size`, but not on timing or on how the steps are grouped into calls.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.layout import as_batches, check_range, inverse_order, sort_order
from grokscope.kernels.loss import Loss
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.program.matrix import Buffer, Matrix
from grokscope.kernels.transformer_base import FusedTransformer
from grokscope.kernels.transformer_pass import ForwardPass
from grokscope.kernels.vectors import Floats

Tokens: TypeAlias = Sequence[int | Sequence[int]]
"""For each position, its fixed token or, if it is an input, the token of each of its symbols."""

_TILE_TOKENS = 192  # the tokens in a tile, so that its activations about fit in the L2 cache
_TILE_EXAMPLES = 128
_PATCH = 12  # examples go in squares of this side, so that a tile needs few rows of the tables


class SequenceTransformer(FusedTransformer):
    """Any transformer, on `width` tokens, with a label at each of the last `count` positions."""

    def __init__(
        self, *arguments: Any, width: int, count: int, batch_size: int, loss: Loss = "cross_entropy"
    ) -> None:
        self._width, self._count = width, count
        self._examples = max(1, min(_TILE_TOKENS // width, batch_size // 4))
        super().__init__(*arguments, loss=loss)

    def _record(self, model: ForwardPass) -> tuple[Matrix, Matrix]:
        inputs = Buffer(self._width * self._examples, 3, "tile", has_gradient=False).whole
        tokens = inputs.part(columns=slice(1))
        return inputs, model.sequence_logits(tokens, self._examples, self._count)

    def batches(self, tokens: np.ndarray, labels: np.ndarray) -> Batches:
        """Lay out arrays of shape [batch, example, position]. The loss ignores labels of -1."""
        check_range(tokens, self._vocabulary)
        check_range(np.abs(labels) * (labels != -1), self._classes)
        batches, examples, width = tokens.shape
        inputs = np.zeros((batches, examples + -examples % self._examples, width, 3), np.float32)
        inputs[:, :examples, :, 0], targets = tokens, inputs[:, :examples, -self._count :, 1:]
        targets[..., 0] = labels.clip(0)
        targets[..., 1] = (labels >= 0) / (labels >= 0).sum((1, 2), keepdims=True)
        tiles = inputs.reshape(batches, -1, self._examples, width, 3).swapaxes(2, 3)
        rows = np.arange(inputs[:, :, -self._count :, 0].size)
        places = rows.reshape(batches, -1, self._count, self._examples).swapaxes(2, 3)
        return self._batches(
            tiles.reshape(batches, -1, width * self._examples, 3),
            places.reshape(batches, -1, self._count)[:, :examples],
        )

    def results(self, batches: Batches, examples: int) -> Floats:
        """Return the two numbers that `loss` describes, as [batch, example, position, 2]."""
        tiles = batches.results.reshape(len(batches.results), -1, self._count, self._examples, 2)
        return tiles.swapaxes(2, 3).reshape(len(tiles), -1, self._count, 2)[:, :examples]


class TableTransformer(FusedTransformer):
    """A transformer with a label at the last position. See `table_transformer`."""

    def __init__(self, *arguments: Any, sequence: Tokens, batch_size: int, **options: Any) -> None:
        self._tokens = [np.atleast_1d(tokens) for tokens in sequence]
        self._input_positions = [i for i, tokens in enumerate(sequence) if np.ndim(tokens)]
        self._batch_size = batch_size
        check_range(np.concatenate(self._tokens), arguments[0]["embed.W_E"].shape[1])
        super().__init__(*arguments, **options)

    def examples(self, *columns: np.ndarray) -> Batches:
        """Lay out examples, given an integer array for each input and one of labels.

        Arrays of shape [example] make one batch, and arrays of shape [batch, example] several.
        """
        sizes = [len(self._tokens[position]) for position in self._input_positions]
        *inputs, labels = as_batches(columns, [*sizes, self._classes])
        order = sort_order(*(x // _PATCH for x in inputs), *inputs)
        symbols = np.zeros((*labels.shape, len(self._tokens)), np.int64)
        for position, x in zip(self._input_positions, inputs, strict=True):
            symbols[..., position] = x.take(order)
        indices = self._indices(symbols)

        (batches, count), tile = labels.shape, self._result_rows
        padding = -count % tile
        rows = np.zeros((batches, count + padding, indices.shape[-1] + 2), np.float32)
        rows[:, :count, :-2] = indices
        rows[:, :count, -2] = labels.take(order)
        rows[:, :count, -1] = 1 / count
        places = inverse_order(order) + padding * np.arange(batches)[:, None]
        return self._batches(
            rows.reshape(batches, -1, tile, rows.shape[-1]), places.reshape(columns[-1].shape)
        )

    def _record(self, model: ForwardPass) -> tuple[Matrix, Matrix]:
        keys = len(self._tokens) - 1
        inputs = Buffer(_TILE_EXAMPLES, keys * self._heads + 2, "tile", has_gradient=False).whole
        return inputs, model.one_layer_logits(inputs.part(columns=slice(-2)), self._tokens)

    def _indices(self, symbols: np.ndarray) -> np.ndarray:
        """Return the table rows that each example needs, given its symbol at each position."""
        sizes = [len(tokens) for tokens in self._tokens[:-1]] * self._heads
        rows: np.ndarray = np.tile(symbols[..., :-1], self._heads) + np.cumsum(sizes) - sizes
        return rows


class _DeepTransformer(SequenceTransformer):
    def __init__(self, *arguments: Any, sequence: Tokens, **options: Any) -> None:
        self._sequence = sequence
        super().__init__(*arguments, width=len(sequence), count=1, **options)

    def examples(self, *columns: np.ndarray) -> Batches:
        sizes = [np.size(tokens) for tokens in self._sequence if np.ndim(tokens)]
        *inputs, labels = as_batches(columns, [*sizes, self._classes])
        tokens = [
            np.take(one, inputs.pop(0)) if np.ndim(one) else np.full(labels.shape, one)
            for one in self._sequence
        ]
        batches = self.batches(np.stack(tokens, -1), labels[..., None])
        return batches._replace(places=batches.places.reshape(columns[-1].shape))


def table_transformer(
    state: Mapping[str, Floats],
    activation: str,
    adamw: AdamW,
    threads: int,
    *,
    sequence: Tokens,
    batch_size: int,
    loss: Loss = "cross_entropy",
) -> TableTransformer | _DeepTransformer:
    """Return the fastest transformer for examples of this form, with a label at the last position.

    `batch_size` is the number of examples in a training step. Batches of other sizes work too.
    """
    layers = sum(name.endswith(".W_Q") for name in state)
    kind = TableTransformer if layers == 1 and not np.ndim(sequence[-1]) else _DeepTransformer
    return kind(
        state, activation, adamw, threads, sequence=sequence, batch_size=batch_size, loss=loss
    )


class PairTransformer(TableTransformer):
    """One layer on `a b =`, where a, b and the label have the same symbols and `=` is the next."""

    def __init__(self, state: Mapping[str, Floats], *arguments: Any) -> None:
        order = state["unembed.W_U"].shape[2]
        sequence = range(order), range(order), order
        super().__init__(state, *arguments, sequence=sequence, batch_size=order**2)

    batches = TableTransformer.examples

    def results(self, batches: Batches, examples: int) -> Floats:
        """Return the results as `SequenceTransformer` does, but with the examples reordered."""
        return batches.results.reshape(1, -1, 1, 2)[:, :examples]
