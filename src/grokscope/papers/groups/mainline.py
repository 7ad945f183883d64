"""The mainline model, S5's MLP from seed 2, as it stands after training (sections 5 and D)."""

import math

import numpy as np

from grokscope.analyses.irreps.pages import page
from grokscope.analyses.irreps.pages.notation import Notation
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.whole import paper_ablations
from grokscope.analyses.irreps.whole.embeddings import Method
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.papers.agreement import claim, in_row, unprinted
from grokscope.papers.context import RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import RunRequest

MAINLINE = RunRequest("S5", {"model": "mlp", "seed": 2})

_ABLATIONS = [  # each with the pairs on which the authors' code takes it
    ("remove ρ(ab) of standard", "all", "7.55"),
    ("remove ρ(ab) of sign", "all", "0.0009"),
    ("replace the neurons by the key ρ(ab)", "all", "7.00e-07"),
    ("remove the key irreps from W_U", "all", "4.80"),
    ("remove the character of sign", "train", "0.0006"),
    ("remove the character of standard", "train", "7.23"),
    (paper_ablations.NO_CHARACTERS, "train", "7.60"),
]


def _analysis(context: RecipeContext) -> Analysis:
    analysis: Analysis = context.model(MAINLINE).analysis
    return analysis


@recipe(
    "Section 5: the mainline model's irreps, neurons and ablations",
    MAINLINE,
    note="Rounding differs between processors and thread counts, and training amplifies it. So the "
    "same seed can end with other similarities and neuron counts, and with a further irrep.",
)
def groups_mainline(context: RecipeContext) -> Findings:
    result, agreement = _analysis(context), context.agreement
    key, similarity = result.key_irreps, result.table()["logit_similarity"]
    yield claim(
        "Key irreps", "sign, standard", ", ".join(key), key == ["sign", "standard"], "the same"
    )
    yield agreement.near("Logit similarity of sign", "0.509", similarity["sign"])
    yield agreement.near("Logit similarity of standard", "0.767", similarity["standard"])
    yield agreement.by_factor("Test loss", "2.94e-06", result.loss.test)
    sizes = {cluster.name: len(cluster.neurons) for cluster in result.clusters}
    for name, printed in {"sign": 7, "standard": 119, "dead": 2}.items():
        count = sizes.get(name, 0)
        yield claim(
            f"Neurons: {name}", str(printed), str(count), abs(count - printed) <= 2, "within 2"
        )
    losses = {one.name: one.loss for one in result.ablations}
    for name, pairs, loss in _ABLATIONS:
        ours = getattr(losses.get(name), pairs, math.nan)
        yield agreement.by_factor(f"Loss: {name}", loss, ours, 2 if float(loss) > 1 else 10)


@recipe("Table 1: the embeddings' shares by irrep", MAINLINE)
def groups_table_1(context: RecipeContext) -> Findings:
    shares = _analysis(context).table()[["W_a", "W_b", "W_U"]].loc[["sign", "standard"]]
    shares.loc["residual"] = 1 - shares.sum()
    printed = ["6.95% 6.95% 9.58%", "93.0% 93.0% 84.5%", "0.00% 0.00% 5.96%"]
    for (row, ours), theirs in zip(shares.iterrows(), printed, strict=True):
        for column, value in zip(shares.columns, theirs.split(), strict=True):
            yield in_row(str(row), context.agreement.near(column, value, ours[column]))


@recipe("Table 2: what the neurons of each cluster hold", MAINLINE)
def groups_table_2(context: RecipeContext) -> Findings:
    clusters = {cluster.name: cluster.fve for cluster in _analysis(context).clusters}
    columns = {"hidden_a": "ρ(a)", "hidden_b": "ρ(b)", "hidden_ab": "ρ(ab)", "residual": "Residual"}
    printed = {"sign": "33.3% 33.3% 33.3% 0.00%", "standard": "39.6% 37.1% 11.3% 12.1%"}
    for row, theirs in printed.items():
        for (field, column), value in zip(columns.items(), theirs.split(), strict=True):
            ours = getattr(clusters.get(row), field, math.nan)
            yield in_row(row, context.agreement.near(column, value, ours))


@recipe("Figure 3: a logit beside the characters", MAINLINE)
def groups_figure_3(context: RecipeContext) -> Findings:
    explained = _analysis(context).logit_fve
    yield context.agreement.near(
        "Logit variance that the key characters explain", "84.8%", explained
    )
    yield from context.figures(MAINLINE, "logits-")


@recipe(
    "Figure 5: the map from ρ(ab) to the logits",
    MAINLINE,
    note="This picture depends on the logits alone, so it adds no evidence about W_U.",
)
def groups_figure_5(context: RecipeContext) -> Findings:
    circuit = context.model(MAINLINE).circuit
    cosine = circuit.matrices("standard").readout_cosine
    ours = f"cosine {cosine:.4f}"
    yield claim("The map of standard", "the trace", ours, cosine > 0.95, "a cosine above 0.95")
    yield from [*page.matrices(circuit, "standard")][1:]


@recipe(
    "Figure 11: from neurons to the entries of ρ(ab)",
    MAINLINE,
    note="No network can have an error above 1.7e-5, so the probe is the harder test.",
)
def groups_figure_11(context: RecipeContext) -> Findings:
    circuit = context.model(MAINLINE).circuit
    error = circuit.matrices("standard").mse
    what = "Mean squared error of the recovered standard"
    yield claim(what, "below 1e-8", f"{error:.1e}", error < 1e-8, "below 1e-8")
    for one in _analysis(context).recoveries:
        if one.irrep == "standard" and one.probe_r2 is not None:
            yield unprinted("R² of a probe for it, on held-out pairs", f"{one.probe_r2:.2f}")
    yield next(page.matrices(circuit, "standard"))


@recipe("Figure 15: the sign neurons", MAINLINE)
def groups_figure_15(context: RecipeContext) -> Findings:
    circuit = context.model(MAINLINE).circuit
    neurons = [neuron for one in _analysis(context).sign_circuits for neuron in one.neurons]
    blocky = sum(max(one.activations) > 0.99 * sum(one.activations) for one in neurons)
    yield claim(
        "Sign neurons that fire on one case of sign(a) and sign(b)",
        "7 of 7",
        f"{blocky} of {len(neurons)}",
        0 < blocky == len(neurons),
        "all that there are",
    )
    order = np.argsort(-circuit.group.irrep("sign").character, kind="stable")
    for one in neurons[:12]:
        left, right = (side[order] for side in circuit.neuron_inputs(one.neuron))
        plot = heatmap(np.maximum(left[:, None] + right, 0), "a, even first", "b, even first")
        yield Figure(f"neuron-{one.neuron}", plot, f"Neuron {one.neuron} fires where it is red.")


@recipe("Figure 16: the embeddings in the plane", MAINLINE)
def groups_figure_16(context: RecipeContext) -> Findings:
    circuit = context.model(MAINLINE).circuit
    method: Method = "tsne" if page.has_tsne() else "pca"
    for matrix in "W_a", "W_b":
        found = circuit.embedding(matrix, method=method)
        yield claim(
            f"Order of the subgroup whose cosets fit the picture of {matrix} best",
            "12",
            f"{found.subgroup.order} ({found.subgroup.name})",
            found.subgroup.order == 12 if method == "tsne" else None,
            "the same" if method == "tsne" else "t-SNE needs scikit-learn",
        )
        yield page.embedding(found, circuit, Notation.of(circuit))
    found = circuit.embedding("W_U", subgroup=circuit.group.subgroups[-2])
    cosets = found.points.groupby("coset")[["x", "y"]]
    are_apart = bool((cosets.min().max() > cosets.max().min()).any())
    ours, rule = "two clusters" if are_apart else "they overlap", "a gap along one component"
    yield claim("The cosets of A5 in the picture of W_U", "two clusters", ours, are_apart, rule)
    yield page.embedding(found, circuit, Notation.of(circuit))
