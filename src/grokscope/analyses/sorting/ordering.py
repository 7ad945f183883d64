"""Ordering heads: where attention goes while the answer is written, and whether that matters."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from grokscope.analyses.causal.edits import Replace, Rows
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.sorting.result import EqualValues, Interventions, SortingHead
from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter

NEEDED = 0.5
"""A head is needed if ablating it leaves at most this share of the accuracy."""

_MAX_OFFSET = 12  # ranks and distances on either side that are tabulated


class AttentionSummary:
    """All heads' attention from the positions that write the answer, given the right answer."""

    def __init__(self, sorter: Sorter, lists: Lists) -> None:
        self.sorter, self.lists = sorter, torch.from_numpy(lists)
        self.answers, self.length = self.lists.sort().values, lists.shape[1]
        self.inputs = slice(sorter.offset, sorter.offset + self.length)
        names = {f"blocks.{i}.attn.hook_pattern": i for i in range(len(sorter.model.layers))}
        tokens, outputs = sorter.sequence(self.lists), map(_output, names.values())
        targets = pad(self.answers, (tokens.shape[1] - self.length, 0), value=-100)
        self.examples = Examples((tokens,), targets)
        logits, cache = sorter.model.run_with_cache(tokens, names_filter=[*names, *outputs])
        self._mean_outputs = [cache[_output(layer)].mean(0) for layer in names.values()]
        self.logits = logits[:, -self.length :]
        self.patterns: dict[tuple[int, int], Float[Tensor, "lists step pos"]] = {
            (layer, head): pattern[:, -self.length :]
            for name, layer in names.items()
            for head, pattern in enumerate(cache[name].unbind(1))
        }

    @cached_property
    def is_next(self) -> Bool[Tensor, "lists step input"]:
        return self.lists[:, None, :] == self.answers[:, :, None]

    @cached_property
    def visible(self) -> Bool[Tensor, "step pos"]:
        width = self.examples.inputs[0].shape[1]
        return self.lists.new_ones(self.length, width, dtype=torch.bool).tril(width - self.length)

    @property
    def chance(self) -> float:
        return float((self.is_next.sum(-1) / self.visible.sum(-1)).mean())

    def on_list(self, layer: int, head: int) -> Float[Tensor, "lists step input"]:
        return self.patterns[layer, head][..., self.inputs]

    def score(self, layer: int, head: int) -> float:
        on_next = (self.on_list(layer, head) * self.is_next).sum(-1)
        return min(1.0, float(on_next.double().mean()))

    def ablation(self, layer: int, head: int) -> Replace:
        """Replace a head's output by its mean at each position."""
        return Replace(_output(layer), self._mean_outputs[layer][:, head], at=(slice(None), head))


def _output(layer: int) -> str:
    return f"blocks.{layer}.attn.hook_z"


def heads(sorter: Sorter, sampler: ListSampler, most: int = 1000) -> list[SortingHead]:
    count = sample_size(sampler, most)
    summary = AttentionSummary(sorter, sampler.sample("test", count * len(sampler.lengths))[-1])
    repeated = sampler.hard_cases(count).get("repeats")
    on_repeats = None if repeated is None else AttentionSummary(sorter, repeated)
    return [_head(summary, on_repeats, *place) for place in summary.patterns]


def _head(
    summary: AttentionSummary, on_repeats: AttentionSummary | None, layer: int, head: int
) -> SortingHead:
    attention = summary.on_list(layer, head)
    on_next = attention * summary.is_next
    by_step = on_next.sum(-1).mean(0).tolist()
    strongest = summary.patterns[layer, head].amax(-1)
    ranks = summary.lists.argsort(stable=True).argsort()
    steps = torch.arange(summary.length, device="cpu")
    distances = summary.lists[:, None, :] - summary.answers[:, :-1, None]
    return SortingHead(
        layer=layer,
        head=head,
        lists=len(summary.lists),
        ordering_score=summary.score(layer, head),
        chance=summary.chance,
        top_share=float((on_next.amax(-1) == strongest).double().mean()),
        mid_to_minimum=by_step[0],
        by_step=by_step,
        by_position=on_next.sum(1).mean(0).tolist(),
        by_rank=_means(attention, ranks[:, None, :] - steps[:, None]),
        by_distance=_means(attention[:, 1:], distances),
        equal_values=_equal_values(on_repeats, layer, head) if on_repeats else None,
        interventions=_interventions(summary, layer, head),
    )


def _means(attention: Tensor, keys: Tensor) -> dict[int, float]:
    near = keys.abs() <= _MAX_OFFSET
    bins = (keys[near] + _MAX_OFFSET).numpy()
    counts, sums = np.bincount(bins), np.bincount(bins, attention[near].numpy())
    return {int(key) - _MAX_OFFSET: sums[key] / counts[key] for key in np.flatnonzero(counts)}


def _equal_values(summary: AttentionSummary, layer: int, head: int) -> EqualValues:
    attention, is_equal = summary.on_list(layer, head)[:, 1:], summary.is_next[:, :-1]
    is_due = summary.answers[:, 1:] == summary.answers[:, :-1]
    is_copy = is_equal & (is_equal.sum(-1, keepdim=True) > 1)
    total = (attention * is_equal).sum(-1)
    sums, counts = (attention * is_copy).sum((0, 1)), is_copy.sum((0, 1))
    return EqualValues(
        when_due=float(total[is_due].mean()),
        when_done=float(total[~is_due].mean().nan_to_num()),
        by_position=[float(s / n) if n else None for s, n in zip(sums, counts, strict=True)],
    )


def _interventions(summary: AttentionSummary, layer: int, head: int) -> Interventions:
    def attending_to(keys: Tensor) -> list[Replace]:
        even = (keys / keys.sum(-1, keepdim=True)).expand(len(summary.lists), -1, -1)
        at = head, slice(-summary.length, None)
        return [Replace(f"blocks.{layer}.attn.hook_pattern", Rows(even, "example"), at=at)]

    ideal = torch.zeros_like(summary.patterns[layer, head])
    ideal[..., summary.inputs] = summary.is_next
    variants = {
        "intact": [],
        "ablated": [summary.ablation(layer, head)],
        "ideal_pattern": attending_to(ideal),
        "uniform_pattern": attending_to(summary.visible),
    }
    scores = zip(
        variants, score(summary.sorter.model, summary.examples, *variants.values()), strict=True
    )
    return Interventions(**{name: found.accuracy.all for name, found in scores})
