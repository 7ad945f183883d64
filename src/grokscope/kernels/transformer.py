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

`sequences` has the model for any tokens, with labels at several positions.

A state maps TransformerLens's classic names to stacks of the weights and Adam's two moments. The
sizes, the number of layers, biases, LayerNorms and tied embeddings all follow from it. Results
depend on `threads` and `batch_size`, but not on timing or on how steps are grouped into calls.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.layout import check_range, sort_order
from grokscope.kernels.loss import Loss
from grokscope.kernels.one_layer_pass import OneLayerPass
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.model import ProgramModel
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.table_pass import TablePass
from grokscope.kernels.transformer_weights import Architecture
from grokscope.kernels.vectors import Floats

Tokens: TypeAlias = Sequence[int | Sequence[int]]
"""For each position, its fixed token or, if it is an input, the token of each of its symbols."""

_EXAMPLES_A_ROW = 2  # the fewest examples for each table row at which folding is faster


class FusedTransformer(ProgramModel):
    """A transformer on `width` positions. See `table_transformer` for most options.

    Only the model for sequences takes `sets`, and rotary positions' `angles` [position, pair].
    """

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
        angles: np.ndarray | None = None,
        sets: bool = False,
    ) -> None:
        self._options, self._width = (activation, norm_after, fixed_positions, angles), width
        super().__init__(state, adamw, threads, loss, sets)

    def _add_weights(self, tape: Tape) -> Architecture:
        self._model = model = Architecture(tape, self._shapes, *self._options)
        if model.positions and self._width > model.positions.rows:
            raise ValueError(f"Expected at most {model.positions.rows} positions.")
        return model

    def _views(self, name: str) -> list[Floats]:
        return self._model.views(self._linked, name)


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
        return inputs, OneLayerPass(tape, model, tokens, self._batch_size).logits(symbols, orders)

    @property
    def _is_folded(self) -> bool:
        """Whether to use `OneLayerPass`, whose tables save time only if they have few rows."""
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
