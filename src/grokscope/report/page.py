"""`report.html`: one file, with its scripts and data inside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import jinja2
import vl_convert

from grokscope.report.figure import Figure, Figures, Plot
from grokscope.report.style import THEME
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
            charts=[_specification(one._plot) for one in self.figures.values()],
            theme=THEME,
            mark=REPORT_MARK,
            versions=versions(),
            vega=vl_convert.javascript_bundle(),  # type: ignore[call-arg]  # its stub lacks the default
            **self.values,
        )


def _specification(plot: Plot) -> dict[str, Any]:
    specification = plot.chart.to_dict(validate=False)  # validation is slow, and the tests do it
    specification["autosize"] = {"type": "fit-x", "contains": "padding"}
    if plot.zoom:  # with Ctrl or a pinch, so that the wheel alone still scrolls the page
        select = {"type": "interval", "encodings": plot.zoom, "zoom": "wheel![event.ctrlKey]"}
        view = specification.get("layer", [specification])[0]
        view.setdefault("params", []).append({"name": "zoom", "select": select, "bind": "scales"})
    return specification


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
