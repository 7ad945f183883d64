"""Scoring ablations, many in one pass.

The hidden layer is a sum of orthogonal parts: its mean, each irrep's part as a function of a, of b
and of ab, and a residual. The survey holds all but the last, so an ablation's logits are

    stream(a, b) + by_a[a] + by_b[b] + by_ab[ab]

where the tables are n x n, and the stream, if there is one, is linear in the intact activations.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analysis.composition.ablation import Ablation, Cut
from grokscope.analysis.composition.result import Score
from grokscope.analysis.composition.scoring import Tally, judge_logits, pair_blocks
from grokscope.analysis.composition.survey import HIDDEN, Survey
from grokscope.errors import GrokscopeError
from grokscope.models.network import Activations


class Stream(NamedTuple):
    """(logits * share + hidden @ (neurons * W_U)), projected onto `outputs` if they are given."""

    share: int
    neurons: tuple[float, ...] = ()
    outputs: frozenset[str] | None = None


class Edit(NamedTuple):
    stream: Stream | None
    tables: dict[str, Float[Tensor, "n c"]]
    """By the part of the hidden layer that names the row: a, b or ab."""


def score_ablations(
    survey: Survey, ablations: Sequence[Ablation], mask: Bool[np.ndarray, "n n"] | None = None
) -> list[Score]:
    """On all pairs, or those in `mask`."""
    batches: dict[tuple[frozenset[str], ...], dict[int, Edit]] = defaultdict(dict)
    surveys = {tuple(frozenset(survey.spectrum.names) for _ in "ab"): survey}
    for i, ablation in enumerate(ablations):
        kept = tuple(_kept(survey, ablation._cuts, (side,)) for side in ("W_a", "W_b"))
        if kept not in surveys:
            surveys[kept] = _with_embeddings(survey, kept)
        batches[kept][i] = _plan(surveys[kept], ablation._cuts)
    scores: dict[int, Score] = {}
    for kept, edits in batches.items():
        scores |= zip(edits, score_edits(surveys[kept], [*edits.values()], mask), strict=True)
    return [scores[i] for i in range(len(ablations))]


def score_edits(
    survey: Survey, edits: Sequence[Edit], mask: Bool[np.ndarray, "n n"] | None = None
) -> list[Score]:
    n, table = survey.network.order, survey.spectrum.table
    dtype = survey.network.run(table[0, :1], table[0, :1]).logits.dtype
    # Logits that depend on ab alone need judging only once for each product.
    by_product = {
        i: judge_logits(edit.tables["hidden_ab"].clone(), torch.arange(n, device="cpu"))
        for i, edit in enumerate(edits)
        if not edit.stream and edit.tables.keys() == {"hidden_ab"}
    }
    tables = [{part: t.to(dtype) for part, t in edit.tables.items()} for edit in edits]
    streams = {edit.stream: _Streamer(survey, edit.stream, dtype) for edit in edits if edit.stream}
    tallies = [Tally(survey.train_mask) for _ in edits]
    for a, b in pair_blocks(np.ones((n, n), bool) if mask is None else mask):
        rows = dict(zip(HIDDEN, (a, b, table[a, b]), strict=True))
        seen = survey.network.run(a, b) if streams else None
        projections: dict[Stream, Tensor] = {}
        flows = {
            stream: streamer(seen, projections) for stream, streamer in streams.items() if seen
        }
        logits = torch.empty(len(a), n, dtype=dtype, device="cpu")
        for i, edit in enumerate(edits):
            if i in by_product:
                tallies[i].add(a, b, by_product[i][rows["hidden_ab"]])
                continue
            torch.index_select(tables[i]["hidden_ab"], 0, rows["hidden_ab"], out=logits)
            for part in tables[i].keys() - {"hidden_ab"}:
                logits += tables[i][part].index_select(0, rows[part])
            if edit.stream:
                logits += flows[edit.stream]
            tallies[i].add(a, b, judge_logits(logits, rows["hidden_ab"]))
    return [tally.score() for tally in tallies]


class _Streamer:
    def __init__(self, survey: Survey, stream: Stream, dtype: torch.dtype) -> None:
        self._share, self._w_u, self._basis = stream.share, None, None
        if stream.neurons:
            w_u = survey.weights["W_U"]
            self._w_u = (w_u * w_u.new_tensor(stream.neurons)).T.to(dtype)
        if stream.outputs is not None:
            # Whichever of the subspace and its complement is smaller.
            others = set(survey.spectrum.names) - stream.outputs
            inside, outside = survey.spectrum.basis(stream.outputs), survey.spectrum.basis(others)
            self._is_complement = outside.shape[1] < inside.shape[1]
            self._basis = (outside if self._is_complement else inside).to(dtype)
            self._key = (
                stream._replace(outputs=frozenset(others)) if self._is_complement else stream
            )

    def __call__(
        self, seen: Activations, projections: dict[Stream, Tensor]
    ) -> Float[Tensor, "pairs c"]:
        """Keeping some outputs and removing them share one of `projections`."""
        logits = seen.logits
        if self._w_u is not None:
            logits = torch.addmm(logits, seen.hidden, self._w_u, beta=self._share)
        if self._basis is None:
            return logits
        if self._key not in projections:
            projections[self._key] = logits @ self._basis @ self._basis.T
        projected = projections[self._key]
        return logits - projected if self._is_complement else projected


def _plan(survey: Survey, cuts: Sequence[Cut]) -> Edit:
    spectrum, everything = survey.spectrum, frozenset(survey.spectrum.names)
    stream, tables, means = _plan_neurons(survey, cuts)
    if (outputs := _kept(survey, cuts, ("W_U",))) != everything:
        stream = stream and stream._replace(outputs=outputs)
        tables = {part: spectrum.project(t.T, outputs).T for part, t in tables.items()}
        means = spectrum.project(means.T, outputs).T
    characters = _kept(survey, cuts, ("logits",))
    if any(cut.keeps and "logits" in cut.places for cut in cuts):
        return Edit(None, {"hidden_ab": spectrum.character_part(means, characters)})
    removed = spectrum.character_part(means, everything - characters)
    return Edit(stream, tables | {"hidden_ab": tables["hidden_ab"] - removed})


def _plan_neurons(
    survey: Survey, cuts: Sequence[Cut]
) -> tuple[Stream | None, dict[str, Tensor], Float[Tensor, "ab c"]]:
    """The edit as far as the neurons' output, and the mean of its logits by product."""
    if not any({*HIDDEN, "neurons", "skip"}.intersection(cut.places) for cut in cuts):
        return Stream(1), {"hidden_ab": 0 * survey.logit_means}, survey.logit_means
    if not survey.readout:
        raise GrokscopeError(
            "This model's logits are not known to be linear in a hidden layer, so its neurons "
            "cannot be ablated. W_U and the logits can."
        )
    residual = int(not any(cut.keeps and set(HIDDEN).intersection(cut.places) for cut in cuts))
    has_skip = not any("skip" in cut.places for cut in cuts)
    share = int(has_skip) if survey.readout.has_skip else residual
    alive, w_u = _alive(survey, cuts), survey.weights["W_U"].T
    flow = residual * alive - share  # how much of each neuron the intact logits lack

    tables, kept = {}, {part: _kept(survey, cuts, (part,), HIDDEN) for part in HIDDEN}
    for part, irreps in kept.items():
        # With the residual in the stream, the tables subtract what goes. Without, they add.
        changed = set(survey.spectrum.names) - irreps if residual else irreps
        if changed - {"trivial"} or part == "hidden_ab":
            projected = survey.spectrum.project(survey.parts[part], changed)
            tables[part] = (1 - 2 * residual) * (projected * alive) @ w_u
    mean = int("trivial" in _kept(survey, cuts, HIDDEN))
    tables["hidden_ab"] += (mean - residual) * (survey.mean * alive) @ w_u
    tables["hidden_ab"] += (mean - share) * survey.readout.b_U

    hidden = survey.mean + survey.parts["hidden_ab"]
    means = share * survey.logit_means + (hidden * flow) @ w_u + tables["hidden_ab"]
    neurons = tuple(flow.tolist()) if flow.any() else ()
    return Stream(share, neurons) if share or neurons else None, tables, means


def _kept(
    survey: Survey, cuts: Sequence[Cut], places: Sequence[str], layer: Sequence[str] = ()
) -> frozenset[str]:
    """The irreps left at these places. Keeping something elsewhere in their `layer` leaves none."""
    kept = frozenset(survey.spectrum.names)
    for cut in cuts:
        if set(places).intersection(cut.places):
            named = {survey.spectrum.group.irrep(name).name for name in cut.irreps}
            kept = kept & named if cut.keeps else kept - named
        elif cut.keeps and set(layer).intersection(cut.places):
            return frozenset()
    return kept


def _alive(survey: Survey, cuts: Sequence[Cut]) -> Float[Tensor, "h"]:
    alive = torch.ones_like(survey.mean)
    for cut in (cut for cut in cuts if "neurons" in cut.places):
        if strays := [j for j in cut.neurons if not 0 <= j < len(alive)]:
            raise GrokscopeError(f"There is no neuron {strays[0]}: they are 0 to {len(alive) - 1}.")
        named = torch.zeros_like(alive)
        named[list(cut.neurons)] = 1
        alive *= named if cut.keeps else 1 - named
    return alive


def _with_embeddings(survey: Survey, kept: Sequence[frozenset[str]]) -> Survey:
    if not survey.network.embeddings:
        raise GrokscopeError("This model's embeddings are not known, so they cannot be ablated.")
    projected = map(survey.spectrum.project, survey.network.embeddings, kept)
    return Survey(survey.network.with_embeddings(*projected), survey.spectrum, survey.train_mask)
