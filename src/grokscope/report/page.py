"""`report.html`: one file, with its scripts and data inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import resources
from typing import Any, get_args

import jinja2

from grokscope.report.figure import Figure, Figures
from grokscope.report.plot import LINEAR_STEPS, Plot, Width, has_steps, pack, paper_size
from grokscope.report.style import PAPER_THEME, THEME
from grokscope.results import Verdict, at_least, percent
from grokscope.runs.folder import REPORT_MARK
from grokscope.runs.records import Origin
from grokscope.versions import versions


@dataclass(frozen=True)
class Page:
    package: str
    """The package whose `templates/` folder holds the template."""
    template: str
    analysis: Verdict
    origin: Origin
    sections: Mapping[str, Sequence[Figure]]
    values: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the template uses."""

    @cached_property
    def figures(self) -> Figures:
        source, settings, _ = self.origin
        record = {"source": ", ".join(source), "settings": dict(settings), "versions": versions()}
        return Figures((one for section in self.sections.values() for one in section), record)

    def html(self) -> str:
        places = {name: index for index, name in enumerate(self.figures)}
        template = _environment(self.package).get_template(self.template)
        return template.render(
            analysis=self.analysis,
            origin=self.origin,
            sections={
                name: [{"index": places[one.name], **vars(one)} for one in section]
                for name, section in self.sections.items()
            },
            charts=[_chart(one._plot) for one in self.figures.values()],
            looks={"screen": THEME, "paper": PAPER_THEME, "linearSteps": LINEAR_STEPS},
            mark=REPORT_MARK,
            versions=versions(),
            vega=_vega(),
            **self.values,
        )


def _chart(plot: Plot) -> dict[str, Any]:
    """Return what the page's script needs to draw a chart and to save it."""
    chart = {
        "spec": plot.spec,
        "zoom": plot.zoom,
        "hasSteps": has_steps(plot.spec),
        "sizes": {width: paper_size(plot.spec, width) for width in get_args(Width)},
    }
    if plot.is_matrix:
        chart["matrix"] = {
            "corner": plot.data.index.name,
            "rows": [str(label) for label in plot.data.index],
            "columns": [str(label) for label in plot.data.columns],
            "cells": pack(plot.data.to_numpy(float)),
        }
    return chart


@cache
def _vega() -> str:
    """Return the scripts that draw the charts, with their licences."""
    folder = resources.files(__package__) / "vendor"
    licences, *scripts = (
        (folder / name).read_text("utf-8")
        for name in ("LICENSES.txt", "vega.min.js", "vega-lite.min.js")
    )
    return "\n".join([f"/*\n{licences}*/", *scripts])


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (package, __package__))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "at_least": at_least, "number": _number}
    return environment


def _number(value: float | None, style: str, unknown: str = "\N{EN DASH}") -> str:
    return unknown if value is None else format(value, style)
