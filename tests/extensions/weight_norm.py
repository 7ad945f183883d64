"""An analysis that works on any task, which docs/architecture.md shows as its example."""

from grokscope.analyses.base import Analyser, Claims, Measured, Section
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import Column, SweepColumns
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.style import styles
from grokscope.results import Result


class Fields(Result):
    weight_norm: float


def norm(subject):
    if isinstance(subject, TableSubject):
        return subject.network.squared_weights**0.5
    return sum(float(w.square().sum()) for w in subject.model.parameters()) ** 0.5


class WeightNorm(Analyser):
    title, fields = "Size of the weights", Fields
    curves = {"norm_history": ("value",)}  # noqa: RUF012
    columns = SweepColumns({"weight_norm": Column("Weight norm", ".1f")})

    def obstacle(self, subject):
        is_unknown = isinstance(subject, TableSubject) and subject.network.squared_weights is None
        return "No weights are known, so their norm is not measured." if is_unknown else None

    def measure(self, subject, known):
        return Measured({"weight_norm": norm(subject)})

    def claims(self, result, subject, curves):
        return Claims([f"Its weights have a norm of {result.weight_norm:.1f}."])

    def at_step(self, subject, final):
        return {"norm_history": [{"value": norm(subject)}]}

    def section(self, result, subject, curves, examples):
        if not curves:
            return Section({})
        data = curves.norm_history.assign(series="norm")
        plot = charts.lines(data, charts.value_axis("Norm", "~f"), styles(["norm"]))
        return Section({"norm": [Figure("weight_norm", plot, "Weight decay pulls it down.")]})
