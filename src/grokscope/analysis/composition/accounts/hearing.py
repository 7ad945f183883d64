"""All of the accounts' analyses, or as many as are quick."""

import math
from collections.abc import Iterator
from typing import Any

from grokscope.analysis.composition.accounts import cosets, fourier
from grokscope.analysis.composition.accounts.interventions import intervene
from grokscope.analysis.composition.accounts.proof import prove
from grokscope.analysis.composition.accounts.referee import Witness, compare
from grokscope.analysis.composition.accounts.result import GroupCertificate, NeuronFacts
from grokscope.analysis.composition.survey import Survey
from grokscope.errors import GrokscopeError
from grokscope.groups import Group

_QUICK_ORDER = 200
_QUICK_GENERATORS = 4  # a group that needs more can have subgroups by the thousand
_ON_REQUEST = "Ask for it with --deep."


def hear(survey: Survey, *, deep: bool) -> tuple[dict[str, Any], list[str]]:
    """Fields of the analysis, and notes on what is missing from them."""
    group = survey.spectrum.group
    is_small = group.order <= _QUICK_ORDER and len(group.generators) <= _QUICK_GENERATORS
    may_list = deep or is_small
    may_rerun = deep or not survey.network.positions  # a pass through a transformer is slow
    notes = [*_lack_of_subgroups(group)] if may_list and survey.neuron_count else []
    witness = Witness(survey, with_cosets=may_list and not notes)
    fields: dict[str, Any] = {"certificate": _certificate(witness, deep)}
    if survey.neuron_count:
        fields |= _neurons(witness, ablate=may_rerun and survey.readout is not None)
    if may_list and may_rerun:
        fields["rho_sets"] = [found for found, _ in witness.rho_sets or ()]
        fields["accounts"] = compare(witness)
    else:
        notes.append(f"The comparison with the other accounts takes a while. {_ON_REQUEST}")
    if deep and witness.model:
        fields["interventions"] = intervene(witness.model, survey.spectrum.table)
    return fields, notes


def _lack_of_subgroups(group: Group) -> Iterator[str]:
    try:
        _ = group.subgroup_classes
    except GrokscopeError as error:
        yield f"Cosets and ρ-sets are not tested. {error}"


def _neurons(witness: Witness, *, ablate: bool) -> dict[str, Any]:
    survey, neurons, sides = witness.survey, witness.neurons, witness.sides
    shapes = fourier.shapes(survey, neurons)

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
        "interiors": [
            fourier.interior(survey, neurons, shapes, name) for name in survey.key_irreps
        ],
        "neurons": [facts(i, name) for i, name in enumerate(neurons.inputs) if name != "dead"],
        "cosets": sides and cosets.summarise(survey, neurons, sides, ablate=ablate),
    }


def _certificate(witness: Witness, deep: bool) -> GroupCertificate:
    survey = witness.survey
    if not witness.model:
        return GroupCertificate(reason="The proof is for an MLP with one hidden layer.")
    if not deep:
        return GroupCertificate(reason=f"The proof was not attempted. {_ON_REQUEST}")
    proven, idealised = prove(witness.model, survey)
    bound, reason = float(proven.mean()), None
    if bound < survey.score.accuracy.all - 0.05 or bound == 0:
        if not survey.key_irreps:
            reason = "The proof works through the key irreps, and there are none."
        elif idealised - bound > survey.score.accuracy.all - idealised:
            reason = "The neurons write too much outside the key irreps."
        else:
            reason = "In the key irreps, the lead is too small or varies too much between pairs."
    return GroupCertificate(lower_bound=bound, idealised=idealised, reason=reason)
