"""The whole analysis of a group network."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from grokscope.groups import Irrep
from grokscope.tasks.fixed.performance import Accuracy, Examples, TablePerformance, noisy_accuracy
from grokscope.tasks.group.accounts.explanations import compare
from grokscope.tasks.group.accounts.verdict import findings
from grokscope.tasks.group.analysis import attention
from grokscope.tasks.group.analysis.activation_means import KEY_SIMILARITY, ActivationMeans
from grokscope.tasks.group.analysis.controls import Controls
from grokscope.tasks.group.analysis.curves import Curves
from grokscope.tasks.group.analysis.dynamics import find_dynamics, learning_steps
from grokscope.tasks.group.analysis.matrices import recover
from grokscope.tasks.group.analysis.neurons import Neurons, clusters, sign_circuit
from grokscope.tasks.group.analysis.paper_ablations import (
    EXCLUDED,
    RESTRICTED,
    score_paper_ablations,
)
from grokscope.tasks.group.analysis.parallel import side_by_side
from grokscope.tasks.group.analysis.result import (
    Analysis,
    Chance,
    Dynamics,
    Fractions,
    IrrepEvidence,
    Loss,
    Recovery,
    Structure,
)
from grokscope.tasks.group.analysis.usage import find_usage, is_embedded
from grokscope.tasks.group.analysis.verdict import conclude
from grokscope.tasks.group.analysis.wording import known_name
from grokscope.tasks.group.certificate.certify import certify
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.layers.explain import layer_findings, look_inside
from grokscope.tasks.outcome import was_tested

_NEAR = 2  # a similarity within this factor of the threshold hangs on it


def explain(
    circuit: Circuit, curves: Curves | None = None, notes: Sequence[str] = (), *, deep: bool = False
) -> Analysis:
    means, group, n = circuit._means, circuit.group, circuit.group.order
    key, wording = means.key_irreps, circuit._wording
    with side_by_side(means.network) as start:
        certificate = start(partial(certify, means, deep=deep, no_proof=circuit._no_proof))
        controls, ablations = Controls(means), score_paper_ablations(means)
        neurons = circuit.neurons() if means.neuron_count else None
        accounts, missing = compare(means, deep=deep)
        usage = find_usage(means, neurons, ablations)
        accounts["certificate"] = certificate()
    losses = {one.name: one.loss for one in ablations}
    inside, unseen = look_inside(means, usage.tested, deep=deep)
    examples = Examples.of(group.table, circuit._train_mask, circuit._unleaked)
    accuracy, noisy = _accuracy(circuit), noisy_accuracy(curves and curves.history)
    if curves and not was_tested(
        TablePerformance(accuracy, examples, 1 / n, "pair", noisy).outcome
    ):
        curves = curves._replace(history=curves.history.assign(test_accuracy=math.nan))
    measured = Analysis(
        task=wording.task,
        structure=Structure(kind=wording.kind, group=known_name(group)),
        group=group.name,
        order=n,
        examples=examples,
        accuracy=accuracy,
        noisy_accuracy=noisy,
        loss=Loss(
            **dict(means.score.loss),
            restricted=losses[RESTRICTED].all if means.readout else None,
            excluded=losses[EXCLUDED].train if means.readout else None,
            restricted_to_unseen=controls.restricted_to_unseen(),
        ),
        chance=Chance(accuracy=1 / n, loss=math.log(n), logit_similarity=max(n - 1, 1) ** -1.5),
        key_irreps=key,
        usage=usage,
        logit_fve=sum(means.logit_similarity[name] ** 2 for name in key),
        irreps=[_evidence(means, irrep) for irrep in group.irreps],
        ablations=ablations,
        **_inside_neurons(means, neurons, controls),
        heads=[] if circuit._attention is None else attention.heads(means, circuit._attention),
        skip_share=attention.skip_share(means, controls.sample),
        dynamics=curves and _dynamics(means, curves),
        **accounts,
        **inside,
        notes=[*notes, *_limits(means), *missing, *unseen],
        deep=deep,
        # The verdict is drawn from all of the above.
        outcome="unfitted",
        explained=False,
        used_irreps=[],
        headline="",
        findings=[],
        warnings=[],
    )
    scored = measured.model_copy(update=conclude(measured, wording)._asdict())
    located = layer_findings(scored.layers, scored.clock_or_pizza, wording.phrase(usage.tested))
    return scored.model_copy(update={"findings": [*scored.findings, *located, *findings(scored)]})


def _accuracy(circuit: Circuit) -> Accuracy:
    means, pairs = circuit._means, circuit._unleaked
    unleaked = None
    if pairs is not None and pairs.any():
        unleaked = int(means.is_right[pairs].sum()) / int(pairs.sum())
    return Accuracy(**dict(means.score.accuracy), unleaked=unleaked)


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
    if means.train_mask is None:
        limits.append("The train split is not known, so there are no train and test figures.")
    return limits
