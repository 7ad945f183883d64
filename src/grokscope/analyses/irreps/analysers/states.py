"""Which irreps of a running product a model's state holds. Its program is found elsewhere."""

from functools import partial
from typing import Any

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.running import RunningAnalysis, StateIrrep
from grokscope.analyses.irreps.states.circuit import RunningCircuit, from_mean_states, irrep_shares
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns
from grokscope.models.recurrent import Recurrent
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.running.task import RunningSpec, RunningTask

_NAMED, _DRAWN = 3, 7  # irreps


class IrrepsInStates(Analyser):
    title = "Irreps in the state"
    curves = {"irrep_history": ("irrep", "share")}  # noqa: RUF012
    columns = SweepColumns({"state_share": Column("Product's share of the state", ".1%")})

    def needs(self, task: Task) -> bool:
        return isinstance(task, RunningTask)

    def obstacle(self, subject: SequenceSubject) -> str | None:
        if isinstance(subject.model, Recurrent | Transformer):
            return None
        return "Its state is not split by irrep, which is done only in our own sequence models."

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        circuit = self.circuit(subject)
        shares = irrep_shares(circuit)
        total = min(1.0, sum(shares.values()))
        each = total / (circuit.group.order - 1)
        irreps = [
            StateIrrep(name=x.name, dim=x.dim, share=shares[x.name], even_share=each * x.rank)
            for x in circuit.group.irreps[1:]
        ]
        accuracy = {"from_mean_state": from_mean_states(circuit)}
        return Measured({"state_share": total, "irreps": irreps, "accuracy": accuracy})

    def claims(self, result: RunningAnalysis, subject: Any, curves: Curves | None) -> Claims:
        ranked = sorted(result.irreps, key=lambda one: -one.share)[:_NAMED]
        shares = ", ".join(f"{one.name} {percent(one.share)}" for one in ranked)
        chance = (result.order - 1) / len(self.circuit(subject).sample.tokens)
        finding = (
            f"The product accounts for {percent(result.state_share or 0)} of the variance of its "
            f"final state, where chance gives {percent(chance)}. The largest parts by irrep are "
            f"{shares}."
        )
        return Claims([finding])

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        shares = irrep_shares(self.circuit(subject)).items()
        return {"irrep_history": [{"irrep": name, "share": share} for name, share in shares]}

    def section(self, result: RunningAnalysis, subject: Any, curves: Any, examples: Any) -> Section:
        from grokscope.figures import charts  # a sweep's workers need no Altair
        from grokscope.figures.figure import Figure
        from grokscope.figures.style import styles

        if not curves:
            return Section({})
        largest = result.table()["share"].nlargest(_DRAWN).index
        shown = curves.irrep_history[curves.irrep_history["irrep"].isin(largest)]
        y = charts.value_axis("Share of the state's variance", "~%")
        data = shown.rename(columns={"irrep": "series", "share": "value"})
        caption = (
            f"The {len(largest)} largest of {len(result.irreps)} irreps, which are to a group what "
            "frequencies are to a circle. A line rises when that part enters the state."
        )
        figure = Figure("state_irreps", charts.lines(data, y, styles(largest)), caption)
        return Section({"formation": [figure]})

    def circuit(self, subject: SequenceSubject) -> RunningCircuit:
        task, spec = subject.task, subject.setup and subject.setup.spec
        assert isinstance(task, RunningTask)
        length = spec.length if isinstance(spec, RunningSpec) else subject.samples.fit.lengths.max()
        make = partial(RunningCircuit, subject.model, task.group, length)
        return subject.shared(RunningCircuit, make)
