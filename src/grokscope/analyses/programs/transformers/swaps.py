"""Swap one of a program's variables, both in the program and inside the network."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.programs.expressions import evaluate, parse
from grokscope.analyses.programs.finder import Swapped
from grokscope.analyses.programs.helpers.attention import attend, key, query
from grokscope.analyses.programs.program import Program
from grokscope.analyses.programs.transformers.network import Change, Embedding, Network, decided
from grokscope.analyses.programs.transformers.variables import Head
from grokscope.tasks.sequences.examples import SequenceExamples

Place: TypeAlias = tuple[Head, ...] | Embedding


class Swaps:
    """A head's output is swapped at all positions, and an embedding at one in each sequence.

    Variables that lie in the same heads are swapped together, as the network allows no less.
    The control makes a change of the same length at the same place, in a random direction.
    """

    def __init__(
        self,
        network: Network,
        program: Program,
        places: Mapping[str, Place],
        symbols: Sequence[int],
    ) -> None:
        self._network, self._program = network, program
        self._places, self._symbols = places, symbols

    def swap(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> Swapped:
        given, where = self._donated(name, place, base, donors)
        network, control = (
            self._network_answers(place, base, given, where, is_control=x) for x in (False, True)
        )
        return Swapped(network, control, self._program_answers(name, place, base, given, where)[0])

    def accuracy(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> float:
        """Return the share of the program's changed answers that the network gives too."""
        given, where = self._donated(name, place, base, donors)
        expected, is_changed = self._program_answers(name, place, base, given, where)
        answers = self._network_answers(place, base, given, where, is_control=False)
        return float((~_differ(answers, expected))[is_changed].sum() / max(1, is_changed.sum()))

    def _donated(
        self, name: str, place: Place, base: SequenceExamples, donors: SequenceExamples
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the donors' tokens and positions, and where they are swapped in."""
        rng, tokens = np.random.default_rng(0), donors.tokens
        positions = _positions(tokens)
        where = np.ones(tokens.shape, bool)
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
        own, given = (
            self._values({"token": x, "position": positions})[name] for x in (base.tokens, tokens)
        )
        if (own == given)[..., base.is_asked].all():
            # Only the length changes this variable, so the donors must be a little longer.
            order = base.lengths.argsort(kind="stable")
            ranks = np.searchsorted(base.lengths[order], base.lengths, side="right")
            longer = base[order[np.minimum(ranks, len(base) - 1)]]
            tokens, where = longer.tokens, where & base.is_asked & longer.is_asked
        return {"token": tokens, "position": positions}, where

    def _program_answers(
        self,
        name: str,
        place: Place,
        base: SequenceExamples,
        given: dict[str, np.ndarray],
        where: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the answers after the swap, and which of them it has changed.

        Where the swap makes a head fetch a token that it never fetches on real inputs, or none, the
        program says nothing about the network. Such answers are left alone, so they do not count.
        """
        inputs = {"token": base.tokens, "position": _positions(base.tokens)}
        usual = self._values(inputs)
        names = [name]
        if isinstance(place, tuple):
            names += [other for other, there in self._places.items() if {*there} <= {*place}]
        donated = self._values(given)
        after = self._values(inputs, {x: np.where(where, donated[x], usual[x]) for x in names})
        before, expected = usual["answer"], after["answer"]
        is_changed = _differ(before, expected) & base.is_asked
        for step in (one for one in self._program.steps if one.head is not None):
            if (fetched := usual[step.name]).shape == where.shape:
                is_changed &= np.isin(after[step.name], fetched[base.is_asked])
        takes = query(is_changed) if base.has_sets else is_changed
        return np.where(takes, expected, before), is_changed

    def _values(self, inputs: Mapping[str, Any], fixed: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Run the program on a whole batch."""
        values = {**self._program.stored, **inputs, **fixed}
        for step in (one for one in self._program.steps if one.name not in fixed):
            values[step.name] = evaluate(parse(step.expression), values)
        return values

    def _network_answers(
        self,
        place: Place,
        base: SequenceExamples,
        given: dict[str, np.ndarray],
        where: np.ndarray,
        *,
        is_control: bool,
    ) -> np.ndarray:
        network, answers = self._network, np.zeros_like(base.targets)
        if isinstance(place, str):
            names = [network.embeddings[place]]
        else:
            names = [*{head_place(head.layer) for head in place}]
        for rows, width in network.batches(base):
            donated = network.activations(given["token"][rows, :width], names)
            is_swapped = torch.tensor(where[rows, :width, None])
            if place == "position":
                donated[names[0]] = donated[names[0]][0][given["position"][rows, :width]]
            changes = {
                name: _mixer(donated[name], _mask(place, name, donated, is_swapped), is_control)
                for name in names
            }
            logits = network.logits(base.tokens[rows, :width], changes)
            answers[rows, :width] = decided(base, logits)
        return answers


def _mask(place: Place, name: str, donated: dict[str, Tensor], is_swapped: Tensor) -> Tensor:
    if isinstance(place, str):
        return is_swapped
    mask = torch.zeros(donated[name].shape[2], 1, dtype=torch.bool)
    mask[[head.number for head in place if head_place(head.layer) == name]] = True
    return mask & is_swapped[..., None]


def _mixer(donated: Tensor, mask: Tensor, is_control: bool) -> Change:
    def mix(activation: Tensor) -> Tensor:
        change = (donated - activation) * mask
        if is_control:
            noise = torch.tensor(np.random.default_rng(0).normal(size=change.shape)).to(change)
            change = functional.normalize(noise, dim=-1) * change.norm(dim=-1, keepdim=True)
        return activation + change

    return mix


def _positions(tokens: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((one != other).reshape(*one.shape[:2], -1).any(-1))
