"""Real characters from a multiplication table alone.

Convolution with a class function w has the characters as its eigenvectors (Burnside). If
w(g) = w(g⁻¹) the operator is symmetric, and on the class functions with the same symmetry its
eigenvectors are exactly the characters of the real irreps. A random w separates them all.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from grokscope.groups.cayley import Cayley, frozen

IrrepType: TypeAlias = Literal["real", "complex", "quaternionic"]

# By Frobenius-Schur indicator: the type, and the dimension of the matrices that commute with it.
_TYPES: dict[int, tuple[IrrepType, int]] = {
    1: ("real", 1),
    0: ("complex", 2),
    -1: ("quaternionic", 4),
}


class Character(NamedTuple):
    values: Float[np.ndarray, "n"]
    dim: int
    type: IrrepType
    rank: int


def real_characters(group: Cayley) -> list[Character]:
    """Return the character of every real irrep, in no particular order."""
    table, n, identity = group.table, group.order, group.identity
    classes = np.zeros(n, np.int64)
    for members in group.conjugacy_classes:
        classes[members] = members[0]
    characters = []
    for unit in _unit_characters(table, np.minimum(classes, classes[group.inverses])):
        unit *= np.sign(unit[identity])
        kind, commutant = _TYPES[round(unit[table.diagonal()].mean())]
        values = unit * np.sqrt(commutant)
        # Most character values are integers, and nicer to read without their rounding error.
        values = np.where(np.abs(values - values.round()) < 1e-9, values.round() + 0.0, values)
        dim = round(values[identity])
        characters.append(Character(frozen(values), dim, kind, dim**2 // commutant))
    if sum(character.rank for character in characters) != n:
        raise ArithmeticError(f"The irreps' ranks do not add up to the order, {n}.")
    return characters


def _unit_characters(
    table: Int[np.ndarray, "n n"], classes: Int[np.ndarray, "n"]
) -> Float[np.ndarray, "k n"]:
    """Return the real characters, scaled to a mean square of 1.

    `classes` maps each element to a representative of its class, merged with its inverse's class.
    """
    firsts, class_of, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    roots, rng = np.sqrt(sizes), np.random.default_rng(0)
    while True:
        w = rng.normal(size=len(firsts))[class_of]
        operator = np.stack([np.bincount(class_of[table[g]], w, len(firsts)) for g in firsts])
        eigenvalues, vectors = np.linalg.eigh(operator * roots[:, None] / roots)
        # Close eigenvalues give inexact vectors. Random ones are typically 1/k² apart.
        if np.all(np.diff(eigenvalues) > 0.01 * np.ptp(eigenvalues) / len(firsts) ** 2):
            return np.asarray((vectors.T / roots * np.sqrt(len(table)))[:, class_of])
