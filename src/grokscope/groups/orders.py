"""The orders in which other people's code numbers a group's elements."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley, Elements
from grokscope.groups.familiar import rotations
from grokscope.groups.notations import parse_generators
from grokscope.groups.permutations import Permutation, are_cycles


def known_orders(group: Cayley) -> Iterator[tuple[str, Elements]]:
    """Yield each common numbering: a description, and every element's number. Ours comes first.

    A model of ba is a model of ab on the inverses, so transposing is a renumbering too.
    """
    for name, listing in _listings(group):
        numbers = np.argsort(listing)
        yield name, numbers
        if not group.is_abelian:
            yield f"{name}, with the product transposed", numbers[group.inverses]


def _listings(group: Cayley) -> Iterator[tuple[str, Any]]:
    yield "the group's own order", np.arange(group.order)
    if (images := _permutations(group)) is not None:
        lexicographic = sorted(range(group.order), key=images.__getitem__)
        yield "lexicographic order", lexicographic
        parities = [*map(_parity, images)]
        yield "even permutations first", sorted(lexicographic, key=parities.__getitem__)
        yield from _in_sympys_order(images, ["SymmetricGroup", "AlternatingGroup"])
    turns = rotations(group)
    if turns is not None and len(turns) < group.order:
        s = np.setdiff1d(np.arange(group.order), turns)[0]
        for word, flipped in ("r^k s", group.table[turns, s]), ("s r^k", group.table[s, turns]):
            yield f"rotations, then reflections {word}", np.concatenate([turns, flipped])
            yield f"each rotation r^k beside {word}", np.stack([turns, flipped], 1).ravel()
        # As permutations of the polygon's corners. Reflections come second.
        m, corners = len(turns), np.arange(len(turns))
        maps = np.concatenate([corners + corners[:, None], -1 - corners - corners[:, None]]) % m
        elements = np.concatenate([turns, group.table[turns, s]])
        images = [tuple(row) for row in maps[np.argsort(elements)].tolist()]
        yield from _in_sympys_order(images, ["DihedralGroup"])


def _permutations(group: Cayley) -> list[Permutation] | None:
    if are_cycles(group.labels):
        with suppress(GrokscopeError):
            return parse_generators(", ".join(group.labels))[0]
    return None


def _parity(p: Permutation) -> int:
    return sum(x > y for i, x in enumerate(p) for y in p[i + 1 :]) % 2


def _in_sympys_order(images: list[Permutation], families: list[str]) -> Iterator[tuple[str, Any]]:
    from sympy import combinatorics  # slow to import, and rarely needed

    index, degree = {p: g for g, p in enumerate(images)}, len(images[0])
    for family in families if 2 < degree <= (7 if len(families) > 1 else 500) else ():
        listed = [tuple(p) for p in getattr(combinatorics, family)(degree).generate(af=True)]
        if set(listed) == index.keys():
            yield "SymPy's order", [index[p] for p in listed]
