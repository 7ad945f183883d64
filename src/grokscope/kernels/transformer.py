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
from grokscope.kernels.folded_pass import FoldedPass
from grokscope.kernels.layout import check_range, sort_order
from grokscope.kernels.loss import Loss
from grokscope.kernels.plain_pass import PlainPass
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.program.matrix import Buffer, Matrix
from grokscope.kernels.program.model import ProgramModel
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.table_pass import TablePass
from grokscope.kernels.transformer_weights import Architecture
from grokscope.kernels.vectors import Floats

Tokens: TypeAlias = Sequence[int | Sequence[int]]
"""For each position, its fixed token or, if it is an input, the token of each of its symbols."""

_TILE_TOKENS = 192  # the tokens in a tile, so that its activations about fit in the L2 cache
_EXAMPLES_A_ROW = 2  # the fewest examples for each table row at which folding is faster


class FusedTransformer(ProgramModel):
    """A transformer on `width` positions. See `table_transformer` for the options."""

    def __init__(
        self,
        state: Mapping[str, Floats],
        activation: str,
        adamw: AdamW,
        threads: int,
        *,
        width: int,
        loss: Loss = "cross_entropy",
        norm_after: bool = False,
        fixed_positions: Floats | None = None,
    ) -> None:
        self._options, self._width = (activation, norm_after, fixed_positions), width
        super().__init__(state, adamw, threads, loss)

    def _add_weights(self, tape: Tape) -> Architecture:
        self._model = model = Architecture(tape, self._shapes, *self._options)
        if model.positions and self._width > model.positions.rows:
            raise ValueError(f"Expected at most {model.positions.rows} positions.")
        return model

    def _views(self, name: str) -> list[Floats]:
        return self._model.views(self._linked, name)


class SequenceTransformer(FusedTransformer):
    """Any transformer, on `width` tokens, with a label at each of the last `count` positions."""

    def __init__(
        self, *arguments: Any, width: int, count: int, batch_size: int, **options: Any
    ) -> None:
        self._count, self._examples = count, max(1, min(_TILE_TOKENS // width, batch_size // 4))
        super().__init__(*arguments, width=width, **options)

    def _record(self, tape: Tape) -> tuple[Matrix, Matrix]:
        model = self._add_weights(tape)
        inputs = Buffer(self._width * self._examples, 3, "tile", has_gradient=False).whole
        # Folding multiplies every layer's weights into every later one's, so it suits few of them.
        is_small = model.layers <= 1 and "blocks.0.mlp.W_in" not in model.weights
        forward = (FoldedPass if is_small and not model.norm_after else PlainPass)(tape, model)
        tokens = inputs.part(columns=slice(1))
        return inputs, forward.sequence_logits(tokens, self._examples, self._count)

    def batches(self, tokens: np.ndarray, labels: np.ndarray) -> Batches:
        """Lay out arrays of shape [batch, example, position]. The loss ignores labels of -1."""
        check_range(tokens, self._model.embed.rows)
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


class TableTransformer(FusedTransformer):
    """A transformer with a label at the last position. See `table_transformer`."""

    def __init__(self, *arguments: Any, sequence: Tokens, batch_size: int, **options: Any) -> None:
        self._tokens = [np.atleast_1d(tokens) for tokens in sequence]
        self._sizes = {i: np.size(tokens) for i, tokens in enumerate(sequence) if np.ndim(tokens)}
        self._batch_size = batch_size
        super().__init__(*arguments, width=len(sequence), **options)

    def examples(self, *columns: np.ndarray) -> Batches:
        """Lay out examples, given an integer array for each input and one of labels.

        Arrays of shape [example] make one batch, and arrays of shape [batch, example] several.
        """
        batches = self._table_batches(columns, self._sizes)
        if self._is_folded:
            tiles = batches.inputs.reshape(-1, *batches.inputs.shape[2:])
            for position in range(self._width - 1):
                symbols = tiles[..., position].astype(np.int64)
                order, column = sort_order(symbols), self._width + 2 * position
                tiles[..., column] = order % self._result_rows
                tiles[..., column + 1] = symbols.take(order)
        return batches

    def _record(self, tape: Tape) -> tuple[Matrix, Matrix]:
        """A tile has each position's symbol, then each position's order for `head_tables`."""
        model, tokens, positions = self._add_weights(tape), self._tokens, self._width
        check_range(np.concatenate(tokens), model.embed.rows)
        inputs = self._table_inputs(self._batch_size, 3 * positions)
        symbols = inputs.part(columns=slice(positions)).split(positions)
        if not self._is_folded:
            return inputs, TablePass(tape, model, tokens, self._batch_size).logits(symbols)
        orders = inputs.part(columns=slice(positions, -2)).split(positions)
        return inputs, FoldedPass(tape, model).one_layer_logits(symbols, orders, tokens)

    @property
    def _is_folded(self) -> bool:
        """Whether to use `FoldedPass`, whose tables save time only if they have few rows."""
        model, (*before, last) = self._model, self._tokens
        if model.layers != 1 or model.norm_after or len(last) > 1 or not before:
            return False
        return _EXAMPLES_A_ROW * sum(map(len, before)) <= self._batch_size


def table_transformer(
    state: Mapping[str, Floats],
    activation: str,
    adamw: AdamW,
    threads: int,
    *,
    sequence: Tokens,
    batch_size: int,
    loss: Loss = "cross_entropy",
    norm_after: bool = False,
    fixed_positions: Floats | None = None,
) -> TableTransformer:
    """Return a transformer for examples of this form, with a label at the last position.

    `batch_size` is the number of examples in a training step. Batches of other sizes work too.
    With `norm_after`, each block's ln1 and ln2 come after its two residual sums, as Power et al.
    have them. `fixed_positions` [position, d_model] is added in place of W_pos, and not trained.
    """
    return TableTransformer(
        *(state, activation, adamw, threads),
        sequence=sequence,
        batch_size=batch_size,
        loss=loss,
        norm_after=norm_after,
        fixed_positions=fixed_positions,
    )
