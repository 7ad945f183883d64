"""The learned algorithm as a program: try each finder, and keep the best that passes the checks."""

import pkgutil
from typing import Any

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.behaviour.confidence import UNDECIDED, is_decisive
from grokscope.analyses.programs import wording
from grokscope.analyses.programs.checks import check
from grokscope.analyses.programs.finder import Finder, Found
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.result import CheckedProgram, Checks, ProgramFields
from grokscope.analyses.programs.source import constants_listing, glossary, listing, python_source
from grokscope.analyses.subject import SequenceSubject, Subject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import SOLVED

FINDERS = (
    "tables.finder:find",
    "bits.finder:find",
    "machines.finder:find",
    "transformers.finder:find",
)
"""Each is `module:function` within this package. The quick and particular ones come first."""


class Programs(Analyser):
    title, fields = "The program", ProgramFields
    columns = SweepColumns({"program_agreement": Column("Program agrees", ".1%")})

    def measure(self, subject: Subject, known: Known) -> Measured:
        if isinstance(subject, SequenceSubject) and not is_decisive(subject):
            return _none(UNDECIDED)
        passed: list[tuple[Found, Checks]] = []
        reason = "no method of ours reads this kind of network"
        for name in FINDERS:
            finder: Finder = pkgutil.resolve_name(f"{__package__}.{name}")
            found = finder(subject, known)
            checks = check(found, subject) if isinstance(found, Found) else found
            if isinstance(found, Found) and isinstance(checks, Checks):
                passed.append((found, checks))
                if checks.is_confirmed and checks.agreement >= SOLVED:
                    break
            elif isinstance(checks, str):
                advice = found.advice if isinstance(found, Found) else ""
                reason = f"{checks}; {advice}" if advice else checks
        if not passed:
            return _none(reason)
        best, checks = max(passed, key=lambda one: (one[1].is_confirmed, one[1].agreement))
        fields = {"program": checked_program(best, checks, subject)}
        return Measured(fields, shows_mechanism=best.shows_mechanism and checks.is_confirmed)

    def claims(self, result: ProgramFields, subject: Any, curves: Curves | None) -> Claims:
        if not (program := result.program):
            return Claims(notes=[result.no_program] if result.no_program else [])
        findings = [program.form.summary, wording.agreement(program), wording.interchange(program)]
        tables = [one.name for one in program.form.constants if not one.is_understood]
        unknown = (
            f"These tables of the program are fitted, and not understood: {', '.join(tables)}."
        )
        return Claims(
            findings,
            how=wording.method(program, program.form.summary),
            listing=program.listing,
            sure=wording.evidence(program),
            unknown=[unknown] * bool(tables),
        )

    def section(
        self, result: ProgramFields, subject: Subject, curves: Curves | None, examples: Any
    ) -> Section:
        from grokscope.analyses.programs.pages.panel import panel  # which loads Altair

        if not (program := result.program):
            return Section({})
        values = {
            "panel": panel(program.form, subject),
            "constants": constants_listing(program.form),
            "glossary": glossary(program.form),
            "method": wording.method(program, program.form.summary),
            "agreement": wording.agreement(program),
        }
        return Section({}, (f"{__package__}.pages", "program.html"), values)

    def sweep_row(self, result: ProgramFields, curves: Curves) -> SweepRow:
        return SweepRow({"program_agreement": result.program.agreement if result.program else None})


def checked_program(found: Found, checks: Checks, subject: Subject) -> CheckedProgram:
    form, evidence = found.program, [wording.evidence(checks)]
    return CheckedProgram(
        **dict(checks),
        source=python_source(form, Labels.of(subject), evidence),
        listing=listing(form),
        lines=len(form.constants) + len(form.steps),
        numbers=form.numbers,
        form=form,
    )


def _none(reason: str) -> Measured:
    return Measured({"no_program": f"No program was found, because {reason}."})
