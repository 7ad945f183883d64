"""Find the program of a transformer on sequences.

The heads' attention suggests variables. A few cases on those are fitted to the network's answers.
Each variable is then placed in the heads where swapping it does what the program says.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.programs.finder import Found
from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.programs.transformers.heads import Heads
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.search import best_fit
from grokscope.analyses.programs.transformers.swaps import Place, Swaps
from grokscope.analyses.programs.transformers.variables import Head, Variable, Variables
from grokscope.analyses.programs.transformers.vocabulary import Vocabulary
from grokscope.analyses.programs.transformers.writing import Draft
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.predicting import predict

_EXAMPLES, _PATTERN_ENTRIES, _PAIRS = 1000, 4_000_000, 64


def find(subject: Any, known: Known) -> Found | str | None:
    if not isinstance(subject, SequenceSubject) or not isinstance(subject.model, Transformer):
        return None
    network, examples = Network(subject.model), _sample(subject.samples.fit)
    everywhere = predict(subject.model, examples, is_causal=subject.model.variant.causal)
    answers = everywhere[examples.is_asked]
    is_padded = len({*examples.lengths}) > 1
    is_input = (np.arange(examples.tokens.shape[1]) < examples.lengths[:, None]) | (not is_padded)
    vocabulary = Vocabulary(examples, is_input, answers, subject.samples.labels)
    if not vocabulary.symbols:
        return "all its inputs have the same tokens"
    ahead = not subject.model.variant.causal
    variables = Variables(examples.tokens, is_input, vocabulary, ahead=ahead)
    heads = Heads(network, variables, examples, everywhere)
    best = best_fit(variables, heads, examples, answers)
    draft = Draft(variables, best.cases, has_sets=examples.has_sets)
    places = draft.in_embeddings | {x: _likeliest(y) for x, y in draft.in_heads.items()}
    swaps = Swaps(network, draft.program(places), vocabulary.symbols)
    if best.agreement >= ENOUGH:
        for name, variable in draft.in_heads.items():
            places[name] = _place(name, variable, heads.used, swaps, examples)
    return Found(draft.program(places), lambda name, *pair: swaps.swap(name, places[name], *pair))


def _sample(examples: SequenceExamples) -> SequenceExamples:
    most = int(np.clip(_PATTERN_ENTRIES // examples.tokens.shape[1] ** 2, 32, _EXAMPLES))
    asked = np.flatnonzero(examples.is_asked.any(1))
    some = examples[np.random.default_rng(0).permutation(asked)[:most]]
    return some.trimmed() if len({*some.lengths}) > 1 else some


def _likeliest(variable: Variable) -> tuple[Head, ...]:
    """Return the heads whose attention fits the variable's rule about as well as any does."""
    return tuple(sorted(x for x, y in variable.heads.items() if y.share >= variable.share / 2))


def _place(
    name: str, variable: Variable, used: Sequence[Head], swaps: Swaps, examples: SequenceExamples
) -> Place:
    """Return the fewest heads at which swapping a variable works best."""
    heads = _likeliest(variable)
    if len(used) == 1:
        return heads
    rng, base = np.random.default_rng(0), examples[:_PAIRS]
    donors = examples[
        np.array([rng.choice(np.flatnonzero(examples.lengths == n)) for n in base.lengths])
    ]

    def accuracy(some: Sequence[Head]) -> float:
        return swaps.accuracy(name, tuple(some), base, donors)

    layers = sorted({head.layer for head in variable.heads})
    choices = [heads, *(tuple(x for x in used if x.layer == layer) for layer in layers)]
    choices += [tuple(x for x in used if layers[0] <= x.layer <= layer) for layer in layers]
    scores = {one: accuracy(one) for one in dict.fromkeys(choices)}
    heads = max(scores, key=lambda one: scores[one] - 0.001 * len(one))
    top = scores[heads]
    for head in sorted(heads, key=lambda one: variable.heads.get(one, (0,))[0]):
        fewer = tuple(one for one in heads if one != head)
        if fewer and (score := accuracy(fewer)) >= top - 0.005:
            heads, top = fewer, max(top, score)
    return heads
