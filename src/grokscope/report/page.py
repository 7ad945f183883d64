"""`report.html`: one file, with its scripts and data inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import resources
from typing import Any, get_args

import jinja2

from grokscope.figures.figure import Figure, Figures
from grokscope.figures.plot import (
    LINEAR_STEPS,
    Plot,
    Width,
    has_steps,
    pack,
    paper_size,
    paper_width,
)
from grokscope.figures.style import PAPER_THEME, THEME
from grokscope.results import Verdict, at_least, percent
from grokscope.runs.folder import REPORT_MARK
from grokscope.runs.records import Origin
from grokscope.versions import versions


@dataclass(frozen=True)
class Page:
    package: str | tuple[str, ...]
    """The package whose `templates/` folder holds the template, then any that it draws on."""
    template: str
    analysis: Verdict
    origin: Origin
    sections: Mapping[str, Sequence[Figure]]
    values: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the template uses."""
    others: Sequence[tuple[str, Sequence[str]]] = ()
    """The sections that the template does not place, each with its sentences."""
    back: str | None = None
    """The relative address of the page of the sweep that this run belongs to."""

    @cached_property
    def figures(self) -> Figures:
        source, settings, _ = self.origin
        record = {"source": ", ".join(source), "settings": dict(settings), "versions": versions()}
        return Figures((one for section in self.sections.values() for one in section), record)

    def html(self) -> str:
        placed = {
            name: _Placed(name, one.caption, i)
            for i, (name, one) in enumerate(self.figures.items())
        }
        packages = (self.package,) if isinstance(self.package, str) else self.package
        template = _environment(packages).get_template(self.template)
        return template.render(
            analysis=self.analysis,
            origin=self.origin,
            back=self.back,
            others=self.others,
            sections={
                name: [placed[one.name] for one in section]
                for name, section in self.sections.items()
            },
            named=lambda *names: [placed[name] for name in names if name in placed],
            charts=[_chart(one.plot) for one in self.figures.values()],
            looks={"screen": THEME, "paper": PAPER_THEME, "linearSteps": LINEAR_STEPS},
            mark=REPORT_MARK,
            versions=versions(),
            vega=_vega(),
            **self.values,
        )


@dataclass
class _Placed:
    """A figure as a template sees it. The filter `not_shown` leaves out those already placed."""

    name: str
    caption: str
    index: int
    is_shown: bool = False

    def show(self) -> int:
        """Note that the figure has its place, and return the number of its chart."""
        self.is_shown = True
        return self.index


def _chart(plot: Plot) -> dict[str, Any]:
    """Return what the page's script needs to draw a chart and to save it."""
    chart = {
        "spec": plot.spec,
        "zoom": plot.zoom,
        "hasSteps": has_steps(plot.spec),
        "paperWidth": paper_width(plot.spec),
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
def _environment(packages: tuple[str, ...]) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (*packages, __package__))]),
        autoescape=True,
        optimized=False,  # a template is rendered once, so compiling it takes most of the time
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "at_least": at_least,
        "number": _number,
        "not_shown": lambda figures: [one for one in figures if not one.is_shown],
    }
    return environment


def _number(value: float | None, style: str, unknown: str = "\N{EN DASH}") -> str:
    if value is None:
        return unknown
    text = format(value, style)
    is_rounded_to_an_end = text.endswith("%") and float(text[:-1]) in (0, 100) and 0 < value < 1
    return percent(value) if is_rounded_to_an_end else text
