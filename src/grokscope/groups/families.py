"""Cyclic and dihedral groups."""

from functools import partial

import numpy as np

from grokscope.groups.group import Group


def cyclic(n: int) -> Group:
    """The integers mod n under addition."""
    k = np.arange(n)
    labels = [str(i) for i in k]
    return Group((k[:, None] + k) % n, name=f"C{n}", labels=labels, namer=partial(_frequency, n))


def dihedral(m: int) -> Group:
    """The 2m symmetries of an m-gon. Element k + m f is r^k s^f, and s r s = r⁻¹."""
    f, k = np.divmod(np.arange(2 * m), m)
    table = (k[:, None] + (1 - 2 * f[:, None]) * k) % m + m * (f[:, None] ^ f)
    labels = [word(r=turns, s=flips) for turns, flips in zip(k, f, strict=True)]
    return Group(table, name=f"D{m}", labels=labels, namer=partial(_frequency, m))


def word(**powers: int) -> str:
    """`word(r=2, s=1)` is "r^2 s"."""
    factors = [x if power == 1 else f"{x}^{power}" for x, power in powers.items() if power]
    return " ".join(factors) or "e"


def _frequency(m: int, character: np.ndarray) -> tuple[str, ...]:
    """Name an irrep of a group whose first m elements are the rotations."""
    k = int(np.abs(np.fft.rfft(character[:m])).argmax())
    if character[0] == 2:
        return (f"freq_{k}",)
    return ("sign",) if k == 0 else ()
