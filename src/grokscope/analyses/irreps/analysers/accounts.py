"""Which account of a group network's neurons fits best: characters, cosets or ρ-sets."""

import math
from typing import Any

from grokscope.analyses.base import Claims, Curves, Known, Measured
from grokscope.analyses.irreps.accounts.explanations import compare
from grokscope.analyses.irreps.accounts.verdict import NAMES, findings
from grokscope.analyses.irreps.analysers.whole import NeedsWholeGroup
from grokscope.analyses.irreps.disguised import group_circuit
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow

_CAPTION = "The neurons that read cosets, and the share of the logits that each account predicts."


class Accounts(NeedsWholeGroup):
    title = "Accounts"
    columns = SweepColumns(
        {
            "coset_neurons": Column("Coset neurons", ".0f", _CAPTION),
            "characters_share": Column("Characters", ".0%", _CAPTION),
            "rho_sets_share": Column("ρ-sets", "z.0%", _CAPTION, least=-math.inf),
            "cosets_share": Column("Cosets", "z.0%", _CAPTION, least=-math.inf),
            "neurons_share": Column("Rank-one neurons", "z.0%", _CAPTION, least=-math.inf),
            "symmetry_share": Column("Symmetric", ".0%", _CAPTION),
        }
    )

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        return Measured(*compare(group_circuit(subject).means, deep=known.deep))

    def claims(self, result: Analysis, subject: TableSubject, curves: Curves | None) -> Claims:
        return Claims([*findings(result, is_abelian=group_circuit(subject).group.is_abelian)])

    def sweep_row(self, result: Analysis, curves: Curves) -> SweepRow:
        accounts = dict.fromkeys(NAMES) | {one.name: one for one in result.accounts}
        row: dict[str, Any] = {"coset_neurons": result.cosets and result.cosets.coset_neurons}
        row |= {f"{name}_share": one and one.logit_share for name, one in accounts.items()}
        return SweepRow(row | {f"{name}_loss": one and one.loss for name, one in accounts.items()})
