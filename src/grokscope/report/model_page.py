"""A model's page, assembled from the sections of its analyses."""

from collections.abc import Sequence
from typing import Any

from grokscope.analyses.assembler import Assembler
from grokscope.analyses.base import Curves
from grokscope.analyses.subject import Subject
from grokscope.report.page import Page
from grokscope.results import ModelVerdict
from grokscope.runs.records import Origin


def model_page(
    assembler: Assembler,
    result: ModelVerdict,
    subject: Subject,
    curves: Curves | None,
    origin: Origin,
    examples: Sequence[Any],
) -> Page:
    """The last analysis with a template tells the story. The others follow, under their titles."""
    analysers = assembler.that_ran(result)
    sections = [one.section(result, subject, curves, examples) for one in analysers]
    story = next((one for one in reversed(sections) if one.template), None)
    groups = dict(story.figures) if story else {}
    drawn, others = {figure.name for group in groups.values() for figure in group}, []
    for analyser, section in zip(analysers, sections, strict=True):
        figures = [x for group in section.figures.values() for x in group if x.name not in drawn]
        if figures:
            groups[analyser.title] = figures
            # Without a story, the page begins with all of the findings.
            findings = analyser.claims(result, subject, curves).findings if story else ()
            others.append((analyser.title, findings))
    package, template = story.template if story and story.template else (__package__, "page.html")
    origin = origin.with_heading((story and story.heading) or subject.task.name)
    return Page(package, template, result, origin, groups, story.values if story else {}, others)
