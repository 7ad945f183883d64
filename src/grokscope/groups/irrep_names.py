"""Stable names for irreps: familiar ones where they apply, and otherwise by dimension."""

import re
from collections import Counter
from string import ascii_lowercase
from typing import Any

import numpy as np
from jaxtyping import Int

from grokscope.groups.cayley import Cayley
from grokscope.groups.characters import Character
from grokscope.groups.familiar import familiar_names


def name_irreps(
    group: Cayley, characters: list[Character]
) -> list[tuple[tuple[str, ...], Character]]:
    """Return each character with its name and aliases, sorted by dimension and then by name."""
    characters = sorted(characters, key=lambda one: _canonical_key(one, group.element_orders))
    names = [("trivial",), *familiar_names(group, characters[1:])]
    unnamed = Counter(one.dim for one, name in zip(characters, names, strict=True) if not name)
    lone_sign = sum(one.dim == 1 for one in characters) == 2
    seen: Counter[int] = Counter()
    for i, one in enumerate(characters):
        if names[i]:
            continue
        if one.dim == 1 and lone_sign:
            names[i] = ("sign",)
        elif unnamed[one.dim] == 1:
            names[i] = (f"{one.dim}d",)
        else:
            names[i] = (f"{one.dim}d_{letters(seen[one.dim])}",)
        seen[one.dim] += 1
    return sorted(zip(names, characters, strict=True), key=lambda pair: _listing_key(*pair))


def _canonical_key(one: Character, element_orders: Int[np.ndarray, "n"]) -> tuple[Any, ...]:
    """A sort key for characters that depends on the elements' numbering only to break ties."""
    # Big-endian unsigned integers compare as bytes, far faster than as lists.
    descent = np.rint((one.dim - one.values) * 1e5).astype(">u4")
    by_order = descent[np.lexsort((descent, element_orders))]
    return one.dim, -one.rank, by_order.tobytes(), descent.tobytes()


def _listing_key(names: tuple[str, ...], one: Character) -> tuple[Any, ...]:
    frequency = re.fullmatch(r"freq_(\d+)", names[0])
    familiar = {"trivial": -2, "sign": -1}.get(names[0], 0)
    return one.dim, int(frequency[1]) if frequency else familiar


def letters(index: int) -> str:
    """Return the suffix at this index of a, b, ..., z, aa, ab, ..."""
    head, last = divmod(index, 26)
    return (letters(head - 1) if head else "") + ascii_lowercase[last]
