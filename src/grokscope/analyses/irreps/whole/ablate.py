"""Scoring ablations, many in one pass.

The hidden layer is a sum of orthogonal parts: its mean, each irrep's part as a function of a, of b
and of ab, and a residual. `ActivationMeans` holds all but the last, so ablated logits are

    linear(a, b) + by_a[a] + by_b[b] + by_ab[ab]

where the tables are n x n, and the first term, if there is one, is linear in the activations.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.analyses.causal.scoring import (
    PairsByProduct,
    ProductBlock,
    ScoreTotals,
    score_logits,
)
from grokscope.analyses.irreps.whole.ablation import Ablation, Selection
from grokscope.analyses.irreps.whole.activation_means import HIDDEN, ActivationMeans
from grokscope.analyses.irreps.whole.compiled import CompiledScorer, numbers_per_pair, with_bias
from grokscope.analyses.irreps.whole.logit_table import LogitTable
from grokscope.analyses.irreps.whole.parallel import map_blocks
from grokscope.analyses.irreps.whole.shifts import score_shifts
from grokscope.analyses.irreps.whole.spectrum import as_float64
from grokscope.errors import GrokscopeError
from grokscope.models.network import Activations
from grokscope.results import Score

_FEWEST_SHIFTS = 4  # fewer are quicker to score one at a time


class LinearTerm(NamedTuple):
    """(logits * share + hidden @ (neurons * W_U)), projected onto `outputs` if they are given."""

    share: int
    neurons: tuple[float, ...] = ()
    outputs: frozenset[str] | None = None


class AblatedLogits(NamedTuple):
    linear: LinearTerm | None
    tables: Mapping[str, LogitTable | Float[Tensor, "n c"]]
    """By the part of the hidden layer that names the row: a, b or ab."""


_ByTerm: TypeAlias = dict[LinearTerm | None, dict[int, Mapping[str, LogitTable | Tensor]]]
"""The tables of each edit, by its linear term and then by its number."""
_BlockScorer: TypeAlias = Callable[[ProductBlock], Tensor]
"""Gives [edits, wanted pairs, 3], with the edits in the order of `_ByTerm`."""


def score_ablations(
    means: ActivationMeans,
    ablations: Sequence[Ablation],
    mask: Bool[np.ndarray, "n n"] | None = None,
) -> list[Score]:
    """Return each ablation's loss and accuracy on all pairs, or on the pairs in `mask`."""
    batches: dict[tuple[frozenset[str], ...], dict[int, AblatedLogits]] = defaultdict(dict)
    means_by_embedding = {tuple(frozenset(means.spectrum.names) for _ in "ab"): means}
    for i, ablation in enumerate(ablations):
        kept = tuple(_kept(means, ablation.selections, (side,)) for side in ("W_a", "W_b"))
        if kept not in means_by_embedding:
            means_by_embedding[kept] = _with_embeddings(means, kept)
        batches[kept][i] = _plan(means_by_embedding[kept], ablation.selections)
    scores: dict[int, Score] = {}
    for kept, edits in batches.items():
        scores |= zip(
            edits, score_edits(means_by_embedding[kept], [*edits.values()], mask), strict=True
        )
    return [scores[i] for i in range(len(ablations))]


def score_edits(
    means: ActivationMeans,
    edits: Sequence[AblatedLogits],
    mask: Bool[np.ndarray, "n n"] | None = None,
) -> list[Score]:
    n, totals = means.order, ScoreTotals(means.train_mask, len(edits))
    pairs = PairsByProduct(means.spectrum.group, mask)
    # Logits that depend on ab alone need scoring only once for each product.
    by_pair: _ByTerm = defaultdict(dict)
    by_product = {}
    for i, (linear, tables) in enumerate(edits):
        if linear or len(tables) > 1:
            by_pair[linear][i] = tables
        else:
            by_product[i] = score_logits(
                tables["hidden_ab"][:].clone(), torch.arange(n, device="cpu")
            )

    if by_product:
        totals.add_by_product(pairs, torch.stack([*by_product.values()]), [*by_product])
    if by_pair:
        score = (_compiled_scorer if means.is_compiled else _plain_scorer)(means, by_pair)
        order = [i for own in by_pair.values() for i in own]
        size = numbers_per_pair(len(order)) if means.is_compiled else max(n, means.neuron_count)
        for block, scored in map_blocks(means.network, score, pairs.blocks(size)):
            totals.add(block.a[block.is_wanted], block.b[block.is_wanted], scored, order)
    return totals.scores()


def _plain_scorer(means: ActivationMeans, edits: _ByTerm) -> _BlockScorer:
    terms = {linear: _LinearLogits(means, linear, means.dtype) for linear in edits if linear}
    whole = {
        linear: {i: {part: t[:].to(means.dtype) for part, t in own[i].items()} for i in own}
        for linear, own in edits.items()
    }

    def score(block: ProductBlock) -> Tensor:
        activations = means.network.run(block.a.flatten(), block.b.flatten()) if terms else None
        projections: dict[LinearTerm, Tensor] = {}
        scores = []
        for linear, own in whole.items():
            logits = terms[linear](activations, projections) if linear and activations else None
            found = _score_block(block, logits, own)
            scores += [found[i] for i in own]
        return torch.stack(scores)[:, block.is_wanted]

    return score


def _compiled_scorer(means: ActivationMeans, edits: _ByTerm) -> _BlockScorer:
    assert means.readout
    whole, terms = with_bias(means.readout), [*filter(None, edits)]
    matrices: dict[LinearTerm, Tensor] = {}
    sources: dict[LinearTerm | None, tuple[int | None, int | None]] = {None: (None, None)}
    for term in sorted(terms, key=lambda term: -len(edits[term])):
        others = frozenset(means.spectrum.names) - (term.outputs or frozenset())
        unprojected, complement = term._replace(outputs=None), term._replace(outputs=others)
        if term.outputs is not None and unprojected in matrices and complement in matrices:
            sources[term] = [*matrices].index(unprojected), [*matrices].index(complement)
            continue
        sources[term] = len(matrices), None
        matrix = whole * (term.share + whole.new_tensor([*term.neurons, 0]))[:, None]
        if term.outputs is not None:
            matrix = means.spectrum.project(matrix.T, term.outputs).T
        matrices[term] = matrix
    variants = [(*sources[term], tables) for term, own in edits.items() for tables in own.values()]
    scorer = CompiledScorer(means.network, [*matrices.values()], variants)

    def score(block: ProductBlock) -> Tensor:
        a, b = block.a[block.is_wanted], block.b[block.is_wanted]
        return scorer(a, b, means.spectrum.table[a, b]).scored

    return score


def _score_block(
    block: ProductBlock,
    linear: Float[Tensor, "pairs n"] | None,
    edits: dict[int, dict[str, Tensor]],
) -> dict[int, Float[Tensor, "products pairs 3"]]:
    """Score the edits that add their tables to the same linear term."""
    (products, a, b, _), scores = block, {}
    linear = None if linear is None else torch.unflatten(linear, 0, a.shape)
    shifts = [i for i, tables in edits.items() if len(tables) == 1]
    if linear is not None and len(shifts) >= _FEWEST_SHIFTS:
        rows = torch.stack([edits[i]["hidden_ab"][products] for i in shifts], 1)
        scores = dict(zip(shifts, score_shifts(linear, rows, products).unbind(2), strict=True))
    answers = products.repeat_interleave(a.shape[1])
    for i in sorted(edits.keys() - scores.keys()):
        tables = edits[i]
        logits = tables["hidden_ab"][products, None].expand(*a.shape, -1)
        logits = logits.clone() if linear is None else linear + logits
        for part, elements in ("hidden_a", a), ("hidden_b", b):
            if part in tables:
                logits += embedding(elements, tables[part])
        scores[i] = score_logits(logits.flatten(0, 1), answers).view(*a.shape, 3)
    return scores


class _LinearLogits:
    def __init__(self, means: ActivationMeans, linear: LinearTerm, dtype: torch.dtype) -> None:
        self._share, self._w_u, self._basis = linear.share, None, None
        if linear.neurons:
            factors = as_float64(linear.neurons)
            is_few = factors.count_nonzero() < len(factors) / 2  # else picking them costs more
            self._neurons = factors.nonzero()[:, 0] if is_few else slice(None)
            self._w_u = (means.weights["W_U"] * factors).T[self._neurons].to(dtype)
        if linear.outputs is not None:
            # Whichever of the subspace and its complement is smaller.
            others = set(means.spectrum.names) - linear.outputs
            inside, outside = means.spectrum.basis(linear.outputs), means.spectrum.basis(others)
            self._is_complement = outside.shape[1] < inside.shape[1]
            self._basis = (outside if self._is_complement else inside).to(dtype)
            self._key = (
                linear._replace(outputs=frozenset(others)) if self._is_complement else linear
            )

    def __call__(
        self, activations: Activations, projections: dict[LinearTerm, Tensor]
    ) -> Float[Tensor, "pairs c"]:
        """Return the term's logits. `projections` caches what keeping and removing both need."""
        logits = activations.logits
        if self._w_u is not None:
            hidden = activations.hidden[:, self._neurons]
            logits = torch.addmm(logits, hidden, self._w_u, beta=self._share)
        if self._basis is None:
            return logits
        if self._key not in projections:
            projections[self._key] = logits @ self._basis @ self._basis.T
        projected = projections[self._key]
        return logits - projected if self._is_complement else projected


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
