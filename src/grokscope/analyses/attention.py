"""Where a transformer's heads look on one sequence, for the page's replay of training."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float, Int

from grokscope.analyses.base import Analyser, Curves, Known, Measured, Section
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.transformer import Transformer
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.sorting.task import SortingTask
from grokscope.tasks.tables.task import FixedTask

if TYPE_CHECKING:
    from grokscope.figures.figure import Figure

_HEADS, _TOKENS = 3, 32  # at most


class AttentionPatterns(Analyser):
    title = "Attention"

    def needs(self, task: Task) -> bool:
        return not isinstance(task, FixedTask | SortingTask)  # they draw their own

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        return Measured({})

    def section(
        self, result: Any, subject: SequenceSubject, curves: Curves | None, examples: Any
    ) -> Section:
        if not (isinstance(subject.model, Transformer) and subject.model.layers):
            return Section({})
        fresh = subject.samples.fresh
        row = np.argsort(fresh.lengths, kind="stable")[len(fresh) // 2]
        tokens = fresh.tokens[row, : min(fresh.lengths[row], _TOKENS)]
        words, final = Labels.of(subject).of_input(tokens), _patterns(subject, tokens)
        heads = sorted(sorted(final, key=lambda head: -final[head].max(1).mean())[:_HEADS])
        which = f"the {_HEADS} most focused of its {len(final)} heads"
        start = "the start of " * bool(fresh.lengths[row] > _TOKENS)

        def draw(model: SequenceSubject) -> list["Figure"]:
            patterns = _patterns(model, tokens)
            return [_figure(head, patterns[head], words) for head in heads]

        sentence = (
            "At each position, an attention head reads from some of the tokens so far. These maps "
            f"show {which if len(final) > _HEADS else 'each head'} on {start}one sequence. A head "
            "is named by its layer and its place in it."
        )
        return Section({"evidence": draw(subject)}, sentences={"evidence": [sentence]}, frames=draw)


@torch.no_grad()
def _patterns(
    subject: SequenceSubject, tokens: Int[np.ndarray, "pos"]
) -> dict[str, Float[np.ndarray, "query key"]]:
    model = subject.model
    assert isinstance(model, Transformer)
    names = [f"blocks.{layer}.attn.hook_pattern" for layer in range(len(model.layers))]
    _, cache = model.run_with_cache(torch.tensor(tokens).long()[None], names_filter=names)
    return {
        f"{layer}.{head}": pattern.double().numpy()
        for layer, name in enumerate(names)
        for head, pattern in enumerate(cache[name][0])
    }


def _figure(head: str, pattern: Float[np.ndarray, "query key"], words: list[str]) -> "Figure":
    from grokscope.figures.figure import Figure  # a sweep's workers draw nothing
    from grokscope.figures.heatmap import heatmap

    labels = [f"{word} (position {place})" for place, word in enumerate(words)]
    ticks = {place: word[:9] for place, word in enumerate(words)}
    table = pd.DataFrame(pattern, labels, labels)
    plot = heatmap(table, "At this token", "It reads from", limit=1, ticks=(ticks, ticks))
    return Figure(f"attention-{head}", plot, f"Head {head}. Red is where it looks.")
