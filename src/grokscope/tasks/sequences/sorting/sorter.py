"""A transformer with the token layout of the sorting task, and greedy decoding."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from grokscope.models.hooks import Hook
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.sorting.lists import Lists

ForwardPass: TypeAlias = Literal["own", "assumed", "verified", "sampled", "different"]
"""How our `Transformer` relates to the user's model. docs/reference/sorting.md defines each."""

_TOKENS = 2**14  # at a time, which bounds the memory and keeps the work in the cache


@dataclass(frozen=True, eq=False)
class Sorter:
    model: Transformer
    start: int | None
    """The START token, if there is one."""
    mid: int
    forward_pass: ForwardPass = "own"
    module: Callable[[Tensor], Tensor] | None = None
    """The user's own forward pass, if `model` was rebuilt from it. It gives all the answers."""

    @classmethod
    def of_paper(cls, model: Transformer) -> Self:
        return cls(model, start=len(model.W_E) - 2, mid=len(model.W_E) - 1)

    @property
    def offset(self) -> int:
        """The position of the list's first value."""
        return int(self.start is not None)

    def labels(self, tokens: Iterable[int]) -> list[str]:
        names = {self.start: "START", self.mid: "MID"}
        return [names.get(token, str(token)) for token in tokens]

    def prompt(self, lists: Int[Tensor, "lists length"]) -> Int[Tensor, "lists pos"]:
        start = lists.new_full((len(lists), self.offset), self.start or 0)
        return torch.cat([start, lists, lists.new_full((len(lists), 1), self.mid)], 1)

    def sequence(self, lists: Int[Tensor, "lists length"]) -> Int[Tensor, "lists pos"]:
        """Return the prompt followed by the sorted list without its last value."""
        return torch.cat([self.prompt(lists), lists.sort().values[:, :-1]], 1)

    def logits(
        self, tokens: Int[Tensor, "lists pos"], count: int
    ) -> Float[Tensor, "lists count vocab"]:
        """Return the logits at the last `count` positions, each given the tokens up to it."""
        if self.module and self.forward_pass == "different":  # it may look at later tokens
            stops = range(tokens.shape[1] - count + 1, tokens.shape[1] + 1)
            return torch.stack([self.module(tokens[:, :stop])[:, -1] for stop in stops], 1)
        if self.module:
            return self.module(tokens)[:, -count:]
        # Decoding wants one position, and unembedding the others would be most of its work.
        with self.model.ln_final.register_forward_pre_hook(lambda _, x: x[0][:, -count:]):
            logits: Tensor = self.model(tokens)
        return logits

    def is_right(self, lists: Int[Tensor, "lists length"]) -> Bool[Tensor, "lists length"]:
        """Return whether each value of the answer is predicted, given the right ones before it."""
        return self.continues(self.prompt(lists), lists.sort().values)

    def answer(self, lists: Int[Tensor, "lists length"]) -> Int[Tensor, "lists length"]:
        """Return the greedy output. Only lists with a wrong prediction need to be decoded."""
        answers, wrong = lists.sort().values, ~self.is_right(lists).all(1)
        if wrong.any():
            answers[wrong] = self.decode(self.prompt(lists[wrong]), lists.shape[1])
        return answers

    def continues(
        self,
        prompt: Int[Tensor, "lists pos"],
        answers: Int[Tensor, "lists count"],
        positions: Int[Tensor, "lists pos"] | None = None,
    ) -> Bool[Tensor, "lists count"]:
        """Return whether each value of `answers` is predicted after a prompt at `positions`."""
        tokens = torch.cat([prompt, answers[:, :-1]], 1)
        return self._predictions(tokens, answers.shape[1], positions) == answers

    def decode(
        self,
        prompt: Int[Tensor, "lists pos"],
        count: int,
        positions: Int[Tensor, "lists pos"] | None = None,
    ) -> Int[Tensor, "lists count"]:
        for _ in range(count):
            prompt = torch.cat([prompt, self._predictions(prompt, 1, positions)], 1)
        return prompt[:, -count:]

    def _predictions(self, tokens: Tensor, count: int, positions: Tensor | None) -> Tensor:
        """Return the last `count` argmaxes. Tokens beyond `positions` take the next positions."""
        if positions is not None:
            steps = torch.ones_like(tokens[:, positions.shape[1] :]).cumsum(1)
            positions = torch.cat([positions, positions[:, -1:] + steps], 1)
        choices = []
        for rows in batches(tokens):
            with self.model.hooks([] if positions is None else [self._moved_to(positions[rows])]):
                choices.append(self.logits(tokens[rows], count).argmax(-1))
        return torch.cat(choices)

    def _moved_to(self, positions: Int[Tensor, "lists pos"]) -> tuple[str, Hook]:
        """Return a hook that gives the tokens the embeddings of these positions."""
        moved = self.model.positions(int(positions.max()) + 1)[positions]
        return "hook_pos_embed", lambda _, hook: moved


def batches(tokens: Int[Tensor, "lists pos"]) -> Iterator[slice]:
    """Yield the rows to run together."""
    size = max(1, _TOKENS // tokens.shape[1])
    return (slice(i, i + size) for i in range(0, len(tokens), size))


def sorts(sorter: Sorter, lists: Lists) -> np.ndarray:
    """Return whether greedy decoding sorts each list, from one teacher-forced pass."""
    return sorter.is_right(torch.from_numpy(lists)).all(1).numpy()
