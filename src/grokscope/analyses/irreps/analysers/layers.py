"""Where in a network on a group the answer appears, and whether it is a clock or a pizza."""

from grokscope.analyses.base import Claims, Curves, Known, Measured
from grokscope.analyses.irreps.analysers.whole import NeedsWholeGroup
from grokscope.analyses.irreps.disguised import group_circuit
from grokscope.analyses.irreps.layers.explain import layer_findings, look_inside
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow

_ZHONG = "A pizza has a symmetricity near 1 and a low distance irrelevance, and a clock neither."
_MEASURES = {
    "gradient_symmetricity": ("Gradient symmetricity", -1),
    "distance_irrelevance": ("Distance irrelevance", 0),
    "circularity": ("Circularity", 0),
}


class LayerShares(NeedsWholeGroup):
    title = "Layers"
    columns = SweepColumns(
        {
            name: Column(title, ".3f", _ZHONG, is_score=True, least=least)
            for name, (title, least) in _MEASURES.items()
        }
    )

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        means, tested = group_circuit(subject).means, known.fields["usage"].tested
        return Measured(*look_inside(means, tested, deep=known.deep))

    def claims(self, result: Analysis, subject: TableSubject, curves: Curves | None) -> Claims:
        tested = group_circuit(subject).wording.phrase(result.usage.tested)
        layers = None if result.explained else result.layers  # the product's route says more
        return Claims([*layer_findings(layers, result.clock_or_pizza, tested)])

    def sweep_row(self, result: Analysis, curves: Curves) -> SweepRow:
        measures = result.clock_or_pizza
        row = {name: getattr(measures, name, None) for name in _MEASURES}
        return SweepRow(row | {"clock_or_pizza": measures and measures.call})
