"""The whole analysis of a group network."""

import math
from collections.abc import Sequence
from typing import Any

from grokscope.analysis.composition import attention
from grokscope.analysis.composition.accounts.hearing import hear
from grokscope.analysis.composition.accounts.verdict import findings
from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.controls import Controls
from grokscope.analysis.composition.curves import Curves
from grokscope.analysis.composition.dynamics import find_dynamics, learning_steps
from grokscope.analysis.composition.matrices import recover
from grokscope.analysis.composition.neurons import classify, clusters, sign_circuit
from grokscope.analysis.composition.paper_ablations import (
    EXCLUDED,
    RESTRICTED,
    score_paper_ablations,
)
from grokscope.analysis.composition.result import (
    Analysis,
    Chance,
    Fractions,
    IrrepEvidence,
    Loss,
    Recovery,
)
from grokscope.analysis.composition.survey import KEY_SIMILARITY, Survey
from grokscope.analysis.composition.verdict import judge
from grokscope.groups import Irrep

_NEAR = 2  # a similarity within this factor of the threshold hangs on it
_EMBEDDED = 1e-3


def explain(
    circuit: Circuit, curves: Curves | None = None, notes: Sequence[str] = (), *, deep: bool = False
) -> Analysis:
    survey, group, n = circuit._survey, circuit.group, circuit.group.order
    key, controls = survey.key_irreps, Controls(survey)
    ablations = score_paper_ablations(survey)
    losses = {one.name: one.loss for one in ablations}
    accounts, missing = hear(survey, deep=deep)
    measured = Analysis(
        group=group.name,
        order=n,
        accuracy=survey.score.accuracy,
        loss=Loss(
            **dict(survey.score.loss),
            restricted=losses[RESTRICTED].all if survey.readout else None,
            excluded=losses[EXCLUDED].train if survey.readout else None,
            restricted_to_unseen=controls.restricted_to_unseen(),
        ),
        chance=Chance(accuracy=1 / n, loss=math.log(n), logit_similarity=max(n - 1, 1) ** -1.5),
        key_irreps=key,
        logit_fve=sum(survey.logit_similarity[name] ** 2 for name in key),
        irreps=[_evidence(survey, irrep) for irrep in group.irreps],
        ablations=ablations,
        **_inside_neurons(survey, controls),
        heads=[] if circuit._attention is None else attention.heads(survey, circuit._attention),
        skip_share=attention.skip_share(survey, controls.sample),
        dynamics=curves
        and find_dynamics(
            n, curves.history, curves.progress, learning_steps(curves.irrep_history, key)
        ),
        **accounts,
        notes=[*notes, *_limits(survey), *missing],
        deep=deep,
        # The verdict is drawn from all of the above.
        outcome="unfitted",
        explained=False,
        headline="",
        findings=[],
        warnings=[],
    )
    judged = measured.model_copy(update=judge(measured)._asdict())
    return judged.model_copy(update={"findings": [*judged.findings, *findings(judged)]})


def _evidence(survey: Survey, irrep: Irrep) -> IrrepEvidence:
    similarity = survey.logit_similarity[irrep.name]
    fve, chance = (
        Fractions(**{place: shares[irrep.name] for place, shares in measure.items()})
        for measure in (survey.fve, survey.chance)
    )
    is_absent = fve.W_a is not None and max(fve.W_a, fve.W_b or 0) < _EMBEDDED
    flags = {
        "near_threshold": KEY_SIMILARITY / _NEAR < similarity < KEY_SIMILARITY * _NEAR,
        "not_embedded": similarity > KEY_SIMILARITY and is_absent,
    }
    return IrrepEvidence.model_validate(
        {"name": irrep.name, "dim": irrep.dim, "logit_similarity": similarity, "fve": fve}
        | {"chance": chance, "flags": [flag for flag, holds in flags.items() if holds]}
    )


def _inside_neurons(survey: Survey, controls: Controls) -> dict[str, Any]:
    if not survey.neuron_count:
        return {"clusters": [], "recoveries": [], "sign_circuits": []}
    neurons, key = classify(survey), [*map(survey.spectrum.group.irrep, survey.key_irreps)]
    signs = [irrep.name for irrep in key if irrep.dim == 1 and survey.readout]
    return {
        "clusters": clusters(survey, neurons),
        "recoveries": [_recovery(survey, controls, irrep) for irrep in key],
        "sign_circuits": [sign_circuit(survey, neurons, name) for name in signs],
    }


def _recovery(survey: Survey, controls: Controls, irrep: Irrep) -> Recovery:
    found = recover(survey, irrep.name)
    return Recovery(
        irrep=irrep.name,
        mse=found.mse,
        cosine=found.cosine,
        chance_cosine=controls.chance_cosine(irrep.name),
        probe_r2=controls.probe_r2(irrep.name),
        readout_cosine=found.readout_cosine,
        chance_readout_cosine=1 / irrep.rank,
    )


def _limits(survey: Survey) -> list[str]:
    limits = []
    if not survey.network.embeddings:
        limits.append("No embeddings are known, so W_a and W_b are not measured.")
    if not survey.neuron_count:
        limits.append(
            "No hidden layer is known, so there are no clusters, recovered matrices, W_U, or "
            "restricted and excluded loss."
        )
    elif not survey.readout:
        limits.append(
            "The logits are not linear in the hidden layer, so there is no W_U, and no restricted "
            "or excluded loss."
        )
    if survey.train_mask is None:
        limits.append("The train split is not known, so there are no train and test figures.")
    return limits
