"""`report.html`: one file, with its scripts and data inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from grokscope.figures.figure import Figure, Figures
from grokscope.figures.labels import in_words
from grokscope.figures.plot import LINEAR_STEPS
from grokscope.figures.style import PAPER_THEME, THEME
from grokscope.report.chart_data import chart_data
from grokscope.results import Verdict, at_least, percent
from grokscope.runs.folder import REPORT_MARK
from grokscope.runs.records import Origin
from grokscope.versions import versions


class Insert(NamedTuple):
    """What one analysis adds to a model's page. `Section` describes the fields."""

    title: str
    figures: Mapping[str, Sequence[Figure]]
    sentences: Mapping[str, Sequence[str]]
    template: tuple[str, str] | None
    values: Mapping[str, Any]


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
    inserts: Sequence[Insert] = ()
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

        def context(groups: Mapping[str, Sequence[Figure]]) -> dict[str, Any]:
            return {
                "analysis": self.analysis,
                "origin": self.origin,
                "sections": {k: [placed[one.name] for one in xs] for k, xs in groups.items()},
                "named": lambda *names: [placed[name] for name in names if name in placed],
            }

        def as_inserted(one: Insert) -> dict[str, Any]:
            values = context(one.figures) | dict(one.values)
            macros = one.template and _template(*one.template).make_module(values)
            return one._asdict() | {"figures": values["sections"], "macros": macros}

        return _template(self.package, self.template).render(
            context(self.sections),
            back=self.back,
            inserts=[*map(as_inserted, self.inserts)],
            charts=[*map(chart_data, self.figures.values())],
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


@cache
def _vega() -> str:
    """Return the scripts that draw the charts, with their licences."""
    folder = resources.files(__package__) / "vendor"
    licences, *scripts = (
        (folder / name).read_text("utf-8")
        for name in ("LICENSES.txt", "vega.min.js", "vega-lite.min.js")
    )
    return "\n".join([f"/*\n{licences}*/", *scripts])


def _template(package: str, name: str) -> jinja2.Template:
    return _environment(package).get_template(name)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (package, __package__))]),
        autoescape=True,
        optimized=False,  # a template is rendered once, so compiling it takes most of the time
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "in_words": in_words,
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
