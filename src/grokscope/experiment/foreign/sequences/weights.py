"""Which forward pass a transformer's bare weights had, as far as its names and answers show."""

import math
from dataclasses import replace
from typing import Self

import torch
from torch import nn

from grokscope.experiment.foreign.sequences.examples import (
    as_tensor,
    shows_answers,
    spread,
    without_reading_ahead,
)
from grokscope.interop import margins
from grokscope.interop.evidence import Trial, open_details
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.questions import Option, Question, choose_among
from grokscope.interop.search import affordable, search
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import SequenceExamples

REBUILT = (
    "All figures are for that forward pass, which was rebuilt from the weights. To measure the "
    "model's own, pass the module itself."
)

_TOKENS, _FEWEST = 2048, 32  # tokens and sequences in one trial
_LOWER = 0.9  # of the loss. On seven published models, no wrong reading had less than the true one
_LEVEL = 0.02  # the spread of margins that only a network built by hand has


class Run:
    """A model's logits at the asked positions. A set of tokens counts as a yes or no for each."""

    def __init__(self, model: nn.Module, examples: SequenceExamples) -> None:
        is_asked, targets = torch.from_numpy(examples.is_asked), torch.from_numpy(examples.targets)
        with torch.no_grad():
            logits = without_reading_ahead(model, examples)(as_tensor(examples))[is_asked].double()
        self.labels, self.rows = targets[is_asked].long().flatten(), is_asked.nonzero()[:, 0]
        if examples.has_sets:
            self.rows = self.rows.repeat_interleave(logits.shape[1])
            logits = torch.stack([0 * logits, logits], -1).flatten(0, 1)
        self.logits, self._count = logits, len(examples)
        self.is_wrong = (logits.argmax(1) != self.labels) | logits.isnan().any(1)

    @property
    def accuracy(self) -> float:
        """The share of sequences in which every answer is right."""
        return 1 - len({*self.rows[self.is_wrong].tolist()}) / self._count

    @property
    def loss(self) -> float:
        return float(nn.functional.cross_entropy(self.logits, self.labels))

    @property
    def share_right(self) -> float:
        """Of the single answers."""
        return 1 - float(self.is_wrong.double().mean())

    @property
    def chance(self) -> float:
        return int(self.labels.bincount().max()) / len(self.labels)


class SequenceTrial(Trial):
    def __init__(self, candidate: Candidate[Transformer], examples: SequenceExamples) -> None:
        self._examples, self.run = examples, Run(candidate.build(), examples)
        super().__init__(candidate, self.run.logits, self.run.labels)

    @property
    def accuracy(self) -> float:
        return self.run.accuracy

    def beside(self, candidate: Candidate[Transformer]) -> Self:
        return type(self)(candidate, self._examples)

    def casts_doubt_on(self, usual: Self) -> bool:
        is_exact = usual.is_solved and margins.spread(usual.margins) < _LEVEL
        return self.loss < _LOWER * usual.loss and not is_exact

    def is_far_better(self, other: Self) -> bool:
        """Whether it makes far fewer mistakes, beyond what the luck of the sample allows."""
        ours, theirs = (int(one.run.is_wrong.sum()) for one in (self, other))
        return 2 * ours < theirs and theirs - ours > 2 * math.sqrt(theirs + ours)


def settle(layout: Layout[Transformer], examples: SequenceExamples) -> SequenceTrial:
    """Return the one reading that the evidence leaves, or else ask."""
    examples = spread(examples, _TOKENS, _FEWEST)
    if shows_answers(examples):  # with no mask it takes a run for each prefix, so try that last
        layout = replace(layout, decisive={**layout.decisive, "causal": 1})
    usual = SequenceTrial(next(layout.starts()), examples)
    if is_settled(layout):
        return usual
    if len(heads := layout.options["heads"]) > 1 and any("wte." in name for name in layout.source):
        trials = [
            usual,
            *(usual.beside(c) for k, c in usual.candidate.neighbours() if k == "heads"),
        ]
        found = sorted(zip(heads, map(str, trials), strict=True))
        options = [Option({"heads": count}, result) for count, result in found]
        raise Question(f"The weights do not show the number of heads. {choose_among([options])}")

    def error(model: Transformer) -> float:
        return 1 - Run(model, examples).share_right

    best = usual.beside(search([layout], error, budget=affordable(48, layout.source)))
    # Any change may do a little better by luck, and that is no reason to doubt the names.
    picks = zip(layout.options, best.candidate.picks, strict=True)
    as_named = best.candidate._replace(
        picks=tuple(i * (k not in layout.expected) for k, i in picks)
    )
    if as_named != best.candidate and not best.is_far_better(named := best.beside(as_named)):
        best = named
    if details := open_details(best, [layout]):
        raise Question(f"Could not tell how these weights are run. {choose_among(details)}")
    return best


def is_settled(layout: Layout[Transformer]) -> bool:
    """Whether its settings and the user's hints leave only one forward pass."""
    return all(len(values) == 1 for values in layout.options.values())
