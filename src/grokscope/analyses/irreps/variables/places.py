"""The sites of a network that hold one input by itself, and those at which the inputs have met."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Site
from grokscope.analyses.irreps.variables.product import Cells

_HELD = 2**24  # activations at once
_ROUNDING = 1e-10  # of a squared norm


def read(inside: Inside, cells: Cells, sites: Sequence[Site]) -> Iterator[Float[Tensor, "n width"]]:
    """Yield the activations of sites that have one position. Only a few are held at a time."""
    waiting = [*sites]
    while waiting:
        totals = np.cumsum([site.width for site in waiting]) * len(cells)
        count = max(1, int(np.sum(totals <= _HELD)))
        some, waiting = waiting[:count], waiting[count:]
        yield from (rows[:, 0] for rows in inside.read([*cells.T], some))


def sort_sites(inside: Inside, base: Cells, others: Cells) -> list[list[Site]]:
    """For each input, list the sites to which it adds a vector. Then list those that are no sum.

    A site is such a sum if changing one input has the same effect in `base` as in `others`.
    """
    count = base.shape[1]
    is_axis = np.eye(count, dtype=bool)[:, None]
    crossed = [*np.where(is_axis, others, base), *np.where(is_axis, base, others)]
    cells = np.concatenate([base, others, *crossed])
    logits, sites = inside.logits([*cells.T])[0], [*_sites(inside, base[:2])]
    found: list[list[Site]] = [[] for _ in range(count + 1)]
    for site, rows in zip(sites, read(inside, cells, sites), strict=True):
        if not rows.isfinite().all() or torch.isin(logits, rows[0].to(logits)).all():
            continue  # swapping the logits themselves shows nothing
        grid = torch.unflatten(rows.double(), 0, (-1, len(base)))
        here, there = grid[2 : 2 + count] - grid[0], grid[1] - grid[2 + count :]
        rounding = _ROUNDING * grid[:2].square().sum()
        is_added = (here - there).square().sum((1, 2)) <= rounding
        is_there = here.square().sum((1, 2)) > rounding
        for axis in np.flatnonzero([*(is_added & is_there).tolist(), not is_added.any()]):
            found[axis].append(site)
    return found


def _sites(inside: Inside, cells: Cells) -> Iterator[Site]:
    places = [place for place in inside.places if "key" not in place.axes]
    for place, whole in zip(places, inside.read([*cells.T], [*map(Site, places)]), strict=True):
        positions = range(whole.shape[1]) if "position" in place.axes else [None]
        yield from (Site(place, position) for position in positions)
