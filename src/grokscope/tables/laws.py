"""Which laws a table obeys. Every check is exact, over all cells that are defined."""

import math
from dataclasses import dataclass, replace

import numpy as np

from grokscope.tables.plain import PlainTable
from grokscope.tables.symmetry import agree, as_operation, has_repeats, symmetries

_MAX_TRIPLES = 2 * 10**9  # compared in the test of associativity


@dataclass(frozen=True)
class Laws:
    """The laws that hold wherever a table is defined.

    None means that a law does not apply, or is not known. All but the first two need an
    operation with two inputs and values in one set.

    Attributes:
        commutative: The order of the inputs never matters.
        latin: Changing one input always changes the value, and can give every value.
        associative: (ab)c = a(bc).
        idempotent: aa = a.
        identity: The label of the e with ea = ae = a, if there is one.
        inverses: There is an identity, and each a has a b with ab = ba = e.
        absorbing: The label of the z with za = az = z, if there is one.
        undecided: A sentence on a check that was cut short.
    """

    commutative: bool | None = None
    latin: bool | None = None
    associative: bool | None = None
    idempotent: bool | None = None
    identity: str | None = None
    inverses: bool | None = None
    absorbing: str | None = None
    undecided: str | None = None

    @property
    def phrases(self) -> tuple[str, ...]:
        """One short phrase for each law that applies, such as "not associative"."""
        checks = [
            (self.commutative, "commutative", "not commutative"),
            (self.associative, "associative", "not associative"),
            (self.idempotent, "idempotent", "not idempotent"),
            (self.latin, "a Latin square", "not a Latin square"),
        ]
        if self.idempotent is not None:  # so it is an operation on one set
            checks.append((self.identity is not None, f"identity {self.identity}", "no identity"))
        if self.identity is not None:
            checks.append((self.inverses, "inverses", "not every element has an inverse"))
        if self.absorbing is not None:
            checks.append((True, f"absorbing element {self.absorbing}", ""))
        return tuple(yes if holds else no for holds, yes, no in checks if holds is not None)


def find_laws(table: PlainTable) -> Laws:
    """Check each law that applies to a table."""
    arity = len(table.shape)
    if arity == 1:
        return Laws()
    commutative = None
    if len({frozenset(labels) for labels in table.input_labels}) == 1:
        commutative = len(symmetries(table)) == math.factorial(arity) - 1
    laws = Laws(commutative=commutative, latin=_is_latin(table))
    if arity > 2 or (operation := as_operation(table)) is None:
        return laws
    labels, elements = table.input_labels[0], np.arange(len(operation))
    identity = _two_sided(operation, elements[None, :])
    absorbing = _two_sided(operation, elements[:, None])
    inverses: bool | None = False
    if identity is not None:
        gives_identity = operation == identity
        inverses = bool((gives_identity & agree(operation, operation.T)).any(1).all())
    if table.n_undefined and not inverses:
        inverses = None  # they may be among the empty cells
    associative = _is_associative(operation)
    cut_short = (
        "Could not tell whether it is associative, because the check stopped after "
        f"{_MAX_TRIPLES:,} triples with no exception found."
    )
    return replace(
        laws,
        associative=associative,
        idempotent=bool(agree(operation.diagonal(), elements).all()),
        identity=None if identity is None else labels[identity],
        inverses=inverses,
        absorbing=None if absorbing is None else labels[absorbing],
        undecided=cut_short if associative is None else None,
    )


def _is_latin(table: PlainTable) -> bool:
    values, side = table.values, table.shape[0]
    if set(table.shape) != {side} or np.count_nonzero(np.bincount(values[values >= 0])) != side:
        return False
    lines = (np.moveaxis(values, axis, -1).reshape(-1, side) for axis in range(values.ndim))
    return not any(map(has_repeats, lines))


def _two_sided(operation: np.ndarray, wanted: np.ndarray) -> int | None:
    """Return the element whose row and column are as wanted, and neither is empty."""
    fits = np.ones(len(operation), bool)
    for rows in operation, operation.T:
        fits &= agree(rows, wanted).all(1) & (rows.max(1) >= 0)
    return int(fits.argmax()) if fits.any() else None


def _is_associative(operation: np.ndarray) -> bool | None:
    """Run Light's test, or return None if it takes too long.

    In a full table, the b with (ab)c = a(bc) for all a and c are closed under products, so only
    generators need testing. With empty cells, every b does.
    """
    n, is_full = len(operation), operation.min() >= 0
    # An extra row and column of -1 make the product with an undefined value undefined.
    padded = np.pad(operation.astype(np.int16), (0, 1), constant_values=-1)
    variety = np.count_nonzero(np.diff(np.sort(padded[:n]), axis=1), axis=1)
    passed, triples = np.zeros(n, bool), 0
    for b in np.argsort(-variety, kind="stable"):  # those likely to generate most come first
        if passed[b]:
            continue
        if (triples := triples + n * n) > _MAX_TRIPLES:
            return None
        left, right = padded[padded[:, b]], padded.take(padded[b], axis=1)
        if not (np.array_equal(left, right) or agree(left, right).all()):
            return False
        fresh = np.array([b])
        while is_full and len(fresh):
            passed[fresh] = True
            products = np.zeros(n, bool)
            products[operation[fresh][:, passed]] = products[operation[:, fresh][passed]] = True
            fresh = np.flatnonzero(products & ~passed)
    return True
