"""The intervention engine: a model, examples and lists of edits give scores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.compiled import CompiledScorer, is_compiled, is_linear
from grokscope.analyses.causal.edits import Edit
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.forward import Model
from grokscope.analyses.causal.plain import PlainScorer
from grokscope.analyses.causal.scoring import Scored, as_score, score_logits
from grokscope.analyses.causal.variants import Variant
from grokscope.analyses.threads import threads
from grokscope.models.network import Network
from grokscope.results import Score


def run(model: Model, examples: Examples, edits: Sequence[Edit] = ()) -> Tensor:
    """Return the edited model's logits, for a measure other than loss and accuracy."""
    plain = PlainScorer(model, examples, [])
    forward, batches = plain.forward, examples.batches(plain.batch_size)
    return torch.cat([forward.logits(forward.activations(x, edits), x, edits) for x in batches])


def score(model: Model, examples: Examples, *variants: Sequence[Edit]) -> list[Score]:
    """Return the loss and accuracy under each list of edits. An empty list is the intact model.

    Many lists at once are much faster than each alone.
    """
    every = dict(enumerate(map(Variant.of, variants)))
    totals = torch.zeros(len(every), 2, 3, dtype=torch.float64, device="cpu")
    by_target = {i: one for i, one in every.items() if one.edits is None and one.is_shift}
    counts = None
    for i, variant in by_target.items():  # such logits need scoring only once for each target
        logits = variant.tables["target"][:].clone()
        counts = _counts(examples, len(logits)) if counts is None else counts
        totals[i] = counts @ score_logits(logits, torch.arange(len(logits), device="cpu"))
    others = [i for i in every if i not in by_target]
    for batch, scored in score_batches(model, examples, [every[i] for i in others]):
        is_train = (
            totals.new_zeros(len(batch)) if batch.is_train is None else batch.is_train.double()
        )
        totals[others] += torch.stack([1 - is_train, is_train]) @ scored.scores
    return [as_score(one, has_split=examples.is_train is not None) for one in totals]


def score_batches(
    model: Model, examples: Examples, variants: Sequence[Variant]
) -> Iterator[tuple[Examples, Scored]]:
    """Yield each batch with its examples' scores, in order. Only a few are held at a time."""
    if not (variants and len(examples)):
        return
    scorer: CompiledScorer | PlainScorer
    is_simple = examples.classes is None and all(map(is_linear, variants))
    if is_simple and isinstance(model, Network) and is_compiled(model):
        scorer = CompiledScorer(model, examples, variants)
    else:
        scorer = PlainScorer(model, examples, variants)
    started: deque[tuple[Examples, Callable[[], Scored]]] = deque()
    with threads(scorer.threads) as start:
        for batch in examples.batches(scorer.batch_size):
            started.append((batch, start(partial(scorer, batch))))
            if len(started) >= 2 * scorer.threads - 1:
                oldest, wait = started.popleft()
                yield oldest, wait()
        yield from ((batch, wait()) for batch, wait in started)


def _counts(examples: Examples, classes: int) -> Float[Tensor, "2 classes"]:
    """Count the test examples and the training examples that have each target."""
    targets, is_train = examples.targets, examples.is_train
    every = targets.bincount(minlength=classes)
    train = 0 * every if is_train is None else targets[is_train].bincount(minlength=classes)
    return torch.stack([every - train, train]).double()
