"""What the commands print."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

import grokscope as gs
from grokscope.versions import versions

if TYPE_CHECKING:
    from grokscope.results import Verdict


def console(*, stderr: bool = False) -> Console:
    """Return a console that does not read markup or emoji codes in what it prints."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=stderr)
    if hasattr(made.file, "reconfigure"):
        made.file.reconfigure(errors="replace")  # not every encoding has ρ
    return made


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields | {"versions": versions()}, indent=2))


def print_study(
    study: "gs.Study", report: Path | None, lists: Sequence[Sequence[int]] = (), *, as_json: bool
) -> None:
    analysis, examples = study.analysis, study.run_on(lists)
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

    print_verdict(analysis, study.analysed.assembler.details(analysis, examples), report)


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
