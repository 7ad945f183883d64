"""The Python interface of the fused transformer on sequences, and how they are packed into tiles.

    model = SequenceTransformer(state, "gelu", adamw, threads, width=21, batch_size=64)
    batches = model.batches(tokens, labels)     # arrays of [batch, example, position]
    model.train(batches, 0, [1e-3] * 100)       # step i takes batch i, cyclically
    losses, correct = model.scores(batches)     # by label, in the order of `labels[labels >= 0]`

`transformer` describes the state and the other methods.
"""

from typing import Any

import numpy as np

from grokscope.kernels.layout import check_range
from grokscope.kernels.packed_pass import PackedPass, Rows
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.program.matrix import Buffer, Matrix, Varying
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer import FusedTransformer
from grokscope.kernels.vectors import LINE

_TILE_TOKENS = 96  # on average: larger tiles leave the cache, and smaller ones reread the weights

# A tile's columns. Its first row has the number of tokens and of labels. Then come the four
# columns of `Rows` for all tokens, the same for those with labels, the label and its weight.
_COUNTS, _EVERY, _ASKED, _LABELS = 0, 2, 6, 10


class SequenceTransformer(FusedTransformer):
    """Any transformer, on up to `width` tokens. With `sets`, a label is a set of classes."""

    def __init__(self, *arguments: Any, width: int, batch_size: int, **options: Any) -> None:
        self._batch_size, self._tile_tokens = batch_size, max(_TILE_TOKENS, width)
        super().__init__(*arguments, width=width, **options)

    def _record(self, tape: Tape) -> tuple[Matrix, Matrix]:
        model = self._add_weights(tape)
        room = self._tile_tokens + self._width + LINE  # attention reads past the last sequence
        columns = _LABELS + self._label_columns(model.classes) + 1
        inputs = Buffer(room, columns, "tile", has_gradient=False).whole

        def rows(first: int, count_column: int) -> Rows:
            own = inputs._replace(rows=Varying(room, count_column))
            parts = (0, 1), (1, 2), (2, 4)
            return Rows(*(own.part(columns=slice(first + i, first + j)) for i, j in parts))

        table_rows = model.embed.rows + (model.positions.rows if model.positions else 0)
        folds = 3 * table_rows < self._batch_size * self._width and not model.norm_after
        forward = PackedPass(tape, model, self._width, folds)
        return inputs, forward.logits(rows(_EVERY, _COUNTS), rows(_ASKED, _COUNTS + 1))

    def batches(
        self, tokens: np.ndarray, labels: np.ndarray, starts: np.ndarray | None = None
    ) -> Batches:
        """Pack tokens and labels of shape [batch, example, position].

        Nothing is asked where a label is negative or, for sets [..., class], empty. `starts`
        [batch, example] gives each sequence's first position, if that is not 0.
        """
        is_asked = np.asarray(labels.any(-1) if self._has_sets else labels >= 0)
        (batches, _, width), room = tokens.shape, self._inputs.rows
        if width > self._width or not is_asked.any((1, 2)).all():
            raise ValueError(f"Expected up to {self._width} positions, and a label in each batch.")
        lengths = (is_asked * np.arange(1, width + 1)).max(-1)  # later tokens affect no label
        tiles, tile_of = self._tile_numbers(lengths)

        # Each array below has an entry for each token, and `tile` counts through all batches.
        cells = np.flatnonzero(np.arange(width) < lengths[..., None])
        sequence, offset = np.divmod(cells, width)
        tile, token = tile_of.take(sequence), tokens.take(cells)
        position = offset if starts is None else offset + starts.take(sequence)
        check_range(token, self._model.embed.rows)
        check_range(position, self._model.positions.rows if self._model.positions else self._width)
        inputs = np.zeros((batches * tiles * room, self._inputs.columns), np.float32)
        row, inputs[::room, _COUNTS] = _places(tile, batches * tiles)
        fields = np.stack([token, position, row, row - offset], 1, dtype=np.float32)
        inputs[tile * room + row, _EVERY:_ASKED] = fields

        asked = np.flatnonzero(is_asked.take(cells))
        row, inputs[::room, _COUNTS + 1] = _places(tile[asked], batches * tiles)
        places, batch = tile[asked] * room + row, tile[asked] // tiles
        targets = labels.reshape(tokens.size, -1)[cells[asked]]
        if self._has_sets:
            targets = np.packbits(targets, axis=1)
        else:
            check_range(targets, self._classes)
        inputs[places, _ASKED:_LABELS], inputs[places, _LABELS:-1] = fields[asked], targets
        inputs[places, -1] = (1 / np.bincount(batch))[batch]
        return self._batches(inputs.reshape(batches, tiles, room, -1), places)

    def batch_losses(self, batches: Batches) -> np.ndarray:
        """Return each batch's mean loss in its latest forward pass."""
        batch = batches.places // batches.results[0, ..., 0].size
        return np.bincount(batch, self.scores(batches).losses) / np.bincount(batch)

    def _tile_numbers(self, lengths: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the number of tiles in a batch, and each sequence's tile among those of all.

        Each thread gets about as many tokens. A batch that needs fewer tiles than another leaves
        the rest empty, so that its sums do not depend on which batches it is packed with.
        """
        ends = lengths.cumsum(1)
        each = -(-ends[:, -1:] // (self._threads * self._tile_tokens))  # a thread's tiles, by batch
        share = (2 * ends - lengths) * self._threads * each // (2 * ends[:, -1:] + 1)
        thread, turn = np.divmod(share, each)
        most, batch = int(each.max()), np.arange(len(lengths))[:, None]
        return self._threads * most, (batch * self._threads + thread) * most + turn


def _places(tile: np.ndarray, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """Given each item's tile, in increasing order, return its row there, and the tiles' sizes."""
    counts = np.bincount(tile, minlength=tiles)
    return np.arange(len(tile)) - (counts.cumsum() - counts)[tile], counts
