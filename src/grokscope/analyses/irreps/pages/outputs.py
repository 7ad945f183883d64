"""The last two pictures of a group network's story: the sum of its irreps, and their removal."""

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages import irreps
from grokscope.analyses.irreps.pages.notation import positions
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.plot import WIDE, Plot, Spec, category, inline, number
from grokscope.figures.style import BLACK, BLUE, GREY, RED, SOFT, Style

OTHER_USED = "weaker ones"
_SINGLED_OUT = 6  # used irreps that get a colour of their own in a sum
_NEAR = 12  # answers on each side of the right one, in a cyclic group's scores


def summands(analysis: Analysis) -> list[tuple[str, list[str], str]]:
    """Return the terms of the logits: for each, its name, its irreps and its colour."""
    used = irreps.used_styles(analysis)
    terms = [(name, [name], style.colour) for name, style in used.items()]
    if len(terms) <= _SINGLED_OUT:
        return terms
    return [*terms[:_SINGLED_OUT], (OTHER_USED, list(used)[_SINGLED_OUT:], SOFT)]


def scores(circuit: Circuit, analysis: Analysis) -> Figure:
    """Draw the mean logit by how far an answer is from the right one, as a sum over the irreps."""
    group, means, numbers = circuit.group, circuit.means, positions(circuit.group)
    n, spectrum = group.order, means.spectrum
    errors = group.table[:, group.inverses]  # by ab and c
    mean = np.bincount(errors.ravel(), means.logit_means.numpy().ravel()) / n
    if numbers is None:
        members = [list(one) for one in group.conjugacy_classes]  # the identity's comes first
        places = np.array(["right answer", *(group.labels[one[0]] for one in members[1:])])
        axis: Spec = {"labelAngle": -45, "labelOverlap": len(members) > 12}
        x = category("error", "Conjugacy class of the error abc⁻¹", sort=None, axis=axis)
    else:
        offsets = (n // 2 - numbers) % n - n // 2
        members = [[g] for g in np.argsort(offsets) if abs(offsets[g]) <= _NEAR]
        places = offsets[np.ravel(members)]
        axis = {"labelAngle": 0, "labelOverlap": "parity"}
        x = category("error", "An answer c less the right answer", sort=None, axis=axis)
    terms = (spectrum.character_weights(means.logit_means)[:, None] * spectrum.characters).numpy()
    series = {name: spectrum.mask(names).numpy() @ terms for name, names, _ in summands(analysis)}
    rows = [
        (place, name, values[one].mean())
        for name, values in (series | {"network": mean}).items()
        for place, one in zip(places.tolist(), members, strict=True)
    ]
    data = pd.DataFrame(rows, columns=["error", "series", "value"])
    looks = {name: Style(colour) for name, _, colour in summands(analysis)}
    colours = charts.styled(data, "series", looks)
    bar = {"type": "bar", "width": {"band": 0.7}}
    dot = {"type": "point", "filled": True, "opacity": 1, "color": BLACK, "stroke": "#ffffff"}
    right, wrong = mean[group.identity], np.delete(mean, group.identity).max()
    margin = f"On average the right answer scores {right:.3g}, and no other over {wrong:.3g}."
    spec = {
        "description": "Stacked bar chart of each irrep's part of the mean logit, by an answer's "
        f"error. {margin}",
        "data": inline(data),
        "width": WIDE,
        "height": 220,
        "encoding": {
            "x": x,
            "y": number("value", "Mean score (logit)", axis={"tickCount": 5}),
            "tooltip": [category("error", "Answer"), category("series", "Term"), number("value")],
        },
        "layer": [
            {
                "transform": [{"filter": "datum.series != 'network'"}],
                "mark": bar,
                "encoding": colours,
            },
            {
                "transform": [{"filter": "datum.series == 'network'"}],
                "mark": dot,
            },
        ],
    }
    caption = "Bars stack the formula's terms. Dots are the network's own scores, averaged over "
    return Figure("scores", Plot(spec, data, ()), f"{caption}all pairs. {margin}")


def ablation(analysis: Analysis, noun: str) -> Figure:
    """Draw the accuracy with only the tested irreps, and without them."""
    usage = analysis.usage
    bars = {
        "The network as trained": (analysis.accuracy.all, SOFT),
        f"With only these {noun}": (usage.kept.accuracy.all, BLUE),
        f"Without these {noun}": (usage.removed.accuracy.all, RED),
    }
    if usage.removed_and_skip:
        bars["Without the skip connection too"] = usage.removed_and_skip.accuracy.all, RED
    bars["Guessing"] = analysis.chance.accuracy, GREY
    plot = charts.share_bars(bars, "Accuracy on all pairs")
    edited = "last hidden layer is" if usage.place == "hidden" else "logits are"
    return Figure("ablation", plot, f"The network's {edited} edited, with no further training.")
