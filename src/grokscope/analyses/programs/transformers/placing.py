"""Find the heads that hold each of a program's variables, by swapping them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.finder import Swapped
from grokscope.analyses.programs.program import Program
from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.search import Fit
from grokscope.analyses.programs.transformers.swaps import Place, Swaps
from grokscope.analyses.programs.transformers.variables import Head, Variable, Variables
from grokscope.analyses.programs.transformers.writing import Draft
from grokscope.tasks.sequences.examples import SequenceExamples

_PAIRS, _ANSWERS = (32, 128), 600  # how many pairs: enough for about this many answers
_PER_HEAD = 0.005  # of interchange accuracy, which one more head must gain


class Placed(NamedTuple):
    program: Program
    swap: Callable[[str, SequenceExamples, SequenceExamples], Swapped]
    interchange: float
    """The least of its variables' accuracies, on the examples that it was fitted to."""
    weakest: Variable | None
    """The head's variable with the least, if it has any."""


class Placer:
    def __init__(
        self,
        network: Network,
        variables: Variables,
        used: Sequence[Head],
        examples: SequenceExamples,
    ) -> None:
        self._network, self._variables, self._used = network, variables, used
        self._base = examples[: int(np.clip(_ANSWERS / examples.is_asked.sum(1).mean(), *_PAIRS))]
        rng, lengths = np.random.default_rng(0), examples.lengths
        rows = [rng.choice(np.flatnonzero(lengths == length)) for length in self._base.lengths]
        self._donors = examples[np.array(rows)]

    def place(self, fit: Fit) -> Placed:
        embeddings, has_sets = self._network.embeddings, self._base.has_sets
        draft = Draft(self._variables, fit.cases, embeddings, has_sets=has_sets)
        places = draft.in_embeddings | {x: _likeliest(y) for x, y in draft.in_heads.items()}
        swaps = Swaps(
            self._network, draft.program(places), places, self._variables.vocabulary.symbols
        )
        scores: dict[str, float] = {}
        if fit.agreement >= ENOUGH:
            for name, place in [*places.items()]:
                accuracy = partial(swaps.accuracy, name, base=self._base, donors=self._donors)
                if name in draft.in_heads:
                    places[name], scores[name] = self._heads(draft.in_heads[name], accuracy)
                else:
                    scores[name] = accuracy(place)
        weakest = min(draft.in_heads.keys() & scores, key=lambda x: (scores[x], x), default=None)
        return Placed(
            draft.program(places),
            lambda name, base, donors: swaps.swap(name, places[name], base, donors),
            min(scores.values(), default=0),
            draft.in_heads[weakest] if weakest else None,
        )

    def _heads(
        self, variable: Variable, accuracy: Callable[[Place], float]
    ) -> tuple[tuple[Head, ...], float]:
        """Return the fewest heads at which a swap works best, and how well it does."""
        layers = sorted({head.layer for head in variable.heads})
        choices = [_likeliest(variable)]
        for layer in layers:
            choices.append(tuple(x for x in self._used if x.layer == layer))
            choices.append(tuple(x for x in self._used if layers[0] <= x.layer <= layer))
        scores = {one: accuracy(one) for one in dict.fromkeys(choices)}
        heads = max(scores, key=lambda one: scores[one] - _PER_HEAD * len(one))
        top = scores[heads]
        for head in sorted(heads, key=lambda one: variable.heads.get(one, (0,))[0]):
            fewer = tuple(one for one in heads if one != head)
            # At least one head must be left whose attention suggested the variable.
            if variable.heads.keys() & fewer and (score := accuracy(fewer)) >= top - _PER_HEAD:
                heads, top = fewer, max(top, score)
        return heads, top


def _likeliest(variable: Variable) -> tuple[Head, ...]:
    """Return the heads whose attention fits the variable's rule about as well as any does."""
    return tuple(sorted(x for x, y in variable.heads.items() if y.share >= variable.share / 2))
