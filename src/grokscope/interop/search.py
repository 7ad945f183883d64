"""Search the open details of some layouts for the candidate that best explains the answers."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.interop.layout import Candidate, Layout, Model
from grokscope.interop.prompts import Shape
from grokscope.interop.state_dicts import StateDict
from grokscope.models.folded import random_inputs
from grokscope.models.network import Network

Error = Callable[[Network], float]
"""About 1 for a network that guesses, and 0 for one that fits."""

FITS = 0.005
"""The error at which a search stops."""

_NEARLY = 0.1  # an error above which the named task is the better guide
_CLEARLY = 0.02  # by how much a less likely candidate must lower the error
_ALIKE = 0.75  # tokens come in no firm order of likelihood, so a later one counts for less
_SAMPLE = 256
_ROUNDS = 6
_WEIGHTS_BUILT = 2 * 10**8


def search(
    layouts: Sequence[Layout[Model]],
    error_of: Callable[[Model], float],
    *,
    fits: float = FITS,
    budget: int = 300,
    most: float = math.inf,
) -> Candidate[Model]:
    """Return the first candidate with an error under `fits`, or else the best that was found.

    Decisive details are tried in combination, the likeliest first. The others are then changed one
    at a time, for as long as the error falls. `budget` limits the combinations, and `most`
    all trials.
    """
    ranked = [
        (rank + (sum(one.picks) - _ALIKE * one.pick("tokens")) / 2, one)
        for rank, layout in enumerate(layouts)
        for one in layout.starts()
    ]
    starts = [one for _, one in sorted(ranked, key=lambda pair: pair[0])[:budget]]

    @cache
    def error(candidate: Candidate[Model]) -> float:
        return error_of(candidate.build()) if error.cache_info().currsize < most else math.inf

    def descend(candidate: Candidate[Model]) -> Candidate[Model]:
        for _ in range(_ROUNDS):
            if error(candidate) <= fits or error.cache_info().currsize > 2 * budget:
                break
            others = (other for _, other in candidate.neighbours())
            if (better := min([candidate, *others], key=error)) == candidate:
                break
            candidate = better
        return candidate

    reached: list[Candidate[Model]] = []
    # A short search first, since most models differ from the likeliest reading in a detail or two.
    for count, descents in (8, 1), (budget, 3):
        for start in starts[:count]:
            if error(start) <= fits:
                return start
        for start in sorted(starts[:count], key=error)[:descents]:
            reached.append(descend(start))
            if error(reached[-1]) <= fits:
                return reached[-1]
    return min([*starts, *reached], key=lambda one: error(one) + _CLEARLY * _surprise(one))


def affordable(budget: int, weights: StateDict) -> int:
    """Lower the number of trials for a large model, each of which builds it anew."""
    return min(budget, 4 + _WEIGHTS_BUILT // (1 + sum(w.numel() for w in weights.values())))


def _surprise(candidate: Candidate[Model]) -> int:
    return sum(pick > 0 for pick in candidate.picks)


def table_error(
    tables_for: Callable[[Shape], Sequence[np.ndarray]],
    train_mask: Callable[[Shape], np.ndarray | None] = lambda _: None,
    *,
    or_latin: bool = False,
) -> Error:
    """Measure how far a network is from the nearest of some tables, or from any Latin square."""
    tables_for, train_mask = cache(tables_for), cache(train_mask)

    @cache
    def sample(shape: Shape) -> tuple[tuple[Tensor, ...], list[Tensor]]:
        if not (tables := tables_for(shape)):
            return (), []
        inputs = sample_inputs(tables[0], train_mask(shape), _SAMPLE)
        return inputs, [labels_of(table, inputs) for table in tables]

    def error(network: Network) -> float:
        inputs, labels = sample(Shape(network.sizes, network.classes))
        logits = network.run(*inputs).logits if labels else torch.empty(0)
        lowest = min((_rank_error(logits, one) for one in labels), default=math.inf)
        is_square = network.sizes == (network.classes,) * 2
        return (
            min(lowest, _latin_error(network))
            if or_latin and is_square and lowest > FITS
            else lowest
        )

    return error


def sample_inputs(table: np.ndarray, mask: np.ndarray | None, count: int) -> tuple[Tensor, ...]:
    """Draw distinct inputs that have an answer, and that lie in the mask. Always the same ones."""
    cells = np.flatnonzero(table >= 0 if mask is None else (table >= 0) & mask)
    chosen = np.random.default_rng(0).choice(cells, min(count, len(cells)), replace=False)
    return tuple(map(torch.from_numpy, np.unravel_index(chosen, table.shape)))


def labels_of(table: np.ndarray, inputs: Sequence[Tensor]) -> Tensor:
    return torch.from_numpy(table[tuple(x.numpy() for x in inputs)].astype(np.int64))


def usual_tables(shape: Shape) -> dict[str, np.ndarray]:
    """Return the modular sum, difference and product, if they have this shape."""
    n = shape.classes
    if set(shape.sizes) != {n} or len(shape.sizes) < 2 or math.prod(shape.sizes) > 2**22:
        return {}
    first, *others = axes = np.ix_(*map(range, shape.sizes))
    tables = {"+": sum(axes), "-": first - sum(others), "*": math.prod(axes)}
    return {sign: np.asarray(table) % n for sign, table in tables.items()}


def task_error(tables: Sequence[np.ndarray] = (), mask: np.ndarray | None = None) -> Error:
    """Measure how far a network is from these tables, or from any task that it could be seen to do.

    Seeking the named task alone could find a reading that turns another task into it.
    """
    named = table_error(lambda _: tables, lambda _: mask)
    other = table_error(
        lambda shape: [*usual_tables(shape).values()], lambda _: mask, or_latin=True
    )

    def error(network: Network) -> float:
        lowest = named(network)
        if lowest > FITS and (lower := other(network)) < (_NEARLY if tables else math.inf):
            return min(lowest, lower)
        return lowest

    return error


def _rank_error(logits: Float[Tensor, "batch classes"], labels: Tensor) -> float:
    """The right answer's rank shows that a reading is close, even where it is rarely first."""
    right = logits.gather(1, labels[:, None])
    ahead = (~(logits < right)).sum(1) - 1
    return float((ahead > 0).double().mean() / 2 + ahead.double().mean() / logits.shape[1])


def _latin_error(network: Network) -> float:
    """Return the share of repeats in some rows and columns, over that of random answers."""
    n = network.classes
    count = max(2, _SAMPLE // (2 * n))
    fixed = random_inputs([n], count)[0].repeat_interleave(n)
    moving = torch.arange(n, device="cpu").repeat(count)
    logits = network.run(torch.cat([fixed, moving]), torch.cat([moving, fixed])).logits
    lines = logits.argmax(1).reshape(-1, n).sort(1).values
    return float((lines.diff(dim=1) == 0).double().mean() * math.e)


def input_blocks(sizes: Sequence[int], block: int = 4096) -> Iterator[tuple[Tensor, ...]]:
    """Yield every input, in the order of a flattened table."""
    total = math.prod(sizes)
    for start in range(0, total, block):
        cells = np.arange(start, min(start + block, total))
        yield tuple(map(torch.from_numpy, np.unravel_index(cells, tuple(sizes))))
