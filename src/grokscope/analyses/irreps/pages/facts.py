"""The facts that decide which sentences of the story are true of a network."""

from typing import Any

import numpy as np

from grokscope.analyses.base import Curves
from grokscope.analyses.behaviour.outcome import GROKKING_GAP, phase_steps
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.layers.explain import layer_findings
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.whole.verdict import ablation_sentence
from grokscope.analyses.irreps.wording import input_sentence

_BEFORE_THE_JUMP = 0.25  # test accuracy
_LATE = 3  # times the steps that memorising took


def story_facts(
    analysis: Analysis, circuit: Circuit, curves: Curves | None, noun: str
) -> dict[str, Any]:
    """Return the values that the templates test and quote."""
    phrase, events, inputs = circuit.wording.phrase, analysis.dynamics, analysis.usage.inputs
    used = [irrep for irrep in analysis.irreps if irrep.name in analysis.used_irreps]
    is_late, lag, embedded = False, 0, None
    if curves and events and events.memorised is not None and events.generalised:
        train, test = phase_steps(curves.history.set_index("step"))
        lag = (test or 0) - (train or 0)
        is_late = events.generalised >= _LATE * events.memorised or lag > GROKKING_GAP
    if used and used[0].fve.W_a is not None:
        embedded = {
            "share": sum(irrep.fve.W_a or 0 for irrep in used),
            "chance": sum(irrep.chance.W_a or 0 for irrep in used),
        }
    finer = [
        account
        for account in analysis.accounts
        if account.fits and account.name not in ("characters", "symmetry")
        if account.logit_share > analysis.usage.logit_fve
    ]
    return {
        "ablation_sentence": ablation_sentence(analysis),
        "input_sentence": inputs and input_sentence(inputs, "pairs", noun),
        "proof_sentence": analysis.certificate.total
        and analysis.certificate.sentence(analysis.accuracy.all),
        "is_late": is_late,
        "has_grokked": lag > GROKKING_GAP,
        "grokking_gap": GROKKING_GAP,
        "early": _early_irreps(analysis, circuit, curves) if curves and is_late else None,
        "embedded": embedded,
        "best_account": max(finer, key=lambda account: account.logit_share, default=None),
        "layer_findings": []
        if analysis.explained
        else [*layer_findings(analysis.layers, None, phrase(analysis.usage.tested))],
        "used_phrase": phrase(analysis.used_irreps),
        "tested_phrase": phrase(analysis.usage.tested),
    }


def _early_irreps(analysis: Analysis, circuit: Circuit, curves: Curves) -> dict[str, Any] | None:
    """Return the used irreps that were being learned while most unseen pairs were still wrong."""
    history, learned = curves.history, analysis.dynamics.learned if analysis.dynamics else {}
    best_so_far = history["test_accuracy"].cummax()
    steps = {name: step for name in analysis.used_irreps if (step := learned.get(name))}
    accuracies = {
        name: np.interp(step, history["step"], best_so_far) for name, step in steps.items()
    }
    if not (early := [name for name in steps if accuracies[name] < _BEFORE_THE_JUMP]):
        return None
    last = max(early, key=steps.__getitem__)
    return {
        "step": steps[last],
        "accuracy": accuracies[last],
        "phrase": circuit.wording.phrase(early),
    }
