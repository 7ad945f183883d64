"""A sorter's report: its figures, each with a sentence on how to read it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from grokscope.analyses.base import Curves, Section
from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.pages.example import example, head_name
from grokscope.analyses.sorting.result import Sharing, SortingAnalysis, SortingHead
from grokscope.analyses.sorting.verdict import is_ordering, scope
from grokscope.analyses.subject import SequenceSubject
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.figures.plot import Plot, category, inline, number
from grokscope.figures.style import BLUE, GREY, PALETTE, RED, SOFT, Styles, styles
from grokscope.results import LEARNED

_DRAWN = 2  # heads whose weights and patterns are drawn, the highest ordering score first
_WORKED = 12  # random lists in the worked example
_LABELLED = 24  # positions, up to which a pattern's axes name every token


def section(
    analysis: SortingAnalysis,
    circuit: SortingCircuit,
    curves: Curves | None,
    examples: Sequence[Sequence[int]],
    circuit_of: Callable[[SequenceSubject], SortingCircuit],
) -> Section:
    ranked = sorted(analysis.heads, key=lambda head: (not is_ordering(head), -head.ordering_score))
    best, looks = ranked[0] if ranked else None, _styles(analysis)
    failures = [one.given for one in analysis.failures[-1:]]
    shown = [*examples, *circuit.examples(2), *failures]
    has_weights = analysis.forward_pass != "different"
    sections = {
        "training": [*_training(curves, analysis)] if curves else [],
        "patterns": [f for head in ranked[:_DRAWN] for f in _patterns(circuit, head, shown)],
        "attention": [*_attention(ranked[: len(PALETTE)], looks)] if ranked else [],
        "sharing": [*_sharing(analysis.sharing, looks)] if analysis.sharing else [],
        "ablation": [_ablation(best)] if best and analysis.outcome in LEARNED else [],
        "weights": [*_weights(circuit, ranked[:_DRAWN])] if has_weights else [],
        "table": [*_table(circuit, analysis)],
    }
    failures += [one.given for one in analysis.certificate.counterexamples[:1]]
    lists = [*examples, *circuit.examples(_WORKED), *failures]
    is_split = analysis.sharing is not None and analysis.sharing.kind == "split"
    values = {
        "label": circuit.labels,
        "head_name": head_name,
        "best": best,
        "scope": scope(analysis),
        "sorts": analysis.outcome in LEARNED,
        "is_needed": best is not None and is_ordering(best),
        "is_ordering": analysis.outcome in LEARNED and best and (is_ordering(best) or is_split),
        "copied": best and _count_copied(circuit, best, analysis.values),
        "example": example(analysis, circuit, ranked[: len(PALETTE)], lists),
    }

    def frames(subject: SequenceSubject) -> Iterator[Figure]:
        earlier = circuit_of(subject)
        for head in ranked[:1]:
            yield from _patterns(earlier, head, shown[:1])
            yield from islice(_weights(earlier, [head]), 2 * has_weights)

    return Section(
        sections,
        (__package__, "sorting.html"),
        values,
        "Sorting",
        goal="to sort",
        frames=lambda subject: [*frames(subject)],
    )


def _count_copied(circuit: SortingCircuit, head: SortingHead, values: int) -> int:
    """Count the rows of a head's OV map that peak on the diagonal."""
    ov = circuit.ov(layer=head.layer, head=head.head).to_numpy()[:values, :values]
    return int((ov.argmax(1) == np.arange(values)).sum())


def _ablation(head: SortingHead) -> Figure:
    tried = head.interventions
    bars = {
        "The model as trained": (tried.intact, SOFT),
        "Looking only at the right value": (tried.ideal_pattern, BLUE),
        "Looking everywhere alike": (tried.uniform_pattern, GREY),
        "Its output replaced by its mean": (tried.ablated, RED),
    }
    caption = f"{head_name(head).capitalize()} is edited, and the model is not trained again."
    return Figure("ablation", charts.share_bars(bars, "Lists sorted"), caption)


def _sharing(sharing: Sharing, looks: Styles) -> Iterator[Figure]:
    heads = {f"head 0.{one.head}": one for one in sharing.heads}
    ablated = {name: dict(enumerate(one.ablated)) for name, one in heads.items()}
    yield Figure(
        "accuracy_without_head",
        _profile(ablated, "Value to write", looks, ("accuracy", "Accuracy without the head", "%")),
        "A dip marks the values that need that head.",
    )
    copying = {name: dict(enumerate(one.copying)) for name, one in heads.items()}
    yield Figure(
        "copying_by_value",
        _profile(copying, "Value to write", looks, ("copying", "Added to the right logit", "~g")),
        "What each head adds to the right value's logit by attending to it.",
    )


def _styles(analysis: SortingAnalysis) -> Styles:
    return styles(map(head_name, analysis.heads))


def _training(curves: Curves, analysis: SortingAnalysis) -> Iterator[Figure]:
    unit = "next values that are right" if analysis.zero_layer else "lists that are sorted"
    caption = f"The share of {unit}, during training. A step is one update of the weights."
    yield Figure("accuracy", charts.accuracies(curves.history), caption)
    yield Figure(
        "loss", charts.losses(curves.history), "The loss on the sorted part. Lower is better."
    )
    if analysis.heads:
        scores = curves.head_history
        names = "head " + scores["layer"].astype(str) + "." + scores["head"].astype(str)
        data = scores[["step"]].assign(series=names, value=scores["ordering_score"])
        y = charts.value_axis("Ordering score", domain=(0, 1))
        yield Figure(
            "ordering_score",
            charts.lines(data, y, _styles(analysis)),
            f"A line that rises from chance, {analysis.heads[0].chance:.2f}, is an ordering head "
            "forming.",
        )


def _patterns(
    circuit: SortingCircuit, head: SortingHead, lists: list[Sequence[int]]
) -> Iterator[Figure]:
    for index, given in enumerate(lists, 1):
        pattern = circuit.attention(given, layer=head.layer, head=head.head)
        written = circuit.sort(given)
        verdict = "which it sorts" if written == sorted(given) else "which it gets wrong"
        chart = _tokens(pattern.iloc[-len(given) :], "Query", "Key", limit=1, each=True)
        caption = (
            f"{head_name(head).capitalize()} on {_short(given)}, {verdict}. Red is attended to."
        )
        yield Figure(f"pattern-{head.layer}.{head.head}-{index}", chart, caption)


def _short(values: Sequence[int]) -> str:
    return " ".join(map(str, values[:10])) + " …" * (len(values) > 10)


def _attention(heads: list[SortingHead], styles: Styles) -> Iterator[Figure]:
    yield Figure(
        "attention_by_rank",
        _profile({head_name(h): h.by_rank for h in heads}, "Places after the next value", styles),
        "An ordering head peaks at 0, the value that comes next. −1 is the value just written.",
    )
    yield Figure(
        "attention_by_distance",
        _profile(
            {head_name(h): h.by_distance for h in heads}, "Value less the last written", styles
        ),
        "Attention that falls with the distance is what singles out the nearest larger value.",
    )
    steps = {head_name(h): dict(enumerate(h.by_step, 1)) for h in heads}
    yield Figure(
        "attention_by_step",
        _profile(steps, "Place in the answer", styles),
        "Attention to the next value. The first point is MID's attention to the minimum.",
    )
    equal = {
        head_name(h): dict(enumerate(e.by_position, 1)) for h in heads if (e := h.equal_values)
    }
    if equal:
        yield Figure(
            "attention_to_repeats",
            _profile(equal, "Place in the list", styles),
            "Attention to a copy of the value just written, in lists that repeat it. A slope means "
            "that position tells the copies apart.",
        )


def _profile(
    series: Mapping[str, Mapping[int, float | None]],
    x: str,
    styles: Styles,
    y: tuple[str, str, str] = ("attention", "Mean attention", "%"),
) -> Plot:
    """Draw a line for each head. `y` is the values' column, title and format."""
    column, title, format = y
    rows = [(name, *point) for name, points in series.items() for point in points.items()]
    data = pd.DataFrame(rows, columns=["head", x, column]).dropna()
    spec = {
        "description": f"Line chart of {title} against {x}, for each head.",
        "data": inline(data),
        "width": 400,
        "height": 200,
        "mark": {"type": "line", "point": True},
        "encoding": {
            "x": number(
                x, scale={"nice": False, "padding": 8}, axis={"tickMinStep": 1, "format": "d"}
            ),
            "y": number(column, title, axis={"format": format, "tickCount": 5}),
            "tooltip": [category("head"), number(x), number(column, format=format)],
            **charts.styled(data, "head", styles),
        },
    }
    return Plot(spec, data)


def _weights(circuit: SortingCircuit, heads: list[SortingHead]) -> Iterator[Figure]:
    for raw, how in (False, "with LayerNorm and positions"), (True, "raw, as in the paper"):
        suffix = "-raw" * raw
        for head in heads:
            place = f"{head.layer}.{head.head}"
            yield Figure(
                f"qk-{place}{suffix}",
                _tokens(circuit.qk(layer=head.layer, head=head.head, raw=raw), "Query", "Key"),
                f"Where head {place} looks (its QK circuit, {how}). Red draws attention.",
            )
            yield Figure(
                f"ov-{place}{suffix}",
                _tokens(circuit.ov(layer=head.layer, head=head.head, raw=raw), "Attended", "Logit"),
                f"What head {place} writes (its OV circuit, {how}). Red raises a logit.",
            )
        direct = _tokens(circuit.direct(raw=raw), "Last token", "Logit")
        yield Figure(f"direct{suffix}", direct, f"Direct path, {how}. Red raises a logit.")


def _table(circuit: SortingCircuit, analysis: SortingAnalysis) -> Iterator[Figure]:
    if not analysis.zero_layer:
        return
    table = circuit.lookup()
    yield Figure(
        "lookup",
        _tokens(table, "Last token", "Next token", limit=float(table.to_numpy()[:-1].max())),
        "The model's probabilities. The best guess is the next larger value, or with many repeats "
        "the same one.",
    )
    chosen = np.eye(table.shape[1])[analysis.zero_layer.successors]
    yield Figure(
        "successors",
        _tokens(pd.DataFrame(chosen, table.index, table.columns), "Last token", "Next token"),
        "Red marks what it most often writes after each token.",
    )


def _tokens(
    table: pd.DataFrame, y: str, x: str, *, limit: float | None = None, each: bool = False
) -> Plot:
    """Draw a matrix over tokens. `each` names them all if there is room, not only round values."""

    def ticks(labels: "pd.Index[str]") -> dict[int, str]:
        if each and len(labels) <= _LABELLED:
            return dict(enumerate(labels))
        gap, mid = max(1, len(labels) // 40 * 10 or len(labels) // 4), len(labels)
        mid = labels.tolist().index("MID") if "MID" in labels else mid + gap
        places = [i for i in range(0, len(labels), gap) if abs(i - mid) > 0.7 * gap] + [mid]
        return {i: labels[i] for i in places if i < len(labels)}

    return heatmap(table, y, x, limit=limit, ticks=(ticks(table.index), ticks(table.columns)))
