"""Activation patching: run a corrupted input, with one part at a time taken from a clean one."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from grokscope.analyses.causal.cases import Cases, SequenceCases, cases_of
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Patch, Place, Site
from grokscope.analyses.causal.subjects import Views
from grokscope.analyses.subject import Subject
from grokscope.errors import GrokscopeError

if TYPE_CHECKING:
    from grokscope.figures.figure import Figure

Metric: TypeAlias = Callable[[Tensor], Any]
Batch: TypeAlias = tuple[Tensor, ...]

_PAIRS = 64  # drawn from the task, if the user gives none
_TOKENS = 2**12  # up to which several positions are patched in one pass


@dataclass(frozen=True, eq=False, repr=False)
class Patching:
    """The result of `patch`. It shows its figure in a notebook."""

    table: pd.DataFrame
    """A row for each part: its `metric`, and the share of the gap that was `restored`."""
    clean: float
    """The metric on the clean inputs."""
    corrupted: float
    pairs: int

    @cached_property
    def map(self) -> pd.DataFrame:
        """`restored`, with a row for each place and a column for each position or head."""
        parts = [name for name in ("head", "position") if name in self.table]
        table, rows = self.table.fillna({"token": ""}), ["place", *parts[:-1]]
        if not parts:
            return table.set_index("place")[["restored"]]
        table = table.astype(dict.fromkeys(parts, object)).fillna(dict.fromkeys(parts, 0))
        grid = table.pivot_table("restored", rows, parts[-1], sort=False, dropna=True)
        return grid.sort_index(axis=1)

    @cached_property
    def figure(self) -> "Figure":
        from grokscope.figures.figure import Figure
        from grokscope.figures.heatmap import heatmap

        grid, across = self.map, str(self.map.columns.name or "")
        rows = [f"{x[0]}, head {x[1]}" if isinstance(x, tuple) else x for x in grid.index]
        columns = {i: str(x) for i, x in enumerate(grid.columns)}
        if across == "position" and "token" in self.table:
            tokens = self.table.groupby("position")["token"].first().dropna()
            columns |= {int(str(i)): str(token) for i, token in tokens.items()}
        limit = max(1.0, float(np.nanmax(np.abs(grid.to_numpy(float)))))
        grid = grid.set_axis(rows)
        plot = heatmap(grid, "place", across, limit=limit, ticks=(dict(enumerate(rows)), columns))
        caption = (
            "How much of the clean input's result returns when one part of the corrupted run is "
            f"taken from the clean run: 0 is none, and 1 is all. Pairs of inputs: {self.pairs}."
        )
        return Figure("patching", plot, caption)

    def __repr__(self) -> str:
        return self.map.to_string(float_format="{:.2f}".format)

    def _repr_svg_(self) -> str:
        return self.figure._repr_svg_()


def patch(
    subject: Subject,
    clean: Any,
    corrupted: Any,
    at: str | Sequence[str] | None,
    by: str | Sequence[str] | None,
    metric: Metric | None,
) -> Patching:
    cases, inside = cases_of(subject), Views.of(subject).having(at or "resid_pre")
    places = inside.matching(at) if at else _usual_places(inside)
    axes = _axes(by, places)
    if (clean is None) != (corrupted is None):
        raise GrokscopeError("Give both a clean and a corrupted input, or neither.")
    good, bad = _drawn(inside, cases) if clean is None else _given(cases, clean, corrupted)
    ends = inside.logits(good), inside.logits(bad)
    measure = _checked(metric) if metric else _logit_difference(cases, *ends)
    high, low = map(measure, ends)
    if high == low:
        raise GrokscopeError(
            "The clean and the corrupted input give the same answer or metric, so there is nothing "
            "to restore. Choose inputs that the model answers differently."
        )
    patcher = _Patcher(inside, good, bad)
    rows = [
        {"place": place.name, "layer": _layer(place), "head": head, "position": position}
        | {"metric": measure(logits)}
        for place, values in zip(places, inside.read(good, [*map(Site, places)]), strict=True)
        for head, position, logits in patcher.each(place, values, axes)
    ]
    table = pd.DataFrame(rows).astype(dict.fromkeys(["layer", "head", "position"], "Int64"))
    table.insert(4, "token", table["position"].astype(object).map(_tokens(inside, cases, good)))
    table["restored"] = (table["metric"] - low) / (high - low)
    unused = [name for name in ("layer", "head", "position", "token") if table[name].isna().all()]
    return Patching(table.drop(columns=unused), high, low, len(good[0]))


class _Patcher:
    """Runs copies of the corrupted inputs side by side, each patched at another position."""

    def __init__(self, inside: Inside, clean: Batch, corrupted: Batch) -> None:
        self._inside, self._corrupted, self._count = inside, corrupted, len(clean[0])
        length = len(inside.positions) or clean[0].shape[1]
        self._copies = max(1, min(length, _TOKENS // (self._count * length)))

    @cached_property
    def _once(self) -> Callable[[Sequence[Patch]], Tensor]:
        return self._inside.rerun(self._corrupted)

    @cached_property
    def _side_by_side(self) -> Callable[[Sequence[Patch]], Tensor]:
        return self._inside.rerun([torch.cat([one] * self._copies) for one in self._corrupted])

    def each(
        self, place: Place, clean: Tensor, axes: Sequence[str]
    ) -> Iterator[tuple[int | None, int | None, Tensor]]:
        """Yield each head and position, with the logits when only that is patched."""
        is_split = [axis in axes and axis in place.axes for axis in ("head", "position")]
        for head in range(place.heads) if is_split[0] else [None]:
            values = clean if head is None else clean.chunk(place.heads, 2)[head]
            if not is_split[1]:
                yield head, None, self._once([Patch(Site(place, head=head), values)])
                continue
            for start in range(0, length := values.shape[1], self._copies):
                chosen = torch.arange(start, start + self._copies, device="cpu").clamp(
                    max=length - 1
                )
                site = Site(place, chosen.repeat_interleave(self._count), head)
                rows = values[:, chosen].transpose(0, 1).flatten(0, 1)[:, None]
                each = self._side_by_side([Patch(site, rows)]).chunk(self._copies)
                yield from ((head, i, x) for i, x in zip(range(start, length), each, strict=False))


def _usual_places(inside: Inside) -> list[Place]:
    streams = [place for place in inside.places if place.name.endswith("hook_resid_pre")]
    return streams or [place for place in inside.places if "head" not in place.axes]


def _axes(by: str | Sequence[str] | None, places: Sequence[Place]) -> list[str]:
    if by is None:
        return ["head" if all("head" in place.axes for place in places) else "position"]
    axes = [axis for axis in ([by] if isinstance(by, str) else by) if axis != "layer"]
    for axis in axes:
        if axis not in ("head", "position"):
            raise GrokscopeError(f'`by` takes "layer", "head" and "position", not {axis!r}.')
        if not any(axis in place.axes for place in places):
            remedy = ' For heads, give at="z".' * (axis == "head")
            raise GrokscopeError(f"{places[0].name} has no {axis}s.{remedy}")
    return axes


def _given(cases: Cases, *sides: Any) -> tuple[Batch, Batch]:
    clean, corrupted = ([*map(cases.encode, _several(cases, side))] for side in sides)
    if len(clean) != len(corrupted):
        raise GrokscopeError(
            f"There are {len(clean)} clean inputs, but {len(corrupted)} corrupted."
        )
    if len({one[0].shape for one in clean + corrupted}) > 1:
        raise GrokscopeError("All inputs must be equally long, so that their positions match.")
    good, bad = (tuple(map(torch.cat, zip(*one, strict=True))) for one in (clean, corrupted))
    return good, bad


def _several(cases: Cases, given: Any) -> list[Any]:
    """Return one input or a list of them as a list."""
    if isinstance(given, Tensor | np.ndarray):
        return [*given] if given.ndim == 2 and len(given) else [given]
    first = given[0] if isinstance(given, list | tuple) and given else None
    is_token = isinstance(first, tuple) and cases.outputs.find(first) is not None
    return (
        [*given]
        if isinstance(first, list | tuple | np.ndarray | Tensor) and not is_token
        else [given]
    )


def _drawn(inside: Inside, cases: Cases) -> tuple[Batch, Batch]:
    """Return pairs of the task's inputs, of its commonest length, that get different answers."""
    inputs, _, _, lengths = cases.questions
    if lengths is not None:
        length = int(lengths.flip(0).mode().values)
        inputs = (inputs[0][lengths == length, :length],)
    inputs = tuple(one[: 4 * _PAIRS] for one in inputs)
    answers = _answers(cases, inside.logits(inputs))
    rows = torch.nonzero((answers != answers.roll(1, 0)).any(1))[:_PAIRS, 0]
    if not len(rows):
        raise GrokscopeError("The model gave every input the same answer, so none can be restored.")
    return tuple(one[rows] for one in inputs), tuple(one[rows - 1] for one in inputs)


def _logit_difference(cases: Cases, clean: Tensor, corrupted: Tensor) -> Callable[[Tensor], float]:
    """The logit of the model's clean answer minus that of its corrupted one, at the end."""
    signs = _answers(cases, clean).double() - _answers(cases, corrupted).double()
    return lambda logits: float((_last(logits) * signs).sum(1).mean())


def _answers(cases: Cases, logits: Tensor) -> Tensor:
    """Return which tokens the model chooses, as a mask."""
    last = _last(logits)
    if cases.examples.targets.dtype == torch.bool:
        return last > 0
    return torch.nn.functional.one_hot(last.argmax(1), last.shape[1]).bool()


def _last(logits: Tensor) -> Tensor:
    return logits[:, -1] if logits.ndim == 3 else logits


def _checked(metric: Metric) -> Callable[[Tensor], float]:
    def measure(logits: Tensor) -> float:
        try:
            return float(torch.as_tensor(metric(logits), dtype=torch.float64).mean())
        except Exception as error:  # whatever the user's code raises
            raise GrokscopeError(
                f"metric must turn logits of shape {tuple(logits.shape)} into a number ({error!r})."
            ) from error

    return measure


def _layer(place: Place) -> int | None:
    return next((int(part) for part in re.findall(r"\b\d+\b", place.name.split(" #")[0])), None)


def _tokens(inside: Inside, cases: Cases, clean: Batch) -> dict[int, str]:
    """Name each position by what stands there, if that is the same in all of the clean inputs."""
    if not isinstance(cases, SequenceCases):
        return dict(enumerate(inside.positions))
    columns = enumerate(clean[0].T.tolist())
    return {i: cases.outputs.labels[x[0]] for i, x in columns if len(set(x)) == 1}
