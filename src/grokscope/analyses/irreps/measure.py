"""The measurements of the irreps in a group network."""

import math
from typing import Any

from grokscope.analyses.base import Curves, Known, Measured
from grokscope.analyses.behaviour.outcome import is_explained, was_tested
from grokscope.analyses.irreps.characters import KEY_SIMILARITY
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.results.whole import (
    Dynamics,
    Fractions,
    IrrepEvidence,
    Recovery,
)
from grokscope.analyses.irreps.variables.mechanism import Mechanism
from grokscope.analyses.irreps.whole import attention
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.controls import Controls
from grokscope.analyses.irreps.whole.dynamics import find_dynamics, learning_steps
from grokscope.analyses.irreps.whole.matrices import recover
from grokscope.analyses.irreps.whole.neurons import Neurons, clusters, sign_circuit
from grokscope.analyses.irreps.whole.paper_ablations import (
    EXCLUDED,
    RESTRICTED,
    score_paper_ablations,
)
from grokscope.analyses.irreps.whole.usage import find_usage, is_embedded
from grokscope.groups import Irrep

_NEAR = 2  # a similarity within this factor of the threshold hangs on it


def measure(circuit: Circuit, known: Known, mechanism: Mechanism) -> Measured:
    means, group, n = circuit.means, circuit.group, circuit.group.order
    key, outcome, curves = means.key_irreps, known.fields["outcome"], known.curves
    controls, ablations = Controls(means), score_paper_ablations(means)
    neurons = circuit.neurons() if means.neuron_count else None
    usage, losses = find_usage(means, neurons, mechanism), {x.name: x.loss for x in ablations}
    if curves and not was_tested(outcome):
        curves = Curves(curves, history=curves.history.assign(test_accuracy=math.nan))
    fields = {
        "group": group.name,
        "order": n,
        "loss": {
            "restricted": losses[RESTRICTED].all if means.readout else None,
            "excluded": losses[EXCLUDED].train if means.readout else None,
            "restricted_to_unseen": controls.restricted_to_unseen(),
        },
        "chance": {"logit_similarity": max(n - 1, 1) ** -1.5},
        "key_irreps": key,
        "used_irreps": usage.tested if is_explained(outcome, not usage.obstacle) else [],
        "usage": usage,
        "logit_fve": means.characters.fve(key),
        "irreps": [_evidence(means, irrep) for irrep in group.irreps],
        "ablations": ablations,
        **_inside_neurons(means, neurons, controls),
        "heads": []
        if circuit.attention_patterns is None
        else attention.heads(means, circuit.attention_patterns),
        "skip_share": attention.skip_share(means, controls.sample),
        "dynamics": _dynamics(means, curves) if curves else None,
    }
    return Measured(fields, _limits(means), shows_mechanism=not usage.obstacle)


def _dynamics(means: ActivationMeans, curves: Curves) -> Dynamics:
    logged, measured = curves.history.test_loss.dropna(), means.score.loss.test
    is_cross_entropy = (
        logged.empty
        or measured is None
        or math.isclose(logged.iloc[-1], measured, rel_tol=0.1, abs_tol=0.01)
    )
    learned = learning_steps(curves.irrep_history, means.key_irreps)
    return find_dynamics(
        means.order, curves.history, curves.progress, learned, is_cross_entropy=is_cross_entropy
    )


def _evidence(means: ActivationMeans, irrep: Irrep) -> IrrepEvidence:
    similarity = means.logit_similarity[irrep.name]
    fve, chance = (
        Fractions(**{place: shares[irrep.name] for place, shares in measure.items()})
        for measure in (means.fve, means.chance)
    )
    flags = {
        "near_threshold": KEY_SIMILARITY / _NEAR < similarity < KEY_SIMILARITY * _NEAR,
        "not_embedded": similarity > KEY_SIMILARITY and not is_embedded(means, irrep.name),
    }
    return IrrepEvidence.model_validate(
        {"name": irrep.name, "dim": irrep.dim, "logit_similarity": similarity, "fve": fve}
        | {"chance": chance, "flags": [flag for flag, holds in flags.items() if holds]}
    )


def _inside_neurons(
    means: ActivationMeans, neurons: Neurons | None, controls: Controls
) -> dict[str, Any]:
    if not neurons:
        return {"clusters": [], "recoveries": [], "sign_circuits": []}
    key = [*map(means.spectrum.group.irrep, means.key_irreps)]
    signs = [irrep.name for irrep in key if irrep.dim == 1 and means.readout]
    return {
        "clusters": clusters(means, neurons),
        "recoveries": [_recovery(means, controls, irrep) for irrep in key],
        "sign_circuits": [sign_circuit(means, neurons, name) for name in signs],
    }


def _recovery(means: ActivationMeans, controls: Controls, irrep: Irrep) -> Recovery:
    found = recover(means, irrep.name)
    return Recovery(
        irrep=irrep.name,
        mse=found.mse,
        cosine=found.cosine,
        chance_cosine=controls.chance_cosine(irrep.name),
        probe_r2=controls.probe_r2(irrep.name),
        readout_cosine=found.readout_cosine,
        chance_readout_cosine=1 / irrep.rank,
    )


def _limits(means: ActivationMeans) -> list[str]:
    limits = []
    if not means.network.embeddings:
        limits.append("No embeddings are known, so W_a and W_b are not measured.")
    if not means.neuron_count:
        limits.append(
            "No hidden layer is known, so there are no clusters, recovered matrices, W_U, or "
            "restricted and excluded loss."
        )
    elif not means.readout:
        limits.append(
            "The logits are not known to be a linear map of one hidden layer, so there is no W_U, "
            "and no restricted or excluded loss."
        )
    return limits
