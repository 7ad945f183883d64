"""The figures of a group network's report, by section, each with a sentence on how to read it."""

import importlib.util

import numpy as np

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.curves import Curves
from grokscope.analysis.composition.embeddings import EmbeddingMap, Method
from grokscope.analysis.composition.result import Analysis
from grokscope.experiment.case import GroupCase
from grokscope.report import charts, pictures
from grokscope.report.figure import Figure, Figures, Sections
from grokscope.report.pictures import CORNER, heatmap

_DRAWN = 3  # key irreps, the strongest first

_OVER_TIME = {
    "logit_similarity": "The cosine between the logits and each irrep's character. A line that "
    "rises is an irrep being learned.",
    "hidden_ab": "The neurons' variance that is a function of ab: the multiplication itself.",
    "W_a": "The shares sum to 100%. They start at chance: the irrep's rank over the order.",
    "W_b": "The same for the right element. A clean circuit leaves the grey lines near zero.",
    "W_U": "The same for the output. It includes the trivial irrep, which the softmax ignores.",
    "hidden_a": "The neurons' variance that is a function of a alone.",
    "hidden_b": "The neurons' variance that is a function of b alone.",
    "restricted_loss": "An irrep that is not faithful cannot get low by itself.",
    "excluded_loss": "The higher a line ends, the more the network relies on that irrep.",
}


def has_tsne(analysis: Analysis) -> bool:
    return analysis.deep and importlib.util.find_spec("sklearn") is not None


def sections(case: GroupCase) -> Sections:
    analysis, circuit, curves = case.analysis, case.circuit, case.curves
    methods: list[Method] = ["pca", "tsne"] if has_tsne(analysis) else ["pca"]
    return {
        "training": [*_training(curves)] if curves else [],
        "irreps": [*_over_time(curves, analysis, losses=False)] if curves else [],
        "logits": [*_logits(circuit, analysis)],
        "neurons": [*_neurons(circuit, analysis)],
        "matrices": [*_matrices(circuit, analysis)],
        "embeddings": [figure for m in methods for figure in _embeddings(circuit, analysis, m)],
        "attention": [*_attention(circuit, analysis)],
        "progress": [*_progress(curves, analysis)] if curves else [],
    }


def _training(curves: Curves) -> Figures:
    yield Figure(
        charts.accuracies(curves.history),
        "A gap between train and test means that the network has memorised its training pairs.",
    )
    yield Figure(
        charts.losses(curves.history),
        "Cross-entropy. Test loss rises while the network memorises, and falls if it generalises.",
    )


def _over_time(curves: Curves, analysis: Analysis, *, losses: bool) -> Figures:
    for measure, caption in _OVER_TIME.items():
        if measure.endswith("_loss") == losses and curves.irrep_history[measure].notna().any():
            yield Figure(charts.irreps_over_time(curves.irrep_history, analysis, measure), caption)


def _progress(curves: Curves, analysis: Analysis) -> Figures:
    progress, known = curves.progress, curves.progress.notna().any()
    if known["restricted_loss"]:
        yield Figure(
            charts.with_phases(charts.losses(curves.history, progress), analysis.dynamics),
            "Restricted loss falls as a general circuit forms. Excluded loss rises as that takes "
            "over from memory.",
        )
    if known["squared_weights"]:
        yield Figure(
            charts.with_phases(charts.squared_weights(progress), analysis.dynamics),
            "Weight decay favours whichever circuit fits the training pairs with smaller weights.",
        )
    yield from _over_time(curves, analysis, losses=True)
    if known["test_over_restricted"]:
        yield Figure(
            charts.with_phases(charts.loss_ratio(progress), analysis.dynamics),
            "It is large while a general circuit is there, but memory still drowns it.",
        )


def _strongest(analysis: Analysis, *, least_dim: int = 1) -> list[str]:
    key = [r for r in analysis.irreps if r.name in analysis.key_irreps and r.dim >= least_dim]
    return [irrep.name for irrep in sorted(key, key=lambda r: -r.logit_similarity)[:_DRAWN]]


def _logits(circuit: Circuit, analysis: Analysis) -> Figures:
    logits = circuit.logits()
    shown = {"Observed": logits.observed}
    if len(logits.predicted) > 1:
        shown["Predicted by all key characters"] = np.sum([*logits.predicted.values()], axis=0)
    shown |= {f"Predicted by {name}": logits.predicted[name] for name in _strongest(analysis)}
    limit = float(np.abs(logits.observed).max())
    for caption, values in shown.items():
        yield Figure(heatmap(values[:CORNER, :CORNER], "a", "b", limit=limit), f"{caption}.")


def _neurons(circuit: Circuit, analysis: Analysis) -> Figures:
    if not analysis.neurons:
        return
    neurons = circuit.neurons()
    yield Figure(
        pictures.neuron_purity(neurons, analysis, "input"),
        "Each dot is a live neuron. Those near the top read a single irrep.",
    )
    if neurons.outputs:
        yield Figure(
            pictures.neuron_purity(neurons, analysis, "output"),
            "The same for what each neuron writes to the logits.",
        )


def _matrices(circuit: Circuit, analysis: Analysis) -> Figures:
    for name in _strongest(analysis, least_dim=2) if analysis.recoveries else ():
        found, axes = circuit.matrices(name), ("Entry of ρ(ab)", "Entry of ρ(c⁻¹)")
        yield Figure(
            heatmap(found.change_of_basis[:256, :1024], axes[0], "Neuron"),
            f"{name}: how much of each entry each neuron holds.",
        )
        if found.readout is not None:
            for values, caption in [
                (found.readout, "the map from those entries to the logits"),
                (found.ideal_readout, "the trace, which that map should be"),
            ]:
                yield Figure(heatmap(values[:256, :256], *axes), f"{name}: {caption}.")


def _embeddings(circuit: Circuit, analysis: Analysis, method: Method) -> Figures:
    for matrix in ("W_a", "W_b", "W_U"):
        if getattr(analysis.irreps[0].fve, matrix) is not None:
            found = circuit.embedding(matrix, method=method)
            yield Figure(pictures.embedding(found), f"{matrix}{_colouring(found, circuit)}.")


def _colouring(found: EmbeddingMap, circuit: Circuit) -> str:
    if not (subgroup := found.subgroup):
        return ""
    generators = ", ".join(circuit.group.labels[g] for g in subgroup.generators)
    name = f"{subgroup.name} = " * bool(subgroup.name) + f"⟨{generators}⟩"
    return (
        f", by {found.side} coset of {name}. The cosets hold {found.coset_share:.0%} of its "
        f"variance, and {found.chance:.0%} by chance"
    )


def _attention(circuit: Circuit, analysis: Analysis) -> Figures:
    patterns = circuit.attention() if analysis.heads else np.zeros(0)
    for head in analysis.heads[-8:]:
        to_a = patterns[head.layer, head.head, :CORNER, :CORNER, list(head.mean).index("a")]
        yield Figure(
            heatmap(to_a - head.mean["a"], "a", "b"),
            f"Head {head.layer}.{head.head}: attention to a, less its mean, {head.mean['a']:.1%}.",
        )
