"""How well a transformer sorts, and which of its heads put the values in order."""

from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.explain import measure, measure_step
from grokscope.analyses.sorting.imported import ImportedSorter
from grokscope.analyses.sorting.result import SortingAnalysis
from grokscope.analyses.sorting.verdict import conclude
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.figures.terminal import plain_table
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.sorting.settings import SortingRunSpec
from grokscope.tasks.sequences.sorting.sorter import Sorter
from grokscope.tasks.sequences.sorting.task import SortingTask

_COLUMNS = SweepColumns(
    {
        "list_accuracy": Column(
            "Lists sorted",
            ".2%",
            terminal="sorted",
            chart=("Lists sorted", "~%"),
            sentence="share of lists sorted",
        ),
        "token_accuracy": Column(None, ".2%"),
        "teacher_forced": Column("Next values", ".2%", chart=("Next values right", "~%")),
        "optimum": Column("Optimum", ".2%"),
        "ordering_score": Column(
            "Ordering score", ".2f", is_score=True, chart=("Best ordering score", "~f")
        ),
    },
    accuracy="list_accuracy",
    averages_all_runs=True,  # a model with no layers cannot sort, but its accuracy is the result
    names_model=False,
)


def sorting_circuit(subject: SequenceSubject) -> SortingCircuit:
    """Someone else's sorter comes with its circuit, as it has no run to say how it reads lists."""

    def make() -> SortingCircuit:
        assert isinstance(subject.model, Transformer)
        spec = subject.setup and subject.setup.spec
        assert isinstance(spec, SortingRunSpec)
        return SortingCircuit(Sorter.of_paper(subject.model), spec.sampler)

    return subject.shared(SortingCircuit, make)


class NeedsSorter(Analyser):
    def needs(self, task: Task) -> bool:
        return isinstance(task, SortingTask)

    def obstacle(self, subject: SequenceSubject) -> str | None:
        if type(subject.model) is Transformer or isinstance(subject, ImportedSorter):
            return None
        return "Ordering heads and the proof are for our transformer, and this is another model."


class OrderingHeads(NeedsSorter):
    title, fields, columns, judges = "Ordering heads", SortingAnalysis, _COLUMNS, True
    curves = {"history": (), "head_history": ("layer", "head", "ordering_score")}  # noqa: RUF012

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        return measure(sorting_circuit(subject))

    def claims(self, result: SortingAnalysis, subject: Any, curves: Curves | None) -> Claims:
        return conclude(result)

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        return measure_step(sorting_circuit(subject).sorter, sorting_circuit(final).sampler)

    def section(
        self,
        result: SortingAnalysis,
        subject: SequenceSubject,
        curves: Curves | None,
        examples: Any,
    ) -> Section:
        from grokscope.analyses.sorting.pages.page import section  # which loads Altair

        return section(result, sorting_circuit(subject), curves, examples, sorting_circuit)

    def sweep_row(self, result: SortingAnalysis, curves: Curves) -> SweepRow:
        table, heads = result.zero_layer, curves.head_history
        row = {
            "list_accuracy": result.accuracy.list,
            "token_accuracy": result.accuracy.token,
            "teacher_forced": table.accuracy if table else result.accuracy.teacher_forced,
            "optimum": table.optimum if table else None,
            "ordering_score": max((head.ordering_score for head in result.heads), default=None),
        }
        return SweepRow(
            row, heads.groupby("step")[["ordering_score"]].max() if len(heads) else None
        )

    def circuit(self, subject: SequenceSubject) -> SortingCircuit:
        return sorting_circuit(subject)

    def example(self, subject: SequenceSubject, given: Sequence[int]) -> dict[str, Any]:
        circuit = sorting_circuit(subject)
        written, sorter = circuit.sort(given), circuit.sorter
        blocks = [] if sorter.forward_pass == "different" else sorter.model.layers
        patterns = {
            f"{layer}.{head}": circuit.attention(given, layer=layer, head=head)
            for layer, block in enumerate(blocks)
            for head in range(len(block.attn.W_Q))
        }
        return {
            "given": given,
            "written": written,
            "tokens": next((pattern.index.tolist() for pattern in patterns.values()), []),
            "attention": {name: pattern.to_numpy().tolist() for name, pattern in patterns.items()},
        }

    def details(
        self, result: SortingAnalysis, examples: Sequence[dict[str, Any]]
    ) -> list[RenderableType]:
        lines: list[RenderableType] = [_heads(result)] if len(result.heads) > 1 else []
        for one in examples:
            lines.append(f"On {one['given']} it writes {one['written']}.")
            if one["attention"]:
                lines.append(_strongest_keys(one))
        return lines


def _strongest_keys(example: dict[str, Any]) -> Table:
    """Tabulate the three keys that each head attends to most, for each value that is written."""
    patterns, tokens = example["attention"], example["tokens"]
    table = plain_table("writes", *(f"head {name} attends to" for name in patterns), right=[])
    for step, value in enumerate(example["written"], -len(example["written"])):
        rows = (zip(pattern[step], tokens, strict=True) for pattern in patterns.values())
        strongest = (sorted(row, reverse=True)[:3] for row in rows)
        cells = (", ".join(f"{key} ({percent(x)})" for x, key in keys) for keys in strongest)
        table.add_row(str(value), *cells)
    return table


def _heads(analysis: SortingAnalysis) -> Table:
    table = plain_table("head", right=["ordering score", "sorted if ablated", "if ideal"])
    for head in analysis.heads:
        shares = head.interventions.ablated, head.interventions.ideal_pattern
        cells = f"{head.ordering_score:.2f}", *map(percent, shares)
        table.add_row(f"{head.layer}.{head.head}", *cells)
    return table
