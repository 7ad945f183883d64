"""A group network's report: its figures, each with a sentence on how to read it."""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final

import numpy as np

from grokscope.analyses.base import Curves, Section
from grokscope.analyses.irreps.accounts.verdict import NAMES
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.disguised import group_circuit
from grokscope.analyses.irreps.layers.figures import layer_figures
from grokscope.analyses.irreps.pages import (
    embeddings,
    forming,
    irreps,
    neuron_browser,
    one_neuron,
    outputs,
    scatter,
)
from grokscope.analyses.irreps.pages.example import example
from grokscope.analyses.irreps.pages.facts import story_facts
from grokscope.analyses.irreps.pages.notation import Notation, positions
from grokscope.analyses.irreps.pages.one_neuron import CORNER
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.whole.embeddings import EmbeddingMap, Method
from grokscope.analyses.irreps.whole.paper_ablations import MOST_SINGLE_ABLATIONS
from grokscope.analyses.subject import TableSubject
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.figures.labels import renamed
from grokscope.results import LEARNED, percent

_DRAWN = 3  # irreps, the strongest first
_SMALL_CORNER, _NEURONS = 64, 256  # of the heatmaps that come in numbers

_MATRICES: Final = "W_a", "W_b", "W_U"

_OVER_TIME = {
    "logit_similarity": "Each line is one pattern that the scores could follow.",
    "hidden_ab": "The neurons' variance that is a function of ab.",
    "W_a": "All shares sum to 100%. They start at chance: the irrep's rank over the order.",
    "W_b": "The same for the right element. A clean circuit leaves the grey lines near zero.",
    "W_U": "The same for the output. It includes the trivial irrep, which the softmax ignores.",
    "hidden_a": "The neurons' variance that is a function of a alone.",
    "hidden_b": "The neurons' variance that is a function of b alone.",
    "restricted_loss": "An irrep that is not faithful cannot get low by itself.",
    "excluded_loss": "The higher a line ends, the more the network relies on that irrep.",
}


def has_tsne() -> bool:
    return importlib.util.find_spec("sklearn") is not None


def section(
    analysis: Analysis, circuit: Circuit, curves: Curves | None, notation: Notation | None
) -> Section:
    own = notation or Notation.of(circuit)
    sections, values = _contents(analysis, circuit, curves, own)
    group = f"{analysis.group}, order {analysis.order}"
    ending = circuit.embedding("W_a") if circuit.network.embeddings else None

    def frames(subject: TableSubject) -> list[Figure]:
        drawn = forming.pictures(group_circuit(subject), circuit, analysis, own, ending)
        return [_in_frequencies(one, circuit) for one in drawn]

    return Section(
        {name: [_in_frequencies(x, circuit) for x in xs] for name, xs in sections.items()},
        (__package__, "group.html"),
        values,
        group if analysis.task == analysis.group else f"{analysis.task}, as {group}",
        goal=own.title,
        frames=frames,
    )


def _in_frequencies(figure: Figure, circuit: Circuit) -> Figure:
    """In a cyclic group, the irrep `sign` is drawn as the frequency that it is."""
    if (label := circuit.wording.label("sign")) == "sign" or figure.plot.is_matrix:
        return figure
    spec = renamed(figure.plot, r"\bsign\b", label).spec
    return replace(figure, plot=figure.plot._replace(spec=spec))


def _contents(
    analysis: Analysis, circuit: Circuit, curves: Curves | None, notation: Notation
) -> tuple[dict[str, list[Figure]], dict[str, Any]]:
    """Return the figures and the values for `group.html`."""
    methods: list[Method] = ["pca", "tsne"] if analysis.deep and has_tsne() else ["pca"]
    is_cyclic = positions(circuit.group) is not None
    noun = "frequencies" if is_cyclic else "irreps"
    uses_irreps = bool(analysis.used_irreps)
    neuron = one_neuron.typical_neuron(circuit, analysis) if uses_irreps else None
    was_tested = uses_irreps or (
        analysis.outcome in LEARNED
        and analysis.usage.obstacle in ("insufficient", "unnecessary")
        and bool(analysis.usage.tested)
    )
    sections = {
        "training": [*_training(curves, analysis)] if curves else [],
        "irreps": [*_irreps(curves, analysis, circuit)],
        "circles": [*embeddings.circles(circuit, analysis, notation)],
        "gallery": [*embeddings.embedded_matrices(circuit, analysis, notation)],
        "neuron": [*one_neuron.neuron(circuit, neuron, notation)] if neuron else [],
        "scores": [outputs.scores(circuit, analysis)] if uses_irreps else [],
        "ablation": [outputs.ablation(analysis, noun)] if was_tested else [],
        "layers": [*layer_figures(analysis.layers)] if analysis.layers else [],
        "logits": [*_logits(circuit, analysis, notation)],
        "neurons": [*_neurons(circuit, analysis)],
        "matrices": [*_matrices(circuit, analysis)],
        "embeddings": [
            embedding(circuit.embedding(matrix, method=method), circuit, notation)
            for method in methods
            for matrix in _MATRICES
            if getattr(analysis.irreps[0].fve, matrix) is not None
        ],
        "attention": [*_attention(circuit, analysis, notation)],
        "progress": [*_progress(curves, analysis)] if curves else [],
    }
    values = story_facts(analysis, circuit, curves, noun) | {
        "notation": notation,
        "is_cyclic": is_cyclic,
        "noun": noun,
        "one": "frequency" if is_cyclic else "irrep",
        "are_round": all(embeddings.is_round(one.data) for one in sections["circles"][:3]),
        "neuron": neuron,
        "product_share": neuron and one_neuron.product_share(sections["neuron"][1], neuron),
        "example": example(circuit, analysis, notation),
        "label": circuit.wording.label,
        "styles": irreps.used_styles(analysis),
        "aliases": {irrep.name: irrep.aliases for irrep in circuit.group.irreps},
        "corner": CORNER,
        "most_single": MOST_SINGLE_ABLATIONS,
        "neurons": neuron_browser.neurons(circuit, analysis, notation),
        "account_names": NAMES,
        "has_tsne": "tsne" in methods,
    }
    return sections, values


def _training(curves: Curves, analysis: Analysis) -> Iterator[Figure]:
    steps = dict(analysis.dynamics or ())
    events = {"memorised": steps.get("memorised"), "generalised": steps.get("generalised")}
    if events["memorised"] == events["generalised"] or analysis.accuracy.test is None:
        del events["memorised"]
    plot = charts.with_events(charts.accuracies(curves.history), events)
    yield Figure(
        "accuracy",
        plot._replace(spec=plot.spec | {"height": 300}),
        "The share of right answers on the pairs that the network is shown (train), and on those "
        "that are kept from it (test). A step is one update of its weights.",
    )


def _irreps(curves: Curves | None, analysis: Analysis, circuit: Circuit) -> Iterator[Figure]:
    final = analysis.table()
    measure = "W_a" if final["W_a"].notna().any() else "logit_similarity"
    what = (
        "How much of the inputs' learned vectors is made of each"
        if measure == "W_a"
        else "How much the scores look like the pattern of each"
    )
    caption = f"{what} {'irrep' if positions(circuit.group) is None else 'frequency'}."
    plot, cut = irreps.spectrum(final[measure], analysis, circuit, measure)
    yield Figure("spectrum", plot, caption + cut)
    if curves:
        yield from _over_time(curves, analysis, losses=False)


def _over_time(curves: Curves, analysis: Analysis, *, losses: bool) -> Iterator[Figure]:
    for name, caption in _OVER_TIME.items():
        if name.endswith("_loss") == losses and curves.irrep_history[name].notna().any():
            plot, cut = irreps.over_time(curves.irrep_history, analysis, name)
            if name == "logit_similarity" and analysis.dynamics and analysis.dynamics.generalised:
                plot = charts.with_events(plot, {"": analysis.dynamics.generalised})
                caption += " The upright line marks 99% test accuracy."
            yield Figure(name, plot, caption + cut)


def _progress(curves: Curves, analysis: Analysis) -> Iterator[Figure]:
    progress, known, phases = curves.progress, curves.progress.notna().any(), analysis.dynamics
    if known["restricted_loss"]:
        yield Figure(
            "progress",
            irreps.with_phases(charts.losses(curves.history, progress), phases),
            "Restricted loss falls as a general circuit forms. Excluded loss rises as that takes "
            "over from memory.",
        )
    if known[name := "squared_weights"]:
        y = charts.value_axis("Sum of squared weights", "~s")
        yield Figure(
            name,
            irreps.with_phases(charts.curve(progress, name, y), phases),
            "Weight decay favours whichever circuit fits the training pairs with smaller weights.",
        )
    yield from _over_time(curves, analysis, losses=True)
    if known[name := "test_over_restricted"]:
        y = charts.log_axis("Test loss over restricted loss")
        yield Figure(
            name,
            irreps.with_phases(charts.curve(progress, name, y), phases),
            "It is large while a general circuit is there, but memory still drowns it.",
        )


def _strongest(analysis: Analysis, *, least_dim: int = 1) -> list[str]:
    key = [r for r in analysis.irreps if r.name in analysis.key_irreps and r.dim >= least_dim]
    return [irrep.name for irrep in sorted(key, key=lambda r: -r.logit_similarity)[:_DRAWN]]


def _logits(circuit: Circuit, analysis: Analysis, notation: Notation) -> Iterator[Figure]:
    logits = circuit.logits()
    shown = {"observed": (logits.observed, "Observed. It should be highest, in red, where ab = e.")}
    if len(logits.predicted) > 1:
        total = np.sum([*logits.predicted.values()], axis=0)
        shown["predicted"] = total, "All key characters together, which should look like it."
    for name in _strongest(analysis):
        shown[name] = (
            logits.predicted[name],
            f"The part that {circuit.wording.label(name)} predicts.",
        )
    limit = float(np.abs(logits.observed).max())
    for name, (values, caption) in shown.items():
        plot = heatmap(notation.corner(values, CORNER), "a", "b", limit=limit)
        yield Figure(f"logits-{name}", plot, caption)


def _neurons(circuit: Circuit, analysis: Analysis) -> Iterator[Figure]:
    if not analysis.neurons:
        return
    neurons, styles = circuit.neurons(), irreps.used_styles(analysis)
    yield Figure(
        "neuron_inputs",
        scatter.neuron_purity(neurons, styles, "input"),
        "Each dot is a live neuron. Those near the top read a single irrep.",
    )
    if neurons.outputs:
        yield Figure(
            "neuron_outputs",
            scatter.neuron_purity(neurons, styles, "output"),
            "The same for what each neuron writes to the logits.",
        )


def _matrices(circuit: Circuit, analysis: Analysis) -> Iterator[Figure]:
    for name in _strongest(analysis, least_dim=2)[:2] if analysis.recoveries else ():
        yield from matrices(circuit, name)


def matrices(circuit: Circuit, name: str) -> Iterator[Figure]:
    found, axes = circuit.matrices(name), ("Entry of ρ(ab)", "Entry of ρ(c⁻¹)")
    label, basis = circuit.wording.label(name), found.change_of_basis[:_SMALL_CORNER, :_NEURONS]
    yield Figure(
        f"basis-{name}",
        heatmap(basis, axes[0], "Neuron"),
        f"{label}: how much of each entry each neuron holds. Blank is none."
        + _cut(basis, found.change_of_basis),
    )
    if found.readout is not None:
        for kind, values, caption in [
            ("readout", found.readout, "the network's map from those entries to the logits"),
            ("trace", found.ideal_readout, "the trace, which that map should look like"),
        ]:
            shown = values[:_SMALL_CORNER, :_SMALL_CORNER]
            plot = heatmap(shown, *axes)
            yield Figure(f"{kind}-{name}", plot, f"{label}: {caption}.{_cut(shown, values)}")


def _cut(shown: np.ndarray, whole: np.ndarray) -> str:
    sizes = (" × ".join(map(str, one.shape)) for one in (shown, whole))
    return " Only the first {} of {} are drawn.".format(*sizes) * (shown.size < whole.size)


def embedding(found: EmbeddingMap, circuit: Circuit, notation: Notation | None = None) -> Figure:
    caption = f"Each dot is an element in {found.matrix}{_colouring(found, circuit)}."
    labels = (notation or Notation.of(circuit)).labels[_MATRICES.index(found.matrix)]
    found = replace(found, points=found.points.assign(label=labels))
    return Figure(f"{found.method}-{found.matrix}", scatter.embedding(found), caption)


def _colouring(found: EmbeddingMap, circuit: Circuit) -> str:
    if not (subgroup := found.subgroup):
        return ""
    generators = ", ".join(circuit.group.labels[g] for g in subgroup.generators)
    name = f"{subgroup.name} = ⟨{generators}⟩" if subgroup.name else f"⟨{generators}⟩"
    return (
        f", coloured by {found.side} coset of {name}. The cosets hold "
        f"{percent(found.coset_share or 0)} of its variance, and "
        f"{percent(found.chance or 0)} by chance"
    )


def _attention(circuit: Circuit, analysis: Analysis, notation: Notation) -> Iterator[Figure]:
    patterns = circuit.attention() if analysis.heads else np.zeros(0)
    for head in [one for one in analysis.heads if one.irrep][-8:]:
        to_a = patterns[head.layer, head.head, :, :, list(head.mean).index("a")]
        shown = notation.corner(to_a - head.mean["a"], _SMALL_CORNER)
        yield Figure(
            f"attention-{head.layer}.{head.head}",
            heatmap(shown, "a", "b"),
            f"Head {head.layer}.{head.head}: red is more attention to a than its mean of "
            f"{percent(head.mean['a'])}.{_cut(shown.to_numpy(), to_a)}",
        )
