"""Scoring any model in PyTorch. Variants that differ only after the last neurons share a pass."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.edits import Edit, Rows
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.forward import Forward, Model, is_inner
from grokscope.analyses.causal.scoring import Scored, batch_size, score_logits
from grokscope.analyses.causal.shifts import score_shifts
from grokscope.analyses.causal.variants import Variant, by_edits

_FEWEST_SHIFTS = 4  # fewer are quicker to score one at a time
_MOST_PADDING = 3  # times the batch
_LEAST_WIDTH = 256  # a model has activations besides those that we see


class PlainScorer:
    threads = 1  # as a user's module may require

    def __init__(self, model: Model, examples: Examples, variants: Sequence[Variant]) -> None:
        self.forward, self._variants = Forward(model), variants
        first = self.forward.activations(next(examples.batches(2)))
        width = max(first.logits[0].numel(), first.hidden[0].numel(), _LEAST_WIDTH)
        self.batch_size = batch_size(width)
        self._rows = [
            [Rows(table[:].to(first.logits), key) for key, table in variant.tables.items()]
            for variant in variants
        ]

    def __call__(self, batch: Examples) -> Scored:
        scores: dict[int, Tensor] = {}
        intact = None
        for edits, members in by_edits(self._variants).items():
            if edits is None:
                scores |= self._score(None, members, batch)
                continue
            if any(map(is_inner, edits)):
                activations = self.forward.activations(batch, edits)
            else:
                activations = intact = intact or self.forward.activations(batch)
            logits = self.forward.logits(activations, batch, edits)
            scores |= self._score(_centred(logits, edits), members, batch)
        return Scored(torch.stack([scores[i] for i in range(len(scores))]))

    def _score(
        self, logits: Tensor | None, members: list[int], batch: Examples
    ) -> dict[int, Float[Tensor, "batch 3"]]:
        scores = {} if logits is None else self._score_shifts(logits, members, batch)
        for i in (i for i in members if i not in scores):
            first, *others = [*([] if logits is None else [logits]), *self._picked(i, batch)]
            total = sum(others, first) if others else first.clone()
            scores[i] = score_logits(total, batch.targets)
        return scores

    def _picked(self, variant: int, batch: Examples) -> list[Tensor]:
        return [rows.pick(batch) for rows in self._rows[variant]]

    def _score_shifts(
        self, logits: Tensor, members: list[int], batch: Examples
    ) -> dict[int, Float[Tensor, "batch 3"]]:
        shifts = [i for i in members if self._variants[i].is_shift]
        if len(shifts) < _FEWEST_SHIFTS:
            return {}
        targets, counts = batch.targets.unique_consecutive(return_counts=True)  # type: ignore[no-untyped-call]
        steps = torch.arange(int(counts.max()), device="cpu")
        if len(targets) * len(steps) > _MOST_PADDING * len(batch):
            return {}
        # A row for each target, in which a short one repeats its last example.
        index = (counts.cumsum(0) - counts)[:, None] + steps.minimum(counts[:, None] - 1)
        rows = torch.stack([self._rows[i][0].table[:][targets] for i in shifts], 1)
        grid = torch.unflatten(logits.index_select(0, index.flatten()), 0, index.shape)
        scored = score_shifts(grid, rows, targets)[steps < counts[:, None]]
        return dict(zip(shifts, scored.unbind(1), strict=True))


def _centred(logits: Tensor, edits: Sequence[Edit]) -> Tensor:
    """A tie is judged by the size of the logits. An edit may leave only their mean to show that."""
    return logits if edits else logits - logits.mean(-1, keepdim=True)
