"""Logits that stand for no answer, such as that of `=`. Where one wins, the model is wrong."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from grokscope.interop.black_box import BlackBox
from grokscope.interop.layout import Candidate
from grokscope.interop.questions import Question
from grokscope.interop.search import input_blocks, labels_of
from grokscope.results import percent

COUNTED = (
    "The model has logits that stand for no answer. Its accuracy and loss count them, and the "
    "losses after ablations do not."
)


class SpareLogits:
    """Scores a model with all of its logits. `source` is the model, or a checkpoint of it."""

    def __init__(self, candidate: Candidate, table: np.ndarray, mask: np.ndarray | None) -> None:
        self._candidate, self._table, self._mask = candidate, table, mask

    def check(self, source: Any) -> dict[str, float]:
        """Return the `scores`. If a spare logit wins on any input, ask which logits count."""
        tokens, is_defined = self._candidate.tokens, self._table >= 0
        answers, losses = self._run(source)
        found = answers[is_defined]
        if not len(strays := found[(found < 0) | (found >= tokens.shape.classes)]):
            return self._means(answers, losses)
        first, last = tokens.output_offset, tokens.outputs.stop - 1
        raise Question(
            f"The model gets {percent(float(np.mean(found == self._table[is_defined])))} of "
            f"{len(found):,} inputs right. On {len(strays):,} of them its highest logit is no "
            f"answer: logit {strays[0] + first} is one such, and the answers are logits {first} to "
            f"{last}. That cannot be analysed. If its own code reads only the answers' logits, say "
            f"so with --output-offset {first}, or in Python with output_offset={first}."
        )

    def scores(self, source: Any) -> dict[str, float]:
        """Return the accuracies and losses of a row of the history."""
        return self._means(*self._run(source))

    def _means(self, answers: np.ndarray, losses: np.ndarray) -> dict[str, float]:
        parts = {"all": (is_defined := self._table >= 0)}
        if self._mask is not None:
            parts |= {"train": is_defined & self._mask, "test": is_defined & ~self._mask}
        return {
            f"{name}_{measure}": float(values[part].mean())
            for measure, values in (("accuracy", answers == self._table), ("loss", losses))
            for name, part in parts.items()
            if part.any()
        }

    def _run(self, source: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each input's winning logit, counted from the first answer's, and its loss."""
        tokens = self._candidate.tokens
        choices = self._candidate.choices | {"tokens": tokens.with_all_logits()}
        network = self._candidate.layout.build(source, choices)
        run = network.logits if isinstance(network, BlackBox) else lambda x: network.run(*x).logits
        winners, losses = [], []
        for inputs in input_blocks(network.sizes):
            with torch.no_grad():
                logits = run(inputs).double()
            labels = labels_of(self._table, inputs).clamp(min=0) + tokens.output_offset
            winners.append(logits.argmax(1) - tokens.output_offset)
            losses.append(cross_entropy(logits, labels, reduction="none"))
        return torch.cat(winners).view(network.sizes).numpy(), torch.cat(losses).view(
            network.sizes
        ).numpy()
