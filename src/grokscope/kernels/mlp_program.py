"""The MLP's step as a program, for batches in which few examples share a symbol."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.loss import Loss
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.model import ProgramModel
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.vectors import Floats


class SmallBatchMLP(ProgramModel):
    """The model of `mlp.FusedMLP`, with its methods. `embeddings` names each input's weights."""

    def __init__(
        self,
        state: Mapping[str, Floats],
        activation: str,
        adamw: AdamW,
        threads: int,
        *,
        embeddings: Sequence[str],
        batch_size: int,
        loss: Loss,
    ) -> None:
        self._activation, self._embeddings, self._batch_size = activation, embeddings, batch_size
        super().__init__(state, adamw, threads, loss)

    def examples(self, *columns: np.ndarray) -> Batches:
        """Lay out examples, as `FusedMLP.examples` does."""
        sizes = [self._shapes[name][0] for name in self._embeddings]
        return self._table_batches(columns, dict(enumerate(sizes)))

    def _record(self, tape: Tape) -> tuple[Matrix, Matrix]:
        self._weights = weights = {
            name: tape.parameter(math.prod(shape[:-1]), shape[-1])
            for name, shape in self._shapes.items()
        }
        count, is_relu = len(self._embeddings), self._activation == "relu"
        inputs = self._table_inputs(self._batch_size, count)
        pre = tape.zeros(inputs.rows, weights["W_in"].columns, inputs)
        for i, w_in in enumerate(weights["W_in"].split_rows(count)):
            symbols, embedding = inputs.part(columns=slice(i, i + 1)), weights[self._embeddings[i]]
            if embedding.rows < self._batch_size:  # multiply whichever has fewer rows
                tape.add_lookup(pre, symbols, tape.product(embedding, w_in))
            else:
                embedded = tape.zeros(inputs.rows, embedding.columns, inputs)
                tape.add_lookup(embedded, symbols, embedding)
                tape.add_product(pre, embedded, w_in)
        if "b_in" in weights:
            tape.add_to_rows(pre, weights["b_in"])
        logits = tape.zeros(inputs.rows, weights["W_U"].columns, inputs)
        tape.add_product(logits, tape.activate(pre, self._activation), weights["W_U"], is_relu)
        return inputs, logits

    def _views(self, name: str) -> list[Floats]:
        return [x.reshape(self._shapes[name]) for x in self._linked.state(self._weights[name])]
