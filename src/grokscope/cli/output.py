"""What the commands print."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

import grokscope as gs
from grokscope.versions import versions

if TYPE_CHECKING:
    from grokscope.analysis.result import Verdict


def console(*, stderr: bool = False) -> Console:
    """A console on which text is only text."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=stderr)
    if hasattr(made.file, "reconfigure"):
        made.file.reconfigure(errors="replace")  # not every encoding has ρ
    return made


def plain_table(*left: str, right: Sequence[str]) -> Table:
    """Columns of text, then columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for title in left:
        table.add_column(title, overflow="fold")
    for title in right:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields | {"versions": versions()}, indent=2))


def print_study(
    study: "gs.Study", report: Path | None, lists: Sequence[Sequence[int]] = (), *, as_json: bool
) -> None:
    study._check(lists)
    analysis, examples = study.analysis, [_example(study, given) for given in lists]
    if as_json:
        run = study if isinstance(study, gs.Run) else None
        fields = analysis.model_dump() | {
            "path": run and str(run.path),
            "report": report and str(report),
            "step": run and run.step,
            "settings": run and run.settings.model_dump(),
        }
        print_json(fields | ({"examples": examples} if examples else {}))
        return

    details: list[Any] = []
    if isinstance(analysis, gs.Analysis) and analysis.explained:
        details.append(_key_irreps(analysis))
    elif isinstance(analysis, gs.SortingAnalysis) and len(analysis.heads) > 1:
        details.append(_heads(analysis))
    for example in examples:
        details += [f"On {example['given']} it writes {example['written']}.", _gaze(example)]
    print_verdict(analysis, details, report)


def print_verdict(verdict: "Verdict", details: Sequence[Any], report: Path | None) -> None:
    out = console()
    out.print(verdict.headline, style="bold")
    for line in *verdict.findings, *(["", *details, ""] if details else []):
        out.print(line)
    for note in verdict.notes:
        out.print(f"Note: {note}", style="dim")
    for warning in verdict.warnings:
        out.print(f"Warning: {warning}", style="yellow")
    if report:
        out.print(f"Report: {report}", soft_wrap=True)


def _example(study: "gs.Study", given: Sequence[int]) -> dict[str, Any]:
    patterns = {
        f"{one.layer}.{one.head}": study.circuit.attention(given, layer=one.layer, head=one.head)
        for one in study.analysis.heads
    }
    return {
        "given": given,
        "written": study.circuit.sort(given),
        "tokens": next((pattern.index.tolist() for pattern in patterns.values()), []),
        "attention": {name: pattern.to_numpy().tolist() for name, pattern in patterns.items()},
    }


def _gaze(example: dict[str, Any]) -> Table:
    """Each head's three strongest keys at each step."""
    table = plain_table(
        "writes", *(f"head {name} attends to" for name in example["attention"]), right=[]
    )
    for step, value in enumerate(example["written"], -len(example["written"])):
        rows = (
            zip(one[step], example["tokens"], strict=True) for one in example["attention"].values()
        )
        cells = (", ".join(f"{key} ({x:.0%})" for x, key in sorted(row)[:-4:-1]) for row in rows)
        table.add_row(str(value), *cells)
    return table


def _heads(analysis: "gs.SortingAnalysis") -> Table:
    table = plain_table("head", right=["ordering score", "sorted if ablated", "if ideal"])
    for head in analysis.heads:
        shares = head.interventions.ablated, head.interventions.ideal_pattern
        cells = f"{head.ordering_score:.2f}", *(f"{share:.1%}" for share in shares)
        table.add_row(f"{head.layer}.{head.head}", *cells)
    return table


def _key_irreps(analysis: "gs.Analysis") -> Table:
    table = plain_table(
        "key irrep", right=["dim", "logit similarity", "W_a", "W_b", "W_U", "hidden ρ(ab)"]
    )
    for irrep in sorted(analysis.irreps, key=lambda irrep: -irrep.logit_similarity):
        if irrep.name in analysis.key_irreps:
            shares = irrep.fve.W_a, irrep.fve.W_b, irrep.fve.W_U, irrep.fve.hidden_ab
            similarity = f"{irrep.logit_similarity:.3f}"
            cells = ("-" if share is None else f"{share:.1%}" for share in shares)
            table.add_row(irrep.name, str(irrep.dim), similarity, *cells)
    return table
