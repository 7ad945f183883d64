"""Charts of what each layer holds, and of what ablating it does."""

from collections.abc import Iterator, Sequence

import pandas as pd

from grokscope.analyses.irreps.results.layers import Layer, Layers
from grokscope.figures.figure import Figure
from grokscope.figures.plot import Plot, Spec, category, inline, number
from grokscope.figures.style import BLUE, GREY, PALETTE, RED, SOFT

_ROW = 17  # pixels
_MOST_ROWS = 40
_PARTS = {"a": SOFT, "b": GREY, "the answer": PALETTE[0]}
_REMOVED = {"the used irreps": RED, "all other irreps": BLUE}


def layer_figures(found: Layers) -> Iterator[Figure]:
    shown = _on_the_answers_path(found)
    rows = [
        (layer.label, part, share)
        for layer in shown
        for part, share in zip(_PARTS, (layer.a, layer.b, layer.answer), strict=True)
    ]
    data = pd.DataFrame(rows, columns=["layer", "function of", "share"])
    yield Figure(
        "layer_shares",
        _by_layer(data, "Share of the variance", {"type": "bar"}, _PARTS),
        "The forward pass runs from top to bottom. Each bar shows how much of a layer is a "
        "function of a alone, of b alone, and of the answer. The rest depends on a and b together.",
    )
    scores = [
        (layer.label, removed, accuracy)
        for layer in shown
        for removed, accuracy in zip(
            _REMOVED, (layer.without_used, layer.without_others), strict=True
        )
        if accuracy is not None
    ]
    if scores:
        data = pd.DataFrame(scores, columns=["layer", "removed", "accuracy"])
        mark = {"type": "point", "filled": True, "size": 70, "opacity": 0.85}
        yield Figure(
            "layer_ablations",
            _by_layer(data, "Accuracy", mark, _REMOVED),
            "In one layer at a time, the part that is a function of the answer is removed for some "
            "irreps. The network's own forward pass does the rest.",
        )


def _on_the_answers_path(found: Layers) -> Sequence[Layer]:
    """Keep the position at which the answer is computed, and the layers around its appearance."""
    index = found.first_answer if found.answer_layer is None else found.answer_layer
    anchor = found.layers[-1 if index is None else index]
    last = next((layer.position for layer in reversed(found.layers) if layer.position), None)
    kept = [layer for layer in found.layers if layer.position in (anchor.position or last, None)]
    start = max(0, min(kept.index(anchor) - _MOST_ROWS // 2, len(kept) - _MOST_ROWS))
    return kept[start : start + _MOST_ROWS]


def _by_layer(data: pd.DataFrame, title: str, mark: Spec, colours: dict[str, str]) -> Plot:
    layer, kind, value = data.columns
    order = list(dict.fromkeys(data[layer]))
    palette = {"domain": list(colours), "range": list(colours.values())}
    encoding = {
        "y": category(layer, sort=order, axis={"title": None, "labelLimit": 260, "grid": True}),
        "x": number(value, title, scale={"domain": [0, 1]}, axis={"format": "%", "tickCount": 5}),
        "color": category(kind, kind.capitalize(), scale=palette, legend={"orient": "top"}),
        "tooltip": [category(layer), category(kind), number(value, format=".3~f")],
    }
    spec = {
        "data": inline(data),
        "mark": mark,
        "encoding": encoding,
        "description": f"{title}, for each layer of the network.",
        "width": 520,
        "height": _ROW * len(order) + 70,
    }
    return Plot(spec, data, zoom=())
