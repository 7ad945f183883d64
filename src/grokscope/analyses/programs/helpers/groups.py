"""Helpers for programs that multiply in a group."""

from typing import Any

import numpy as np


def powers_mod(base: int, modulus: int) -> Any:
    """The list base**0, base**1, ... up to base**(modulus - 2), each mod the modulus."""
    return np.array([pow(base, exponent, modulus) for exponent in range(modulus - 1)])


def block_diagonal(irreps: Any) -> Any:
    """For each generator, one matrix with a block for each irrep."""
    ends = np.cumsum([len(one[0]) for one in irreps])
    joined = np.zeros((len(irreps[0]), ends[-1], ends[-1]))
    for one, end in zip(irreps, ends, strict=True):
        joined[:, end - len(one[0]) : end, end - len(one[0]) : end] = one
    return joined


def matrix_powers(matrix: Any, count: int) -> Any:
    """The matrix to the powers 0, 1, ... up to count - 1."""
    return np.array([np.linalg.matrix_power(matrix, exponent) for exponent in range(count)])


def spell(words: Any, generators: Any) -> Any:
    """The matrix of each word. With the generators g and h, [2, 1, 3] is g g h g g g."""
    matrices = np.array([np.eye(len(generators[0]))] * len(words))
    for row, word in enumerate(words):
        for place, exponent in enumerate(word):
            letter = generators[place % len(generators)]
            matrices[row] = matrices[row] @ np.linalg.matrix_power(letter, exponent)
    return matrices


def all_products(factors: Any, first_fastest: bool = False) -> Any:
    """Every element's matrix, as a product with one factor from each list."""
    products = factors[0]
    for factor in factors[1:]:
        grid = products[None] @ factor[:, None] if first_fastest else products[:, None] @ factor
        products = grid.reshape(-1, *grid.shape[2:])
    return products


def characters(matrix: Any, candidates: Any, sizes: Any) -> Any:
    """For each candidate and block, the dot product of its entries with the matrix's.

    That is the trace of the block of matrix @ inverse(candidate), as the inverse of these matrices
    is the transpose. It is largest where the two blocks are equal.
    """
    diagonals = np.einsum("ij,cij->ci", matrix, candidates)
    return np.add.reduceat(diagonals, np.cumsum(sizes) - sizes, axis=1)
