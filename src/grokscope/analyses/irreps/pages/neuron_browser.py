"""The data behind a report's neuron browser. The page draws each picture itself."""

import base64
from typing import Any

import numpy as np

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.results.whole import Analysis

_BYTES = 300_000  # the strongest neurons that fit in this many are shown


def neurons(circuit: Circuit, analysis: Analysis) -> list[dict[str, Any]]:
    """Return each neuron's facts, and what each a and b adds to its input, to 8 bits."""
    if not analysis.neurons:
        return []
    effect = circuit.neurons().effect
    strongest = sorted(analysis.neurons, key=lambda one: -effect[one.neuron])
    rows = []
    for one in sorted(
        strongest[: _BYTES // (3 * analysis.order + 300)], key=lambda one: one.neuron
    ):
        sides = circuit.neuron_inputs(one.neuron, by_coset=bool(one.left or one.right))
        limit = max(float(np.abs(side).max()) for side in sides) or 1
        fits = [
            fit and [fit.name, circuit.group.subgroups[fit.subgroup].order]
            for fit in (one.left, one.right)
        ]
        rows.append(
            one.model_dump(include={"neuron", "rank_one", "alignment"})
            | {"irrep": circuit.wording.label(one.irrep)}
            | {"cosets": fits, "inputs": [_bytes(side / limit) for side in sides]}
        )
    return rows


def _bytes(values: np.ndarray) -> str:
    return base64.b64encode(np.rint(128 + 127 * values).astype(np.uint8).tobytes()).decode()
