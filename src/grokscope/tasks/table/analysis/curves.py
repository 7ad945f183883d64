"""The measurements of a network on a table across training."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from grokscope.tasks.table.analysis.characters import Regression
from grokscope.tasks.table.analysis.parts import find_parts
from grokscope.tasks.table.circuit import TableCircuit


class TableCurves(NamedTuple):
    history: pd.DataFrame
    irrep_history: pd.DataFrame
    """The logit similarities in the table's first group. It is empty if there is none."""


def measure_curves(circuits: Iterable[tuple[int, TableCircuit]]) -> TableCurves:
    rows, similarities = {}, []
    for step, circuit in circuits:
        rows[step] = circuit._scores.history_row()
        for part in find_parts(circuit.table)[:1]:
            by_irrep = Regression(circuit._network, part).similarities
            similarities += [(step, name, value) for name, value in by_irrep.items()]
    irreps = pd.DataFrame(similarities, columns=["step", "irrep", "logit_similarity"])
    return TableCurves(history_table(rows), irreps)


def history_table(rows: dict[int, dict[str, float | None]]) -> pd.DataFrame:
    table = pd.DataFrame([*rows.values()], pd.Index([*rows], name="step"), dtype=np.float64)
    return table.reset_index()
