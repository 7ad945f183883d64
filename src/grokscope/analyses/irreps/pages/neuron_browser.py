"""The data behind a report's neuron browser. The page draws each picture itself."""

from typing import Any

import numpy as np

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages.notation import Notation
from grokscope.analyses.irreps.pages.one_neuron import axes_of
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.figures.plot import pack

_BYTES = 300_000  # the strongest neurons that fit in this many are shown


def neurons(circuit: Circuit, analysis: Analysis, notation: Notation) -> dict[str, Any] | None:
    """Return each neuron's facts, and what each a and b adds to its input, to 16 bits."""
    if not analysis.neurons:
        return None
    effect, label = circuit.neurons().effect, circuit.wording.label
    strongest = sorted(analysis.neurons, key=lambda one: -effect[one.neuron])
    rows: list[dict[str, Any]] = [{"irrep": "dead"}] * circuit.means.neuron_count
    orders: dict[tuple[int, ...], int] = {}  # which many neurons share
    for rank, one in enumerate(strongest):
        rows[one.neuron] = {"irrep": label(one.irrep)}
        if rank * (6 * analysis.order + 300) + 4 * analysis.order * len(orders) < _BYTES:
            axes = axes_of(circuit, one, notation)
            rows[one.neuron] |= one.model_dump(include={"rank_one", "alignment"}) | {
                "cosets": [fit and fit.name for fit in (one.left, one.right)],
                "inputs": pack(np.stack(circuit.neuron_inputs(one.neuron))),
                "titles": [title for _, title in axes],
                "orders": [orders.setdefault(tuple(x.tolist()), len(orders)) for x, _ in axes],
            }
    return {
        "neurons": rows,
        "orders": pack(np.array([*orders])),
        "labels": [[*labels] for labels in notation.labels[:2]],
    }
