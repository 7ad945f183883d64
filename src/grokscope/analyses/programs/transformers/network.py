"""What the search for a program asks of a transformer, be it ours or any module with attention."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.programs.transformers.variables import Head
from grokscope.tasks.sequences.examples import SequenceExamples

Embedding: TypeAlias = Literal["token", "position"]
Change: TypeAlias = Callable[[Tensor], Tensor]

_TOKENS = 2**10  # at a time: few, so that little of a batch is padding
_OWN_EMBEDDINGS = ("hook_embed", "hook_pos_embed")


class Network:
    def __init__(self, inside: Inside, tokens: np.ndarray, *, is_causal: bool) -> None:
        """`tokens` are some of its inputs."""
        self._inside, self._tokens, self.is_causal = inside, tokens[:8], is_causal
        self._layers = inside.attention_layers
        self.heads = [
            Head(layer, number)
            for layer in self._layers
            for number in range(inside.place(head_place(layer)).heads)
        ]

    @cached_property
    def embeddings(self) -> dict[Embedding, str]:
        """The places that embed the tokens and the positions, where the module has such."""
        parts = self._inside.module.named_modules()
        names = [*_OWN_EMBEDDINGS, *(name for name, x in parts if isinstance(x, nn.Embedding))]
        places = self._inside.hooks.places
        names = [x for x in names if x in places and places[x].axes == ("position", "neuron")]
        usual, rolled = (self.activations(np.roll(self._tokens, x, 1), names) for x in (0, 1))
        found: dict[Embedding, str] = {}
        for name in names:
            if torch.equal(usual[name].roll(1, 1), rolled[name]):
                if usual[name].any():
                    found.setdefault("token", name)
            elif torch.equal(usual[name], rolled[name]):
                found.setdefault("position", name)
        return found

    def batches(self, examples: SequenceExamples) -> list[tuple[np.ndarray, int]]:
        """Return groups of examples of about equal length, each with the width that it needs."""
        full, lengths = examples.width, examples.lengths
        order, size = lengths.argsort(kind="stable"), max(1, _TOKENS // full)
        groups = np.split(order, range(size, len(order), size))
        return [(rows, int(lengths[rows].max()) if self.is_causal else full) for rows in groups]

    @torch.no_grad()
    def logits(self, tokens: np.ndarray, changes: Mapping[str, Change] = {}) -> Tensor:
        inputs = [torch.tensor(tokens).long()]
        return self._inside.visiting(inputs, changes, lambda x, y: changes[x](y)).float()

    def activations(self, tokens: np.ndarray, names: Sequence[str]) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}

        def note(name: str) -> Change:
            return lambda value: found.setdefault(name, value).clone()

        self.logits(tokens, {name: note(name) for name in names})
        return found

    def patterns(self, tokens: np.ndarray) -> list[np.ndarray]:
        """Return each layer's attention, as [head, example, query, key]."""
        names = [head_place(layer, "pattern") for layer in self._layers]
        found = self.activations(tokens, names)
        return [found[name].float().transpose(0, 1).contiguous().numpy() for name in names]

    def effects(self, tokens: np.ndarray, is_asked: np.ndarray) -> dict[Head, float]:
        """Return how far the logits move when each head's output is replaced by its mean."""

        def effect(head: Head) -> float:
            def flatten(z: Tensor) -> Tensor:
                z = z.clone()
                z[:, :, head.number] = z[:, :, head.number].mean((0, 1))
                return z

            change = self.logits(tokens, {head_place(head.layer): flatten}) - usual
            return float(change[torch.from_numpy(is_asked)].nan_to_num(0, 0, 0).std(-1).mean())

        if len(self.heads) == 1:
            return {self.heads[0]: 1}
        usual = self.logits(tokens)
        return {head: effect(head) for head in self.heads}


def decided(examples: SequenceExamples, logits: Tensor) -> np.ndarray:
    answers = examples.answers(logits.numpy())
    return answers[..., : examples.targets.shape[2]] if examples.has_sets else answers
