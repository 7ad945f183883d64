"""A transformer, seen as a sorter of lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.models.transformer import Transformer

_TOKENS = 2**14  # at a time, which bounds the memory and keeps the work in the cache


@dataclass(frozen=True, eq=False)
class Sorter:
    model: Transformer
    start: int | None
    """The START token, if there is one."""
    mid: int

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
        """The prompt and the right answer, but for its last value, which nothing follows."""
        return torch.cat([self.prompt(lists), lists.sort().values[:, :-1]], 1)

    def logits(self, lists: Int[Tensor, "lists length"]) -> Float[Tensor, "lists length vocab"]:
        """For each value of the answer, given the right ones before it."""
        return last_logits(self.model, self.sequence(lists), lists.shape[1])

    def is_right(self, lists: Int[Tensor, "lists length"]) -> Bool[Tensor, "lists length"]:
        """For each value of the answer, given the right ones before it."""
        return self.continues(self.prompt(lists), lists.sort().values)

    def answer(self, lists: Int[Tensor, "lists length"]) -> Int[Tensor, "lists length"]:
        """By greedy decoding, which only the lists that go wrong need."""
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
        """As `is_right`, for any prompt. Its tokens can be put at other `positions`."""
        tokens = torch.cat([prompt, answers[:, :-1]], 1)
        return self._choices(tokens, answers.shape[1], positions) == answers

    def decode(
        self,
        prompt: Int[Tensor, "lists pos"],
        count: int,
        positions: Int[Tensor, "lists pos"] | None = None,
    ) -> Int[Tensor, "lists count"]:
        for _ in range(count):
            prompt = torch.cat([prompt, self._choices(prompt, 1, positions)], 1)
        return prompt[:, -count:]

    def _choices(self, tokens: Tensor, count: int, positions: Tensor | None) -> Tensor:
        """Any tokens beyond `positions` follow on from the last of them."""
        if positions is not None:
            steps = torch.ones_like(tokens[:, positions.shape[1] :]).cumsum(1)
            positions = torch.cat([positions, positions[:, -1:] + steps], 1)
        size, choices = max(1, _TOKENS // tokens.shape[1]), []
        for rows in (slice(i, i + size) for i in range(0, len(tokens), size)):
            places = None if positions is None else positions[rows]
            choices.append(last_logits(self.model, tokens[rows], count, places).argmax(-1))
        return torch.cat(choices)


def last_logits(
    model: Transformer,
    tokens: Int[Tensor, "batch pos"],
    count: int,
    positions: Int[Tensor, "batch pos"] | None = None,
) -> Float[Tensor, "batch count vocab"]:
    """`model(tokens)[:, -count:]`, with no work for other positions in the last layer."""
    blocks, length = model.layers, tokens.shape[1]
    if positions is None:
        positions = torch.arange(length, device=tokens.device)[None]
        table = model.positions(length)
    else:
        table = model.positions(int(positions.max()) + 1)
    needed = slice(None if blocks else -count, None)
    resid = embedding(tokens[:, needed], model.W_E) + embedding(positions[:, needed], table)
    for block in blocks[:-1]:
        resid = block(resid)
    if blocks:
        last, attn = blocks[-1], blocks[-1].attn
        x = last.ln1(resid)
        q, k, v = attn.query(x[:, -count:]) * attn.scale, attn.key(x), attn.value(x)
        future = resid.new_full((count, length), -torch.inf).triu(length - count + 1)
        pattern = (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) + future).softmax(-1)
        resid = resid[:, -count:] + attn.output((pattern @ v.transpose(1, 2)).transpose(1, 2))
        if last.mlp:
            resid = resid + last.mlp(last.ln2(resid))
    logits: Tensor = model.unembed(model.ln_final(resid))
    return logits
