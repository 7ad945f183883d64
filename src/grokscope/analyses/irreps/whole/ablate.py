"""From ablations of irreps to edits that the engine can score.

The hidden layer is a sum of orthogonal parts: its mean, each irrep's part as a function of a, of b
and of ab, and a residual. `ActivationMeans` holds all but the last, so ablated logits are

    linear(a, b) + by_a[a] + by_b[b] + by_ab[ab]

where the tables are n x n, and the first term, if there is one, is linear in the activations.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.ablation import Ablation, Cut, Selection
from grokscope.analyses.causal.cuts import Cutter, places_of
from grokscope.analyses.causal.edits import (
    BYPASS,
    LOGITS,
    NEURONS,
    Add,
    Edit,
    Key,
    Project,
    Replace,
    Rows,
    Scale,
)
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.subjects import Views
from grokscope.analyses.irreps.spectrum import Spectrum, as_float64
from grokscope.analyses.irreps.whole.activation_means import HIDDEN, ActivationMeans
from grokscope.analyses.irreps.whole.logit_table import LogitTable
from grokscope.errors import GrokscopeError
from grokscope.results import Score

_KEYS: dict[str, Key] = dict(zip(HIDDEN, (0, 1, "target"), strict=True))


class LinearTerm(NamedTuple):
    """(logits * share + hidden @ (neurons * W_U)), projected onto `outputs` if they are given."""

    share: int
    neurons: tuple[float, ...] = ()
    outputs: frozenset[str] | None = None


class AblatedLogits(NamedTuple):
    linear: LinearTerm | None
    tables: Mapping[str, LogitTable]
    """By the part of the hidden layer that names the row: a, b or ab."""


def score_ablations(
    means: ActivationMeans,
    ablations: Sequence[Ablation],
    mask: Bool[np.ndarray, "n n"] | None = None,
) -> list[Score]:
    """Return each ablation's loss and accuracy on all pairs, or on the pairs in `mask`."""
    batches: dict[tuple[frozenset[str], ...], dict[int, AblatedLogits]] = defaultdict(dict)
    means_by_embedding = {tuple(frozenset(means.spectrum.names) for _ in "ab"): means}
    scores: dict[int, Score] = {}
    group, train = means.spectrum.group, means.train_mask
    pairs = means.pairs if mask is None else Examples.of_table(group.table, train, mask)
    for i, ablation in enumerate(ablations):
        if ablation.selections is None:  # it is at named places
            scores[i] = _score_cuts(means, ablation.cuts or (), pairs)
            continue
        kept = tuple(_kept(means, ablation.selections, (side,)) for side in ("W_a", "W_b"))
        if kept not in means_by_embedding:
            means_by_embedding[kept] = _with_embeddings(means, kept)
        batches[kept][i] = _plan(means_by_embedding[kept], ablation.selections)
    for kept, plans in batches.items():
        variants = _as_edits(means.spectrum, [*plans.values()])
        scores |= zip(plans, score(means_by_embedding[kept].network, pairs, *variants), strict=True)
    return [scores[i] for i in range(len(ablations))]


def score_product_part(means: ActivationMeans, hidden: Float[Tensor, "ab h"]) -> Score:
    """Score the network with only this function of ab in its neurons, and no bias or skip."""
    logits = Rows(hidden @ means.weights["W_U"].T, "target")
    return score(means.network, means.pairs, [Replace(LOGITS, logits)])[0]


def _score_cuts(means: ActivationMeans, cuts: Sequence[Cut], pairs: Examples) -> Score:
    inside = Views.of_network(means.network).having(places_of(cuts))
    return Cutter(inside, pairs, None).scores([cuts])[0]


def _as_edits(spectrum: Spectrum, plans: Sequence[AblatedLogits]) -> list[list[Edit]]:
    """Equal linear terms become the very same edits, for which the engine then works only once."""
    basis = cache(spectrum.basis)

    @cache
    def linear_edits(term: LinearTerm) -> list[Edit]:
        if term.outputs is not None:
            # Whichever of the subspace and its complement is smaller.
            others = frozenset(spectrum.names) - term.outputs
            keeps = bool(spectrum.ranks @ spectrum.mask(others) >= spectrum.group.order / 2)
            projection = Project(LOGITS, basis(term.outputs if keeps else others), keeps)
            return [*linear_edits(term._replace(outputs=None)), projection]
        if not term.neurons:
            return []
        return [Scale(NEURONS, term.share + as_float64(term.neurons)), Scale(BYPASS, term.share)]

    variants = []
    for linear, tables in plans:
        first, *others = (Rows(table, _KEYS[part]) for part, table in tables.items())
        edits = [*linear_edits(linear), Add(LOGITS, first)] if linear else [Replace(LOGITS, first)]
        variants.append([*edits, *(Add(LOGITS, rows) for rows in others)])
    return variants


def _plan(means: ActivationMeans, selections: Sequence[Selection]) -> AblatedLogits:
    spectrum, everything = means.spectrum, frozenset(means.spectrum.names)
    linear, tables, product_means = _plan_neurons(means, selections)
    if (outputs := _kept(means, selections, ("W_U",))) != everything:
        linear = linear and linear._replace(outputs=outputs)
        tables = {part: table.with_outputs_in(outputs) for part, table in tables.items()}
    if not any("logits" in selection.places for selection in selections):
        return AblatedLogits(linear, tables)
    by_product = product_means()
    if outputs != everything:
        by_product = spectrum.project(by_product.T, outputs).T
    characters = _kept(means, selections, ("logits",))
    if any(selection.keeps and "logits" in selection.places for selection in selections):
        kept = spectrum.character_part(by_product, characters)
        table = replace(LogitTable.zeros(spectrum), by_quotient=kept)
        return AblatedLogits(None, {"hidden_ab": table})
    removed = spectrum.character_part(by_product, everything - characters)
    table = replace(tables["hidden_ab"], by_quotient=-removed)
    return AblatedLogits(linear, tables | {"hidden_ab": table})


def _plan_neurons(
    means: ActivationMeans, selections: Sequence[Selection]
) -> tuple[LinearTerm | None, dict[str, LogitTable], Callable[[], Float[Tensor, "ab c"]]]:
    """Apply the edits of the hidden layer. The function gives each product's mean logits."""
    if not any(
        {*HIDDEN, "neurons", "skip"}.intersection(selection.places) for selection in selections
    ):
        return (
            LinearTerm(1),
            {"hidden_ab": LogitTable.zeros(means.spectrum)},
            lambda: means.logit_means,
        )
    if not means.readout:
        raise GrokscopeError(
            "This model's logits are not known to be linear in a hidden layer, so its neurons "
            "cannot be ablated. W_U and the logits can."
        )
    residual = int(
        not any(
            selection.keeps and set(HIDDEN).intersection(selection.places)
            for selection in selections
        )
    )
    has_skip = not any("skip" in selection.places for selection in selections)
    is_kept, w_u = _neuron_mask(means, selections), means.weights["W_U"].T
    # With no skip connection the kept neurons are added up: subtracting the rest would break ties.
    share = int(has_skip if means.readout.has_skip else residual and is_kept.all())
    missing = residual * is_kept - share  # how much of each neuron the intact logits lack

    tables, kept = {}, {part: _kept(means, selections, (part,), HIDDEN) for part in HIDDEN}
    for part, irreps in kept.items():
        # If the residual is kept, the tables subtract what is removed. Otherwise they add.
        changed = set(means.spectrum.names) - irreps if residual else irreps
        if changed - {"trivial"} or part == "hidden_ab":
            signed = means.parts[part] * ((1 - 2 * residual) * is_kept)
            tables[part] = LogitTable.written_by(means.spectrum, signed, changed, w_u)
    mean = int("trivial" in _kept(means, selections, HIDDEN))
    constant = (mean - residual) * (means.mean * is_kept) @ w_u
    constant += (mean - share) * means.readout.b_U
    tables["hidden_ab"] = replace(tables["hidden_ab"], constant=constant)

    def product_means() -> Tensor:
        hidden = means.mean + means.parts["hidden_ab"]
        return share * means.logit_means + (hidden * missing) @ w_u + tables["hidden_ab"][:]

    neurons = tuple(missing.tolist()) if missing.any() else ()
    return LinearTerm(share, neurons) if share or neurons else None, tables, product_means


def _kept(
    means: ActivationMeans,
    selections: Sequence[Selection],
    places: Sequence[str],
    layer: Sequence[str] = (),
) -> frozenset[str]:
    """Return the irreps kept at these places: none, if another part of `layer` is kept instead."""
    kept = frozenset(means.spectrum.names)
    for selection in selections:
        if set(places).intersection(selection.places):
            named = {means.spectrum.group.irrep(name).name for name in selection.irreps}
            kept = kept & named if selection.keeps else kept - named
        elif selection.keeps and set(layer).intersection(selection.places):
            return frozenset()
    return kept


def _neuron_mask(means: ActivationMeans, selections: Sequence[Selection]) -> Float[Tensor, "h"]:
    is_kept = torch.ones_like(means.mean)
    for selection in (selection for selection in selections if "neurons" in selection.places):
        if unknown := [j for j in selection.neurons if not 0 <= j < len(is_kept)]:
            raise GrokscopeError(
                f"There is no neuron {unknown[0]}: they are 0 to {len(is_kept) - 1}."
            )
        named = torch.zeros_like(is_kept)
        named[list(selection.neurons)] = 1
        is_kept *= named if selection.keeps else 1 - named
    return is_kept


def _with_embeddings(means: ActivationMeans, kept: Sequence[frozenset[str]]) -> ActivationMeans:
    if not means.network.embeddings:
        raise GrokscopeError("This model's embeddings are not known, so they cannot be ablated.")
    projected = map(means.spectrum.project, means.network.embeddings, kept)
    return ActivationMeans(
        means.network.with_embeddings(*projected), means.spectrum, means.train_mask
    )
