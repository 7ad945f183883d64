"""`TableCircuit`: a network on any table, with its answers and its embeddings."""

import itertools
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool

from grokscope.analyses.behaviour.scores import Scores, score
from grokscope.analyses.causal.engine import run
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.subject import TableSubject
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.folded import INPUT_NAMES, FoldedMLP
from grokscope.models.mlp import EMBEDDINGS
from grokscope.models.network import Network
from grokscope.tables.leaks import unleaked
from grokscope.tables.table import Table

_BATCH = 2**12  # examples whose logits are held at once


class TableCircuit:
    """The parts of a network on a table. Get one as `run.circuit`."""

    def __init__(
        self, network: Network, table: Table, train_mask: Bool[np.ndarray, "*sizes"] | None = None
    ) -> None:
        self.network, self.table, self.train_mask = network, table, train_mask

    @property
    def group(self) -> Group | None:
        """The group that was found in the table, if any."""
        return self.table.structure.group

    def errors(self) -> pd.DataFrame:
        """Return a row for each example that the network gets wrong. A tie counts as wrong."""
        table, scores = self.table, self.scores
        cells = np.nonzero((table.values >= 0) & ~scores.is_right)
        inputs = zip(INPUT_NAMES, table.input_labels, cells, strict=False)
        values = np.array(table.value_labels)
        rows = pd.DataFrame({name: np.array(labels)[i] for name, labels, i in inputs})
        wrong = Examples(
            tuple(torch.from_numpy(one.copy()) for one in cells),
            torch.from_numpy(table.values[cells]),
        )
        answers = [
            int(x) for one in wrong.batches(_BATCH) for x in run(self.network, one).argmax(1)
        ]
        rows["value"], rows["answer"] = values[table.values[cells]], values[answers]
        if self.train_mask is not None:
            rows["trained"] = self.train_mask[cells]
        return rows

    def embedding(self, name: str = "a") -> pd.DataFrame:
        """Return the embedding of the input a, b, c or d, with a row for each of its labels."""
        names = list(INPUT_NAMES[: len(self.table.shape)])
        if name not in names:
            raise GrokscopeError(f"The inputs are {', '.join(names)}, and not {name!r}.")
        if not self.network.embeddings:
            raise GrokscopeError("This model has no embeddings that grokscope can see.")
        rows = self.network.embeddings[names.index(name)].double().numpy()
        labels = pd.Index(self.table.input_labels[names.index(name)], name=name)
        return pd.DataFrame(rows, labels, copy=True)

    @cached_property
    def scores(self) -> Scores:
        return score(self.network, self.table.values, self.train_mask, self.unleaked)

    @cached_property
    def unleaked(self) -> Bool[np.ndarray, "*sizes"] | None:
        if self.train_mask is None:
            return None
        mirrors = _may_share_embeddings(self.network)
        return unleaked(self.table, self.train_mask, mirrors=mirrors)

    def __repr__(self) -> str:
        return f"<TableCircuit on {self.table.name}>"


def table_circuit(subject: TableSubject) -> TableCircuit:
    network, table, mask = subject.network, subject.task.table, subject.train_mask
    return subject.shared(TableCircuit, lambda: TableCircuit(network, table, mask))


def _may_share_embeddings(network: Network) -> bool:
    """Whether two inputs have the same embedding. If those are unknown, they may."""
    if not network.embeddings:
        return True
    candidates = [network.embeddings]
    # An MLP's `embeddings` include its first layer. One-hot inputs share nothing that is learned.
    if model := network.model if isinstance(network, FoldedMLP) else network.mlp():
        weights = model.state_dict()
        names = ("W_E", "W_E") if "W_E" in weights else EMBEDDINGS[: len(network.sizes)]
        tables = (weights[name] for name in names)
        candidates.append(tuple(w for w in tables if w.count_nonzero() > len(w)))
    pairs = (pair for tables in candidates for pair in itertools.combinations(tables, 2))
    return any(torch.equal(one[: len(other)], other[: len(one)]) for one, other in pairs)
