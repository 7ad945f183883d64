"""Find the heads that hold each of a program's variables, by swapping them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from grokscope.analyses.programs.finder import Swapped
from grokscope.analyses.programs.program import Program
from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.refitting import Observed, refit
from grokscope.analyses.programs.transformers.search import Fit
from grokscope.analyses.programs.transformers.swaps import Place, Swaps
from grokscope.analyses.programs.transformers.variables import Head, Variable, Variables
from grokscope.analyses.programs.transformers.writing import Draft
from grokscope.tasks.sequences.examples import SequenceExamples

Shares: TypeAlias = Mapping[Head, float]
"""How much of each head's attention a variable's rule covers."""

_PAIRS, _ANSWERS = (32, 128), 600  # how many pairs: enough for about this many answers
_MOST = 0.5  # of a head's attention
_REFITTED = 256  # pairs
_PER_HEAD, _PER_PART = 0.005, 0.04  # of interchange accuracy: for a head, and a line or number
_PER_COVER, _CONFIRMED = 0.3, 0.2  # and what these are worth


class Placed(NamedTuple):
    program: Program
    swap: Callable[[str, SequenceExamples, SequenceExamples], Swapped]
    scores: dict[str, float]
    """Each variable's interchange accuracy, on the examples that it was fitted to."""
    cover: float
    """The mean share of its heads' attention that their rules cover."""
    weakest: Variable | None
    """The head's variable with the least, if that is too little."""

    @property
    def is_confirmed(self) -> bool:
        return min(self.scores.values(), default=0) >= ENOUGH

    @property
    def worth(self) -> float:
        """High if the network follows it under swaps, it describes its heads, and it is short."""
        size = len(self.program.steps) + self.program.numbers
        mean = float(np.mean([*self.scores.values()] or 0))
        return mean + _PER_COVER * self.cover + _CONFIRMED * self.is_confirmed - _PER_PART * size


class Placer:
    def __init__(
        self,
        network: Network,
        variables: Variables,
        used: Sequence[Head],
        examples: SequenceExamples,
        answers: np.ndarray,
    ) -> None:
        """`answers` are the network's, at the asked positions."""
        self._network, self._variables, self._used = network, variables, used
        self._examples, self._answers = examples, answers
        self._base = examples[: int(np.clip(_ANSWERS / examples.is_asked.sum(1).mean(), *_PAIRS))]
        rng, lengths = np.random.default_rng(0), examples.lengths
        rows = [rng.choice(np.flatnonzero(lengths == length)) for length in lengths[:_REFITTED]]
        self._donors = examples[np.array(rows)]

    def place(self, fit: Fit) -> Placed:
        """If the network does not follow the program under swaps, let those correct its cases."""
        placed, observe = self._place(fit)
        if not placed.weakest:
            return placed
        examples, values = self._examples, {one: one.value for one in fit.variables}
        real = Observed(examples.tokens, examples.is_asked, self._answers, values)
        if not (other := refit(fit, real, [*observe()])):
            return placed
        corrected = self._place(other)[0]._replace(weakest=placed.weakest)
        return max(placed, corrected, key=lambda one: one.worth)

    def _place(self, fit: Fit) -> tuple[Placed, Callable[[], Iterator[Observed]]]:
        draft = Draft(fit.source, fit.cases, self._network.embeddings, has_sets=self._base.has_sets)
        supports = _early_enough(draft.in_heads)
        places = draft.in_embeddings | {name: _likeliest(one) for name, one in supports.items()}
        is_input, symbols = self._variables.is_input, self._variables.vocabulary.symbols
        program, described = draft.program(places), _described(supports)
        swaps = Swaps(self._network, program, self._examples, is_input, symbols, described)
        scores: dict[str, float] = {}
        donors = self._donors[: len(self._base)]
        for name, place in [*places.items()] if fit.agreement >= ENOUGH else []:
            accuracy = partial(swaps.accuracy, name, base=self._base, donors=donors)
            if name in draft.in_heads:
                first = _first_layer(draft.in_heads[name])
                places[name], scores[name] = self._heads(supports[name], first, accuracy)
            else:
                scores[name] = accuracy(place)

        def observe() -> Iterator[Observed]:
            base = self._examples[:_REFITTED]
            for name in draft.in_heads:
                swap = swaps.prepare(name, places[name], base, self._donors)
                values = {one: swap.after[draft.names[one.key]] for one in fit.variables}
                answers = swaps.network_answers(swap)[base.is_asked]
                yield Observed(base.tokens, base.is_asked, answers, values)

        weak = [name for name in draft.in_heads if scores.get(name, 1) < ENOUGH]
        weakest = min(weak, key=scores.__getitem__, default=None)
        covers = [
            shares.get(head, 0)
            for name, shares in supports.items()
            for head in self._used
            if head in {*places[name]}
        ]
        placed = Placed(
            draft.program(places),
            lambda name, base, donors: swaps.swap(name, places[name], base, donors),
            scores,
            float(np.mean(covers or 1)),
            draft.in_heads[weakest] if weakest else None,
        )
        return placed, observe

    def _heads(
        self, shares: Shares, first: int, accuracy: Callable[[Place], float]
    ) -> tuple[tuple[Head, ...], float]:
        """Return the fewest heads at which a swap works best, and how well it does."""
        layers = sorted({head.layer for head in shares})
        choices = [_likeliest(shares)]
        for layer in layers:
            choices.append(tuple(x for x in self._used if x.layer == layer))
            choices.append(tuple(x for x in self._used if min(first, layer) <= x.layer <= layer))
        scores = {one: accuracy(one) for one in dict.fromkeys(choices)}
        heads = max(scores, key=lambda one: scores[one] - _PER_HEAD * len(one))
        top = scores[heads]
        for head in sorted(heads, key=lambda one: shares.get(one, 0)):
            fewer = tuple(one for one in heads if one != head)
            # At least one head must be left whose attention suggested the variable.
            if shares.keys() & fewer and (score := accuracy(fewer)) >= top - _PER_HEAD:
                heads, top = fewer, max(top, score)
        return heads, top


def _early_enough(variables: Mapping[str, Variable]) -> dict[str, Shares]:
    """Leave out the heads that come too late for another head to read a variable from them."""
    found: dict[str, Shares] = {}
    for name, one in variables.items():
        readers = [x for x in variables.values() if one in x.needs]
        end = min((max(x.heads).layer for x in readers), default=np.inf)
        early = [head for head in one.heads if head.layer < end] or one.heads
        found[name] = {head: one.heads[head].share for head in early}
    return found


def _first_layer(variable: Variable) -> int:
    """Return the first in which all that it needs is there."""
    own = {variable, *variable.parts}
    return max((x.layer + 1 for x in variable.needs if x.heads and x not in own), default=0)


def _likeliest(shares: Shares) -> tuple[Head, ...]:
    """Return the heads whose attention fits a rule about as well as any does."""
    return tuple(sorted(x for x, share in shares.items() if share >= max(shares.values()) / 2))


def _described(supports: Mapping[str, Shares]) -> dict[str, set[Head]]:
    """Return the first layer's heads that mostly follow one variable's rule, and no other's.

    All that such a head can move is the tokens and positions that the rule chooses.
    """
    own = {
        name: {head for head, share in shares.items() if not head.layer and share > _MOST}
        for name, shares in supports.items()
    }
    return {x: heads.difference(*(own[y] for y in own if y != x)) for x, heads in own.items()}
