"""Swap one of a program's variables, both in the program and inside the network."""

import re
from collections.abc import Mapping, Sequence, Set
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.programs.expressions import evaluate, leaves, parse
from grokscope.analyses.programs.finder import Swapped
from grokscope.analyses.programs.helpers.attention import attend, key, query
from grokscope.analyses.programs.program import Program, Step
from grokscope.analyses.programs.transformers.contributions import Contribution, contribution
from grokscope.analyses.programs.transformers.network import Change, Embedding, Network, decided
from grokscope.analyses.programs.transformers.variables import Head
from grokscope.tasks.sequences.examples import SequenceExamples

Place: TypeAlias = tuple[Head, ...] | Embedding

_AT_QUERY = re.compile(r"query\([^()]*\)")
_FITTED = 6000  # positions, at which a variable's part of a head's output is fitted


class Swap(NamedTuple):
    """One variable's values before and after, and the donors' inputs that gave them."""

    name: str
    place: Place
    base: SequenceExamples
    given: dict[str, np.ndarray]
    where: np.ndarray
    before: dict[str, Any]
    after: dict[str, Any]
    """All the program's variables, once this one is swapped."""


class Swaps:
    """A head's variable is swapped where the program reads it, and an embedding at one position.

    The control makes a change of the same length at the same place, in a random direction.
    """

    def __init__(
        self,
        network: Network,
        program: Program,
        examples: SequenceExamples,
        is_input: np.ndarray,
        symbols: Sequence[int],
        described: Mapping[str, Set[Head]],
    ) -> None:
        """It may fit on `examples`. `described` has the heads that hold nothing but a variable."""
        self._described = described
        self._network, self._program, self._symbols = network, program, symbols
        count = max(1, int(_FITTED / is_input.sum(1).mean()))
        self._examples, self._is_input = examples[:count], is_input[:count]
        self._outputs = cache(lambda at: network.activations(self._examples.tokens, [at])[at])
        self._contributions = cache(self._fit_contributions)

    def swap(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> Swapped:
        swap = self.prepare(name, place, base, donors)
        network, control = (self.network_answers(swap, is_control=x) for x in (False, True))
        return Swapped(network, control, self._program_answers(swap)[0])

    def accuracy(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> float:
        """Return the share of the program's changed answers that the network gives too."""
        swap = self.prepare(name, place, base, donors)
        expected, is_changed = self._program_answers(swap)
        is_same = ~_differ(self.network_answers(swap), expected)
        return float(is_same[is_changed].sum() / max(1, is_changed.sum()))

    def prepare(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> Swap:
        given, where = self._donated(name, place, base, donors)
        before = self._values(inputs := _inputs(base.tokens))
        value = np.where(where, self._values(given)[name], before[name])
        return Swap(name, place, base, given, where, before, self._values(inputs, {name: value}))

    def network_answers(self, swap: Swap, *, is_control: bool = False) -> np.ndarray:
        base, answers = swap.base, np.zeros_like(swap.base.targets)
        for rows, width in self._network.batches(base):
            changes = {
                name: partial(_applied, change, is_control)
                for name, change in self._changes(swap, rows, width).items()
            }
            logits = self._network.logits(base.tokens[rows, :width], changes)
            answers[rows, :width] = decided(base, logits)
        return answers

    def _donated(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the donors' tokens and positions, and where they are swapped in."""
        rng, tokens = np.random.default_rng(0), donors.tokens
        positions = _inputs(tokens)["position"]
        where = base.is_asked | self._is_read_from_afar(name)
        if isinstance(place, str):
            where = positions == (rng.random(tokens.shape) * base.is_asked).argmax(1)[:, None]
        if place == "position":
            # Another position of the same token makes an input that could have occurred.
            others = attend(
                key(base.tokens) == query(base.tokens), positions, prefer=rng.random(tokens.shape)
            )
            return {"token": base.tokens, "position": others}, where
        if (tokens == base.tokens).all(1).mean() > 0.5:  # the task has one input of each length
            drawn = rng.choice(self._symbols, tokens.shape)
            tokens = np.where(np.isin(tokens, self._symbols), drawn, tokens)
        own, given = self._values(_inputs(base.tokens)), self._values(_inputs(tokens))[name]
        if not (self._network.is_causal or isinstance(place, str) or np.ptp(given, axis=-1).any()):
            where = np.ones_like(where)  # every position holds it, and the answer may pool them
        answers = self._values(_inputs(base.tokens), {name: given})["answer"]
        if not _differ(answers, own["answer"])[base.is_asked].any():
            # Only the length changes what this variable does, so donors must be a little longer.
            order = base.lengths.argsort(kind="stable")
            ranks = np.searchsorted(base.lengths[order], base.lengths, side="right")
            longer = base[order[np.minimum(ranks, len(base) - 1)]]
            tokens, where = longer.tokens, where & base.is_asked & longer.is_asked
        return {"token": tokens, "position": positions}, where

    def _program_answers(self, swap: Swap) -> tuple[np.ndarray, np.ndarray]:
        """Return the answers after the swap, and which of them it has changed.

        Where the swap makes a head fetch a token that it never fetches on real inputs, or none, the
        program says nothing about the network. Such answers are left alone, so they do not count.
        """
        base, before, expected = swap.base, swap.before["answer"], swap.after["answer"]
        is_changed = _differ(before, expected) & base.is_asked
        for step in (one for one in self._program.steps if one.head is not None):
            if (fetched := swap.before[step.name]).shape == swap.where.shape:
                is_changed &= np.isin(swap.after[step.name], fetched[base.is_asked])
        takes = query(is_changed) if base.has_sets else is_changed
        return np.where(takes, expected, before), is_changed

    def _values(self, inputs: Mapping[str, Any], fixed: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Run the program on a whole batch."""
        values = {**self._program.stored, **inputs, **fixed}
        for step in (one for one in self._program.steps if one.name not in fixed):
            values[step.name] = evaluate(parse(step.expression), values)
        return values

    def _downstream(self, name: str) -> list[Step]:
        """Return the steps that depend on a variable."""
        names, found = {name}, []
        for step in self._program.steps:
            if names.intersection(leaves(parse(step.expression), "name")):
                names.add(step.name)
                found.append(step)
        return found

    def _is_read_from_afar(self, name: str) -> bool:
        """Whether a later head reads it at other positions than its own."""
        later = self._downstream(name)
        names = {name, *(one.name for one in later)}
        heads = (x.expression for x in later if x.expression.startswith(("attend(", "count(")))
        return any(names & {*re.findall(r"\w+", _AT_QUERY.sub("", one))} for one in heads)

    def _fit_contributions(self, name: str, at: str) -> list[Contribution | None]:
        """Return one for the prompt, and one for the positions at which an answer is asked."""
        values, outputs = self._values(_inputs(self._examples.tokens)), self._outputs(at).float()
        related = {name, *(one.name for one in self._downstream(name))}
        others = ["token"] + [
            step.name
            for step in self._program.steps
            if step.head is not None
            and step.name not in related
            and name not in (one.name for one in self._downstream(step.name))
        ]

        def fit(there: np.ndarray) -> Contribution:
            own, *rest = (values[one][..., there].T for one in (name, *others))
            return contribution(outputs.numpy()[there], own, rest)

        is_asked = self._examples.is_asked
        return [fit(x) if x.any() else None for x in (self._is_input & ~is_asked, is_asked)]

    def _changes(self, swap: Swap, rows: np.ndarray, width: int) -> dict[str, Change]:
        """Return, for each activation of one batch, a function that gives what to add to it."""
        place, tokens = swap.place, swap.given["token"][rows, :width]
        if isinstance(place, tuple):
            names = sorted({head_place(head.layer) for head in place})
            donated = self._network.activations(tokens, names)
            return {at: self._head_change(swap, at, donated[at], rows, width) for at in names}
        at = self._network.embeddings[place]
        new = self._network.activations(tokens, [at])[at]
        new = new[0][swap.given["position"][rows, :width]] if place == "position" else new
        return {at: lambda old: (new - old) * torch.tensor(swap.where[rows, :width, None])}

    def _head_change(
        self, swap: Swap, at: str, donated: Tensor, rows: np.ndarray, width: int
    ) -> Change:
        assert isinstance(swap.place, tuple)
        heads = [head for head in swap.place if head_place(head.layer) == at]
        every = np.arange(donated.shape[2])[:, None]
        is_chosen = np.isin(every, [head.number for head in heads])
        is_known = np.isin(every, [x.number for x in self._described[swap.name] if x in heads])
        part = np.zeros(donated.shape, np.float32)
        is_whole = np.zeros_like(part[..., :1], bool)
        for is_asked, fit in enumerate(self._contributions(swap.name, at)):
            there = (swap.where & (swap.base.is_asked == is_asked))[rows, :width]
            if fit and there.any():
                old, new = (
                    fit.term(values[swap.name][..., rows, :width][..., there].T)
                    for values in (swap.before, swap.after)
                )
                is_whole[there] = is_known | is_chosen & fit.is_whole[:, None]
                part[there] = is_chosen * (new - old).reshape(-1, *donated.shape[2:])
        return lambda z: torch.where(torch.tensor(is_whole), donated - z, torch.tensor(part).to(z))


def _applied(change: Change, is_control: bool, activation: Tensor) -> Tensor:
    added = change(activation)
    if is_control:
        noise = torch.tensor(np.random.default_rng(0).normal(size=added.shape)).to(added)
        added = functional.normalize(noise, dim=-1) * added.norm(dim=-1, keepdim=True)
    return activation + added


def _inputs(tokens: np.ndarray) -> dict[str, np.ndarray]:
    return {"token": tokens, "position": np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)}


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((one != other).reshape(*one.shape[:2], -1).any(-1))
