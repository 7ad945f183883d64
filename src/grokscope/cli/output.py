"""What the commands print."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

import grokscope as gs
from grokscope.versions import versions

if TYPE_CHECKING:
    from grokscope.results import Verdict

_WIDTH = 100


def console(*, stderr: bool = False) -> Console:
    """Return a console that does not read markup or emoji codes in what it prints."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=stderr)
    if hasattr(made.file, "reconfigure"):
        made.file.reconfigure(errors="replace")  # not every encoding has ρ
    return made


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields | {"versions": versions()}, indent=2))


def print_study(
    study: "gs.Study",
    report: Path | None,
    lists: Sequence[Sequence[int]] = (),
    *,
    as_json: bool,
    details: bool,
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

    tables = study.analysed.assembler.details(analysis, examples)
    if details:
        listing = analysis.summary and analysis.summary.listing
        print_verdict(analysis, [*[listing] * bool(listing), *tables], report)
        return
    out = console()
    for place, paragraph in enumerate(analysis.paragraphs()):
        is_warning = paragraph.startswith("Warning: ")
        _say(out, paragraph, "yellow" if is_warning else None if place else "bold")
    for table in tables if examples else ():
        out.print(table)
    page = "" if report else ", and --out FOLDER writes the page"
    _say(out, f"More: --details prints every finding{page}.", "dim")
    if report:
        out.print(f"Report: {report}", soft_wrap=True)


def print_verdict(verdict: "Verdict", details: Sequence[Any], report: Path | None) -> None:
    out = console()
    _say(out, verdict.headline, "bold")
    for finding in verdict.findings:
        _say(out, finding)
    for line in ["", *details, ""] if details else []:
        out.print(line)
    for note in verdict.notes:
        _say(out, f"Note: {note}", "dim")
    for warning in verdict.warnings:
        _say(out, f"Warning: {warning}", "yellow")
    if report:
        out.print(f"Report: {report}", soft_wrap=True)


def _say(out: Console, text: str, style: str | None = None) -> None:
    """Print a paragraph. Prose is wrapped for a terminal, and stays one line in a pipe."""
    if out.is_terminal and not text.startswith(" "):
        width = min(out.width, _WIDTH)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    out.print(text, style=style, soft_wrap=True)
