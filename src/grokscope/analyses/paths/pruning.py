"""Learn which edges can be closed without changing a transformer's answers.

As in Huang et al. (2026), each edge has a noisy gate with a price, and the loss is the divergence
from the whole network. The gates have the hard concrete distribution of Louizos et al. (2018).
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from grokscope.analyses.paths.gated import Batch, Gated
from grokscope.analyses.paths.graph import Edge, connected
from grokscope.models.transformer import Transformer
from grokscope.progress import track
from grokscope.tasks.sequences.examples import SequenceExamples

_PRICES = (0.5, 0.1)  # of an edge, in nats a sequence. The second is tried if the first fails
_ONLY_PRICE, _LARGE = 0.15, 2_000_000  # with this many weights, there is time for one only
_GATE_STEPS, _FIT_STEPS = 120, 50
_GATE_RATE, _FIT_RATE = 0.35, 0.02
_OPEN, _LIMIT = 3.0, 4.0  # a gate's log-odds at the start, and at most
_TOKENS = 128, 384  # in a batch: fewer for a larger model
_WORK = 2e8  # weights times tokens in a batch
_BATCHES, _CHECKED, _CHECK_TOKENS = 48, 256, 2048
_GOAL, _WORTH_MORE = 0.985, 0.01


class Lesson(NamedTuple):
    batch: Batch
    logits: Tensor
    """The whole network's, at the asked positions."""


class Pruned:
    """A transformer in which only the edges in `kept` are open. It starts with all of them."""

    def __init__(self, model: Transformer, examples: SequenceExamples) -> None:
        model = copy.deepcopy(model).float().requires_grad_(False)
        self._rng = np.random.default_rng(0)
        self._set_size = examples.targets.shape[2] if examples.has_sets else None
        self._is_padded = examples.is_padded
        examples = examples[self._rng.permutation(np.flatnonzero(examples.is_asked.any(1)))]
        sample = examples[: max(8, _CHECK_TOKENS // examples.lengths.max())]
        self._gated = Gated(model, self._batch(sample))
        self._weights = sum(one.numel() for one in model.parameters())
        tokens = int(np.clip(_WORK / self._weights, *_TOKENS))
        most = int(_BATCHES * tokens / examples.lengths.mean()) + 1
        self._lessons = [*self._taught(examples[:most], tokens)]
        self._checks = [*self._taught(examples[-_CHECKED:], _CHECK_TOKENS)]
        self.edges = self.kept = self._gated.edges

    def prune(self) -> None:
        readers, best, start = self._gated.readers, None, self._state()
        for price in _PRICES if self._weights < _LARGE else [_ONLY_PRICE]:
            readers.load_state_dict(start)
            self._keep(self._worth(price))
            agreement = self._agreement(self._checks)
            if not best or agreement > best[0] + _WORTH_MORE:
                best = agreement, self.kept, self._state()
            if agreement >= _GOAL:
                break
        assert best
        _, self.kept, state = best
        readers.load_state_dict(state)

    def agreement(self, examples: SequenceExamples) -> float:
        """Return the share of examples on which all its answers are the whole network's."""
        return self._agreement([*self._taught(examples, _CHECK_TOKENS)])

    def _worth(self, price: float) -> list[Edge]:
        """Return the edges whose gates stay open at this price."""
        odds = torch.full((len(self.edges),), _OPEN, requires_grad=True)

        def loss(lesson: Lesson) -> Tensor:
            odds.data.clamp_(-_LIMIT, _LIMIT)
            noise = self._rng.logistic(size=(len(lesson.batch.tokens), len(odds)))
            gates = ((odds + torch.from_numpy(noise).float()) * 1.5).sigmoid() * 1.2 - 0.1
            return self._divergence(lesson, gates.clamp(0, 1)) + price * odds.sigmoid().sum()

        self._minimise(loss, [1] * _GATE_STEPS, odds)
        return [edge for edge, one in zip(self.edges, odds.tolist(), strict=True) if one > 0]

    def _keep(self, edges: list[Edge]) -> None:
        self.kept = connected(edges, is_rotary=self._gated.model.variant.rotary)
        gates, rates = self._gates(), np.linspace(1, 0, _FIT_STEPS, endpoint=False).tolist()
        self._minimise(lambda lesson: self._divergence(lesson, gates), rates)

    @torch.enable_grad()
    def _minimise(
        self, loss: Callable[[Lesson], Tensor], schedule: Sequence[float], *odds: Tensor
    ) -> None:
        """This is Adam. `torch.optim` would take longer to import than a small model to prune."""
        fitted = [*self._gated.readers.parameters(), *odds]
        sizes = [one.numel() for one in fitted]
        rates = torch.full((sum(sizes),), _FIT_RATE)
        rates[len(rates) - sum(map(len, odds)) :] = _GATE_RATE
        mean, square = torch.zeros_like(rates), torch.zeros_like(rates)
        for step, share in enumerate(track(schedule, "Pruning paths"), 1):
            value = loss(self._lessons[self._rng.integers(len(self._lessons))])
            slopes = torch.autograd.grad(value, fitted, materialize_grads=True)
            slope = torch.cat([one.flatten() for one in slopes])
            mean, square = mean.lerp(slope, 0.2), square.lerp(slope.square(), 0.05)
            direction = mean / (1 - 0.8**step) / ((square / (1 - 0.95**step)).sqrt() + 1e-8)
            for one, change in zip(
                fitted, torch.split(share * rates * direction, sizes), strict=True
            ):
                one.data -= change.view_as(one)

    def _divergence(self, lesson: Lesson, gates: Tensor) -> Tensor:
        """For each sequence, and up to a constant."""
        ours, theirs = self._gated.logits(lesson.batch, gates), lesson.logits
        if self._set_size:
            each = functional.softplus(ours) - ours * theirs.sigmoid()
        else:
            each = -ours.log_softmax(1) * theirs.softmax(1)
        return each.sum() / len(lesson.batch.tokens)

    @torch.no_grad()
    def _agreement(self, lessons: list[Lesson]) -> float:
        agrees, gates = [], self._gates()
        for batch, theirs in lessons:
            ours, differs = self._gated.logits(batch, gates), torch.zeros_like(batch.is_asked)
            if self._set_size:
                differs[batch.is_asked] = ((ours > 0) != (theirs > 0))[:, : self._set_size].any(1)
            else:
                differs[batch.is_asked] = ours.argmax(1) != theirs.argmax(1)
            agrees.append(~differs.any(1))
        return float(torch.cat(agrees).double().mean())

    def _gates(self) -> Tensor:
        kept = {*self.kept}
        return torch.tensor([float(edge in kept) for edge in self.edges])

    def _state(self) -> dict[str, Tensor]:
        return copy.deepcopy(self._gated.readers.state_dict())

    def _taught(self, examples: SequenceExamples, tokens: int) -> Iterator[Lesson]:
        """Yield batches of about equal length, with about this many tokens."""
        order = examples.lengths.argsort(kind="stable")
        widths = np.maximum(examples.lengths[order], examples.width * (not self._is_padded))
        for rows in np.split(order, np.flatnonzero(np.diff(widths.cumsum() // tokens)) + 1):
            batch = self._batch(examples[rows])
            yield Lesson(batch, self._gated.model(batch.tokens)[batch.is_asked])

    def _batch(self, examples: SequenceExamples) -> Batch:
        examples = examples.trimmed() if self._is_padded else examples
        is_input = (np.arange(examples.width) < examples.lengths[:, None]) | (not self._is_padded)
        arrays = examples.tokens.astype(np.int64), is_input, examples.is_asked
        return Batch(*map(torch.from_numpy, arrays))
