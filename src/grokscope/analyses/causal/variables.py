"""Testing a variable: at each place, whether it can be read there, and whether it is used there."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.cases import Cases, cases_of
from grokscope.analyses.causal.hypothesis import Hypothesis, Pairs
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.probes import Probe
from grokscope.analyses.causal.scoring import is_right
from grokscope.analyses.causal.sites import Patch, Place, Site
from grokscope.analyses.causal.subjects import Views
from grokscope.analyses.subject import Subject
from grokscope.errors import GrokscopeError
from grokscope.results import percent

_LOG = logging.getLogger(__name__)
_PAIRS, _TRIAL_PAIRS = 512, 64
_ROOM = 2**24  # activations
_FEWEST = 12  # examples
_ENDS = 4  # positions at each end of a long sequence
_HIGH, _CLEAR = 0.9, 0.25  # an accuracy that counts as full, and a lead that counts as clear
_SKIPPED = ("hook_pos_embed", "hook_q", "hook_k", "hook_v", "mlp.hook_pre", "hook_resid_pre")


def locate_variable(
    subject: Subject,
    variable: Callable[..., Any],
    then: Callable[..., Any],
    at: str | Sequence[str] | None = None,
    positions: int | str | Sequence[int | str] | None = None,
) -> pd.DataFrame:
    cases, inside = cases_of(subject), Views.of(subject).having(at or ())
    places = inside.matching(at) if at else _usual_places(inside)
    if keyed := [place.name for place in places if "key" in place.axes]:
        raise GrokscopeError(f"{keyed[0]} holds no vector to probe. Use the heads' hook_z.")
    rows, spots = _questions_and_positions(inside, cases, positions)
    hypothesis = Hypothesis(cases, rows, variable, then)
    if hypothesis.agreement < 1:
        _LOG.warning(
            "Warning: the variable and `then` give the task's answer on only %s of the examples.",
            percent(hypothesis.agreement),
        )
    test = _Test(inside, cases, hypothesis, rows)
    table = pd.DataFrame([row for one in test.read(places) for row in test.rows(*one, spots)])
    if table.empty:
        raise GrokscopeError("The model has no place with a vector for each input and position.")
    table = table.astype({"head": "Int64"}).dropna(axis=1, how="all")
    table.attrs = test.counts | {"agreement": hypothesis.agreement}
    return table


class _Test:
    """Probes are fitted on three quarters of the questions. All figures are from the others."""

    def __init__(
        self, inside: Inside, cases: Cases, hypothesis: Hypothesis, rows: Sequence[int]
    ) -> None:
        self._inside, self._questions, self._labels = inside, cases.questions, hypothesis.labels
        self._fit, self._held = [*rows[len(rows) // 4 :]], [*rows[: len(rows) // 4]]
        pairs = hypothesis.pairs(inside, self._held, _PAIRS, is_strict=True)
        self._is_answer = pairs is None
        pairs = pairs or hypothesis.pairs(inside, self._held, _PAIRS, is_strict=False)
        if not pairs:
            raise GrokscopeError(
                "Swapping the variable never changes the answer that `then` gives, so its use "
                "cannot be tested. `then` must work from the value, which is its first argument."
            )
        trial = hypothesis.pairs(inside, self._fit, _TRIAL_PAIRS, is_strict=not self._is_answer)
        self._pairs, self._trial = (_Swaps(inside, one) for one in (pairs, trial or pairs))
        held = self._labels[self._held]
        self._chance = float(held.bincount().max() / len(held))
        self.counts = {"examples": len(held), "pairs": len(pairs.bases), "chance": self._chance}

    def read(self, places: Sequence[Place]) -> Iterator[tuple[Place, Tensor]]:
        """Yield each place with its values. One pass reads as many as there is room for."""
        inputs = self._questions.inputs
        rows = len(inputs[0]) * (len(self._inside.positions) or inputs[0].shape[1])
        sizes = accumulate(rows * place.heads * place.width for place in places)
        for _, group in groupby(zip(places, sizes, strict=True), lambda one: one[1] // _ROOM):
            some = [place for place, _ in group]
            yield from zip(some, self._inside.read(inputs, [*map(Site, some)]), strict=True)

    def rows(
        self, place: Place, values: Tensor, positions: Sequence[int] | None
    ) -> Iterator[dict[str, Any]]:
        (inputs, _, _, lengths), names = self._questions, self._inside.positions
        count, spots = values.shape[1], list[int | None]([None])
        if "position" in place.axes:
            if lengths is not None and count != inputs[0].shape[1]:
                return  # that axis is not the tokens'
            spots = [i for i in positions or range(count) if -count <= i < count]
        for spot in spots:
            index = _index(spot or 0, lengths, len(values), count)
            by_head = values[torch.arange(len(values), device="cpu"), index].chunk(place.heads, 1)
            for head, vectors in enumerate(by_head):
                site = Site(place, None, head if "head" in place.axes else None)
                name = names[spot] if spot is not None and len(names) == count else spot
                where = {"place": place.name, "position": name, "head": site.head}
                yield where | self._measure(site, None if spot is None else index, vectors)

    def _measure(self, site: Site, index: Tensor | None, vectors: Tensor) -> dict[str, Any]:
        probe = Probe.fit(vectors[self._fit].nan_to_num(0, 0, 0), self._labels[self._fit])
        read = probe.predict(vectors[self._held]) == self._labels[self._held]
        accuracy, swapped, control, rank = float(read.double().mean()), 0.0, 0.0, 0
        if (
            ways := probe.projections()
        ):  # with none, nothing changes, and the pairs ask for a change
            trial, pairs = self._trial, self._pairs
            tried = [trial.score(site, index, vectors, trial.change(vectors, *x)) for x in ways]
            reads, writes = ways[tried.index(max(tried))]
            change, rank = pairs.change(vectors, reads, writes), len(writes)
            swapped, control = (
                pairs.score(site, index, vectors, x) for x in (change, _turned(change))
            )
        figures = {"probe": accuracy, "interchange": swapped, "control": control}
        return figures | {"dimensions": rank, "verdict": self._verdict(**figures)}

    def _verdict(self, probe: float, interchange: float, control: float) -> str:
        lead = (probe - self._chance) / max(1 - self._chance, 1e-9)
        if interchange >= control + _CLEAR and lead >= _CLEAR:
            used = "used" if interchange >= _HIGH and lead >= _HIGH else "partly used"
            return f"{used} (as the answer)" if self._is_answer else used
        if lead >= _HIGH:
            return "readable only"
        return "partly readable" if lead >= _CLEAR else "not found"


class _Swaps:
    def __init__(self, inside: Inside, pairs: Pairs) -> None:
        self._pairs, self._logits = pairs, inside.rerun(pairs.expected.inputs)

    def change(
        self, vectors: Tensor, reads: Tensor, writes: Tensor
    ) -> Float[Tensor, "pairs width"]:
        return (vectors[self._pairs.donors] - vectors[self._pairs.bases]).double() @ reads @ writes

    def score(self, site: Site, index: Tensor | None, vectors: Tensor, change: Tensor) -> float:
        """Return the share of the bases that give the expected answer after this change."""
        bases, _, expected = self._pairs
        site = Site(site.place, None if index is None else index[bases], site.head)
        logits = self._logits([Patch(site, (vectors[bases] + change)[:, None])])
        return float(is_right(logits, expected.targets).double().mean())


def _turned(change: Float[Tensor, "pairs width"]) -> Float[Tensor, "pairs width"]:
    """Return changes of the same lengths, in random directions."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(change.shape, generator=generator, dtype=change.dtype, device="cpu")
    turned: Tensor = noise * (change.norm(dim=1) / noise.norm(dim=1))[:, None]
    return turned


def _index(position: int, lengths: Tensor | None, examples: int, count: int) -> Tensor:
    """Return where a position lies in each question. Those that are too short are not used."""
    ends = torch.full((examples,), count, device="cpu") if lengths is None else lengths
    return ((ends if position < 0 else 0 * ends) + position).clamp(0, count - 1)


def _usual_places(inside: Inside) -> list[Place]:
    """Leave out attention's workings, and places that add nothing to their neighbours."""

    return [
        place
        for place in inside.places
        if "key" not in place.axes and not place.name.endswith(_SKIPPED)
    ]


def _questions_and_positions(
    inside: Inside, cases: Cases, given: int | str | Sequence[int | str] | None
) -> tuple[list[int], list[int] | None]:
    """Return the positions to test, and the numbers of the questions that have them all."""
    lengths, rows = cases.questions.lengths, [*range(len(cases.questions.arguments))]
    longest = len(inside.positions) if lengths is None else int(lengths.max())
    listed: Any = given if isinstance(given, list | tuple | range) else [given]
    positions = None if given is None else [inside.position(one, longest) for one in listed]
    if lengths is not None:
        least = int(lengths.median())
        if positions is None and lengths.min() == longest <= 4 * _ENDS:
            positions = [*range(longest)]
        elif positions is None:
            ends = min(_ENDS, least)
            positions = [*range(ends), *range(-ends, 0)]
        needed = max((i + 1 if i >= 0 else -i for i in positions), default=0)
        rows = [i for i in rows if lengths[i] >= needed]
    if len(rows) < _FEWEST:
        raise GrokscopeError(f"{len(rows)} different inputs are too few to fit and test a probe.")
    return rows, positions
