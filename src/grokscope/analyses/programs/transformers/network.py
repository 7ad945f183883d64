"""What the search for a program asks of the transformer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from grokscope.analyses.programs.transformers.variables import Head
from grokscope.models.hooks import Hook
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import SequenceExamples

_TOKENS = 2**10  # at a time: few, so that little of a batch is padding


def output_hook(layer: int) -> str:
    return f"blocks.{layer}.attn.hook_z"


class Network:
    def __init__(self, model: Transformer) -> None:
        self.model = model
        self.heads = [
            Head(layer, number)
            for layer, block in enumerate(model.layers)
            for number in range(len(block.attn.W_Q))
        ]

    def batches(self, examples: SequenceExamples) -> list[tuple[np.ndarray, int]]:
        """Return groups of examples of about equal length, each with the width that it needs."""
        full, lengths = examples.tokens.shape[1], examples.lengths
        order, size = lengths.argsort(kind="stable"), max(1, _TOKENS // full)
        is_padded = len({*lengths}) > 1
        groups = np.split(order, range(size, len(order), size))
        return [(rows, int(lengths[rows].max()) if is_padded else full) for rows in groups]

    @torch.no_grad()
    def logits(self, tokens: np.ndarray, hooks: Sequence[tuple[str, Hook]] = ()) -> Tensor:
        return self.model.run_with_hooks(torch.tensor(tokens).long(), fwd_hooks=hooks).float()

    @torch.no_grad()
    def activations(self, tokens: np.ndarray, names: Sequence[str]) -> dict[str, Tensor]:
        return self.model.run_with_cache(torch.tensor(tokens).long(), names_filter=names)[1]

    def patterns(self, tokens: np.ndarray) -> list[np.ndarray]:
        """Return each layer's attention, as [head, example, query, key]."""
        names = [f"blocks.{layer}.attn.hook_pattern" for layer in range(len(self.model.layers))]
        found = self.activations(tokens, names)
        return [found[name].float().transpose(0, 1).contiguous().numpy() for name in names]

    def effects(self, tokens: np.ndarray, is_asked: np.ndarray) -> dict[Head, float]:
        """Return how far the logits move when each head's output is replaced by its mean."""

        def effect(head: Head) -> float:
            def flatten(z: Tensor, hook: object) -> Tensor:
                z = z.clone()
                z[:, :, head.number] = z[:, :, head.number].mean((0, 1))
                return z

            change = self.logits(tokens, [(output_hook(head.layer), flatten)]) - usual
            return float(change[torch.from_numpy(is_asked)].std(-1).mean())

        if len(self.heads) == 1:
            return {self.heads[0]: 1}
        usual = self.logits(tokens)
        return {head: effect(head) for head in self.heads}


def decided(examples: SequenceExamples, logits: Tensor) -> np.ndarray:
    answers = examples.answers(logits.numpy())
    return answers[..., : examples.targets.shape[2]] if examples.has_sets else answers
