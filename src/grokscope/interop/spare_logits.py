"""Logits that stand for no answer, such as that of `=`. Where one wins, the model is wrong."""

from typing import Any

import numpy as np
import torch

from grokscope.interop.black_box import BlackBox
from grokscope.interop.layout import Candidate
from grokscope.interop.questions import Question
from grokscope.interop.search import input_blocks
from grokscope.results import percent


class SpareLogits:
    """Scores a model with all of its logits. `source` is the model, or a checkpoint of it."""

    def __init__(self, candidate: Candidate, table: np.ndarray, mask: np.ndarray | None) -> None:
        self._candidate, self._table, self._mask = candidate, table, mask

    def check(self, source: Any) -> None:
        """Ask which logits count, if a spare one wins on any of the task's inputs."""
        tokens, is_defined = self._candidate.tokens, self._table >= 0
        found = self._answers(source)[is_defined]
        if not len(strays := found[(found < 0) | (found >= tokens.shape.classes)]):
            return
        first, last = tokens.output_offset, tokens.outputs.stop - 1
        raise Question(
            f"The model gets {percent(float(np.mean(found == self._table[is_defined])))} of "
            f"{len(found):,} inputs right. On {len(strays):,} of them its highest logit is no "
            f"answer: logit {strays[0] + first} is one such, and the answers are logits {first} to "
            f"{last}. That cannot be analysed. If its own code reads only the answers' logits, say "
            f"so with --output-offset {first}, or in Python with output_offset={first}."
        )

    def accuracies(self, source: Any) -> dict[str, float]:
        """Return the accuracies of a row of the history."""
        is_right, is_defined = self._answers(source) == self._table, self._table >= 0
        parts = {"all": is_defined}
        if self._mask is not None:
            parts |= {"train": is_defined & self._mask, "test": is_defined & ~self._mask}
        return {
            f"{k}_accuracy": float(is_right[part].mean()) for k, part in parts.items() if part.any()
        }

    def _answers(self, source: Any) -> np.ndarray:
        """Return the winning logit for each input, counted from that of the first answer."""
        tokens = self._candidate.tokens
        choices = self._candidate.choices | {"tokens": tokens.with_all_logits()}
        network = self._candidate.layout.build(source, choices)
        run = network.logits if isinstance(network, BlackBox) else lambda x: network.run(*x).logits
        with torch.no_grad():
            winners = torch.cat([run(x).argmax(1) for x in input_blocks(network.sizes)])
        return (winners.reshape(network.sizes) - tokens.output_offset).numpy()
