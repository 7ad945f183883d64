"""What the commands print."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

import grokscope as gs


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
    print(json.dumps(fields, indent=2))


def print_study(study: "gs.Study", report: Path | None, *, as_json: bool) -> None:
    analysis = study.analysis
    if as_json:
        run = study if isinstance(study, gs.Run) else None
        fields = analysis.model_dump() | {
            "path": run and str(run.path),
            "report": report and str(report),
            "step": run and run.step,
            "settings": run and run.settings.model_dump(),
        }
        print_json(fields)
        return

    out = console()
    out.print(analysis.headline, style="bold")
    for finding in analysis.findings:
        out.print(finding)
    if analysis.explained:
        out.print("", _key_irreps(analysis), "")
    for note in analysis.notes:
        out.print(f"Note: {note}", style="dim")
    for warning in analysis.warnings:
        out.print(f"Warning: {warning}", style="yellow")
    if report:
        out.print(f"Report: {report}", soft_wrap=True)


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
