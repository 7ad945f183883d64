"""How the inputs reach the position at which a transformer multiplies them, and where it does."""

from collections.abc import Iterator
from typing import Any

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.causal.sites import Site
from grokscope.analyses.irreps.variables.mechanism import Mechanism, mechanism_of
from grokscope.analyses.irreps.variables.places import read
from grokscope.analyses.irreps.variables.product import product_of
from grokscope.analyses.irreps.variables.search import Search
from grokscope.analyses.irreps.variables.wording import site_name
from grokscope.analyses.irreps.wording import listing
from grokscope.analyses.programs.result import CheckedStep
from grokscope.analyses.subject import TableSubject
from grokscope.models.folded import INPUT_NAMES
from grokscope.results import Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.tables.task import FixedTask

_CARRIES = 0.2  # of a head's variance


class Arrival(Result):
    """The first place at the product's position that holds one input's irreps."""

    input: str
    place: str
    share: float
    """Theirs, of its variance."""
    heads: list[int]
    """Those in which they have a fifth of the variance or more, if its heads are known."""


class Route(Result):
    arrivals: list[Arrival]
    """Empty if the network has no positions."""
    begins: str | None
    """The first place at which the product has a tenth of its effect on the logits."""
    product: CheckedStep | None
    """The first at which swapping it works, or else the best. None if only the logits show it."""


class RouteFields(Result):
    route: Route | None = None
    """For a network that multiplies in a group."""


class Routes(Analyser):
    title, fields = "Where it multiplies", RouteFields

    def needs(self, task: Task) -> bool:
        return isinstance(task, FixedTask) and product_of(task) is not None

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        mechanism = mechanism_of(subject)
        if not mechanism or mechanism.obstacle:
            return Measured({})
        return Measured({"route": _route(mechanism, known.fields.get("program"))})

    def claims(self, result: RouteFields, subject: Any, curves: Curves | None) -> Claims:
        if not (route := result.route):
            return Claims()
        if not (product := route.product):
            unknown = "Where it multiplies is not known: no layer was seen to hold the product."
            return Claims([unknown], unknown=[unknown])
        control = "it fills too much of that place for a control"
        if product.control is not None:
            control = f"with a random subspace of the same size: {percent(product.control)}"
        if not product.is_confirmed:
            where = f"No one place holds the whole product. The best is {product.place}."
        elif route.begins == product.place:
            where = f"The product is computed in {product.place}."
        else:
            where = (
                f"The product is computed from {route.begins} on, and is whole in {product.place}."
            )
        swap = (
            f" Given another input's product there, the network gives that input's answer in "
            f"{percent(product.interchange or 0)} of {product.swaps:,} cases ({control})."
        )
        findings = [*map(_arrival_sentence, route.arrivals), where + swap]
        return Claims(findings, unknown=[] if product.is_confirmed else findings[-1:])

    def section(
        self, result: RouteFields, subject: Any, curves: Curves | None, examples: Any
    ) -> Section:
        findings = self.claims(result, subject, curves).findings
        return Section({}, sentences={"evidence": [" ".join(findings)]} if findings else {})


def _route(mechanism: Mechanism, program: Any) -> Route:
    search, found = mechanism.search, mechanism.variables[-1]
    if not (search and found):
        return Route(arrivals=[], begins=None, product=None)
    own = CheckedStep(
        name="product",
        place=site_name(found.site, mechanism.positions),
        interchange=found.interchange,
        control=found.control,
        swaps=found.swaps,
    )
    # The program's check has the same measure on fresh examples, and one figure is enough.
    checked = [
        one for one in (program.steps if program else ()) if one.name in ("total", "product")
    ]
    return Route(
        arrivals=[*_arrivals(search, found.site)],
        begins=site_name(found.begins, mechanism.positions),
        product=next((one for one in checked if one.interchange is not None), own),
    )


def _arrivals(search: Search, product: Site) -> Iterator[Arrival]:
    if product.position is None:
        return
    positions, order = search.inside.positions, search.inside.places
    places = [x for x in order[: order.index(product.place) + 1] if "position" in x.axes]
    sites = [Site(place, product.position) for place in places if "key" not in place.axes]
    waiting = [axis for axis in range(search.last) if not _starts_at(search, axis, product)]
    for site, rows in zip(sites, read(search.inside, search.cells, sites), strict=True):
        for axis in [*waiting]:
            if share := search.fit(axis, site, rows).share:
                heads = enumerate(rows.chunk(site.place.heads, 1) if site.place.heads > 1 else ())
                carrying = [i for i, one in heads if search.fit(axis, site, one).share >= _CARRIES]
                name = site_name(site, positions)
                yield Arrival(input=INPUT_NAMES[axis], place=name, share=share, heads=carrying)
                waiting.remove(axis)
        if not waiting:
            return


def _starts_at(search: Search, axis: int, site: Site) -> bool:
    return any(one.position == site.position for one in search.sites[axis][:1])


def _arrival_sentence(one: Arrival) -> str:
    heads = (
        f", by way of head{'s' * (len(one.heads) > 1)} {listing([*map(str, one.heads)])}"
        if one.heads
        else ""
    )
    share = f"{percent(one.share)} of its variance"
    return f"The input {one.input} arrives in {one.place}, as {share}{heads}."
