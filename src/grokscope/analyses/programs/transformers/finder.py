"""Find the program of a transformer on sequences.

The heads' attention suggests variables, and a few cases on those are fitted to the network's
answers. Each variable is then placed in the heads where swapping it does what the program says.
"""

from typing import Any

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.heads.roles import cost
from grokscope.analyses.programs.finder import Found
from grokscope.analyses.programs.transformers.heads import Heads
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.placing import Placed, Placer
from grokscope.analyses.programs.transformers.search import Search
from grokscope.analyses.programs.transformers.variables import Variable, Variables
from grokscope.analyses.programs.transformers.vocabulary import Vocabulary
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.predicting import predict

_EXAMPLES, _PATTERN_ENTRIES = 1000, 4_000_000
_LARGEST = 10**9  # weights times heads
_RIVALS, _LARGE = 3, 1_500_000  # other programs that are tried, unless it has this many weights
_PER_NUMBER, _NEW = 3, 20  # questions: for each number of a program, and to check it on
_AS_GOOD, _WORTH_RIVALS = 0.003, 0.98  # in agreement
_TOO_FEW = "it has too few different inputs to tell a program from a list of its answers"


def find(subject: Any, known: Known) -> Found | str | None:
    if not isinstance(subject, SequenceSubject) or not (inside := inside_of(subject)):
        return None
    if not inside.attention_layers and not isinstance(subject.model, Transformer):
        return None
    if cost(inside) > _LARGEST and not known.deep:
        return "searching the heads of so large a model needs --deep"
    model, examples = subject.model, _sample(subject.samples.fit, trim=subject.is_causal)
    network = Network(inside, examples.tokens, is_causal=subject.is_causal)
    answers = predict(model, examples, is_causal=subject.is_causal)
    is_input = (np.arange(examples.width) < examples.lengths[:, None]) | (not examples.is_padded)
    vocabulary = Vocabulary(examples, is_input, answers[examples.is_asked], subject.samples.labels)
    if not vocabulary.symbols:
        return _TOO_FEW
    variables = Variables(examples.tokens, is_input, vocabulary, ahead=not subject.is_causal)
    heads = Heads(network, variables, examples, answers)
    given = answers[examples.is_asked]
    search = Search(variables, heads, examples, given, deep=known.deep)
    placer = Placer(network, variables, heads.used, examples, given)
    is_small = sum(one.numel() for one in model.parameters()) < _LARGE
    best = _truest(search, placer, _RIVALS * is_small)
    # Without new inputs to check it on, only its brevity shows that a program is more than a list.
    seen, size = _questions(subject.samples.fit), max(best.program.numbers, len(best.program.steps))
    if len(seen) < _PER_NUMBER * size and len(_questions(subject.samples.fresh) - seen) < _NEW:
        return _TOO_FEW
    has_heads = any(step.head is not None for step in best.program.steps)
    advice = "--deep searches further" * search.was_cut_short
    return Found(best.program, best.swap, is_from_attention=has_heads, advice=advice)


def _truest(search: Search, placer: Placer, rivals: int) -> Placed:
    """Many programs may give the same answers. Prefer one that the network follows under swaps."""
    first, banned, relayed = search.best(), set[Variable](), set[Variable]()
    best = latest = placer.place(first)
    for _ in range(rivals if first.agreement >= _WORTH_RIVALS else 0):
        if not (weakest := latest.weakest) or weakest in banned:
            break
        # The answer may not be read from it, but from a later head that it steers.
        (banned if weakest in relayed else relayed).add(weakest)
        if (fit := search.best(banned, relayed)).agreement >= first.agreement - _AS_GOOD:
            latest = placer.place(fit)
            best = max(best, latest, key=lambda one: one.worth)
    return best


def _sample(examples: SequenceExamples, *, trim: bool) -> SequenceExamples:
    most = int(np.clip(_PATTERN_ENTRIES // examples.width**2, 32, _EXAMPLES))
    asked = np.flatnonzero(examples.is_asked.any(1))
    some = examples[np.random.default_rng(0).permutation(asked)[:most]]
    return some.trimmed() if trim and some.is_padded else some


def _questions(examples: SequenceExamples) -> set[bytes]:
    """Return the different inputs that a model reads before one of its answers."""
    some = examples[:_EXAMPLES]
    ends = ((row, None if some.reads_ahead else end + 1) for row, end in np.argwhere(some.is_asked))
    return {some.tokens[row, :end].tobytes() for row, end in ends}
