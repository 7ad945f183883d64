"""What the search for structure returns."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from grokscope.groups import Group

Kind: TypeAlias = Literal["group", "disguised_group", "monoid", "action", "word", "none"]


class Undecided(Exception):
    """A search ended without an answer. The message continues "Could not tell whether"."""


@dataclass(frozen=True, eq=False)
class MonoidClass:
    """One of the largest groups inside a monoid.

    Attributes:
        name: What the members have in common, such as "gcd(a, 165) = 3".
        group: The group, and `group_name` its name, as in `Structure`.
        inputs: For each input, the group element of each index, or -1 outside the class.
        outputs: The value index of each group element.
    """

    name: str
    group: Group
    group_name: str | None
    inputs: tuple[np.ndarray, ...] = field(repr=False)
    outputs: np.ndarray = field(repr=False)

    @property
    def members(self) -> np.ndarray:
        """The first input's indices in this class, in increasing order."""
        return np.flatnonzero(self.inputs[0] >= 0)


@dataclass(frozen=True, eq=False)
class Structure:
    """What a table is. Every map here has been checked against every defined cell.

    For a group, a group in disguise and a word, `values[i, j, ...]` is `outputs[g]`, where g is
    `word` evaluated in `group` on `inputs[0][i]`, `inputs[1][j]`, ... For an action by the first
    input, `values[i, j]` is `outputs[action[inputs[0][i], j]]`.

    Attributes:
        kind: Which of the six cases holds.
        sentences: What was found, in plain words.
        group: The group involved. For a monoid, its group of units.
        group_name: A name that `gs.group` turns into `group`, with the same order of elements.
        word: The product of the relabelled inputs, such as "a*b" or "a*b*a^-1".
        inputs: For each input, the group element of each index, or -1 if it is set aside.
        outputs: The value index of each group element, or -1 if no cell has that product.
        absorbing: The value index of all defined cells that have an input set aside.
        input_formulas: For each input, its map as a formula such as "-log(b)", or None.
        frequencies_of: Where the elements are numbers, what completes "frequency 12 of".
        logarithm_base: The least primitive root, if the elements are discrete logarithms.
        classes: A monoid's groups, largest first.
        action: `action[g, x]` is the point to which g moves x. In gh, g acts first.
        acting_input: Which input is the group element. The other is the point.
        settled: False if nothing was found but a search was cut short. `sentences` says why.
    """

    kind: Kind
    sentences: tuple[str, ...] = ()
    group: Group | None = None
    group_name: str | None = None
    word: str | None = None
    inputs: tuple[np.ndarray, ...] = ()
    outputs: np.ndarray | None = None
    absorbing: int | None = None
    input_formulas: tuple[str | None, ...] = ()
    frequencies_of: str | None = None
    logarithm_base: int | None = None
    classes: tuple[MonoidClass, ...] = ()
    action: np.ndarray | None = None
    acting_input: int | None = None
    settled: bool = True

    def __str__(self) -> str:
        return " ".join(self.sentences)

    def __repr__(self) -> str:
        return f"<Structure {self.kind}{f': {self.group.name}' if self.group else ''}>"
