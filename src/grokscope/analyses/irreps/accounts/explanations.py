"""Test the character, coset and ρ-set explanations. The slow tests run only if `deep`."""

import math
from collections.abc import Iterator
from typing import Any

from grokscope.analyses.irreps.accounts import cosets, fourier
from grokscope.analyses.irreps.accounts.interventions import intervene
from grokscope.analyses.irreps.accounts.predictions import NeuronEvidence, score_accounts
from grokscope.analyses.irreps.results.accounts import NeuronFacts
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.errors import GrokscopeError
from grokscope.groups import Group

_QUICK_ORDER = 200
_QUICK_GENERATORS = 4  # a group that needs more can have subgroups by the thousand


def compare(means: ActivationMeans, *, deep: bool) -> tuple[dict[str, Any], list[str]]:
    """Return the analysis's fields on the accounts, and notes on the tests that were skipped."""
    group = means.spectrum.group
    is_small = group.order <= _QUICK_ORDER and len(group.generators) <= _QUICK_GENERATORS
    lists_subgroups = deep or is_small
    runs_ablations = deep or not means.network.positions  # a pass through a transformer is slow
    notes = [*_subgroup_notes(group)] if lists_subgroups and means.neuron_count else []
    evidence = NeuronEvidence(means, with_cosets=lists_subgroups and not notes)
    fields: dict[str, Any] = {}
    if means.neuron_count:
        fields |= _neurons(evidence, ablate=runs_ablations and means.readout is not None)
    if lists_subgroups and runs_ablations:
        fields["rho_sets"] = [found for found, _ in evidence.rho_sets or ()]
        fields["accounts"] = score_accounts(evidence)
    else:
        notes.append(
            "The comparison with the other accounts takes a while. Ask for it with --deep."
        )
    if deep and evidence.model:
        fields["interventions"] = intervene(evidence.model, means.spectrum.table)
    return fields, notes


def _subgroup_notes(group: Group) -> Iterator[str]:
    try:
        _ = group.subgroup_classes
    except GrokscopeError as error:
        yield f"Cosets and ρ-sets are not tested. {error}"


def _neurons(evidence: NeuronEvidence, *, ablate: bool) -> dict[str, Any]:
    means, neurons, sides = evidence.means, evidence.neurons, evidence.sides
    shapes = fourier.shapes(means, neurons)

    def facts(neuron: int, irrep: str) -> NeuronFacts:
        rank_one, alignment = (None if math.isnan(x[neuron]) else x[neuron] for x in shapes)
        left, right = (side[neuron] for side in sides) if sides else (None, None)
        return NeuronFacts(
            neuron=neuron,
            irrep=irrep,
            left=left,
            right=right,
            rank_one=rank_one,
            alignment=alignment,
        )

    return {
        "interiors": [fourier.interior(means, neurons, shapes, name) for name in means.key_irreps],
        "neurons": [facts(i, name) for i, name in enumerate(neurons.inputs) if name != "dead"],
        "cosets": sides and cosets.summarise(means, neurons, sides, ablate=ablate),
    }
