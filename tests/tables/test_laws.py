import itertools

import numpy as np

from grokscope import group
from grokscope.tables import laws
from grokscope.tables.build import from_function, from_values
from grokscope.tables.laws import Laws
from grokscope.tables.read_formula import read_formula


def test_the_laws_of_familiar_operations():
    assert read_formula("ab in S3").laws == Laws(
        False, True, True, False, group("S3").labels[0], True
    )
    assert read_formula("ab mod 12").laws == Laws(True, False, True, False, "1", False, "0")
    assert from_function(max, (9, 9)).laws == Laws(True, False, True, True, "0", False, "8")
    assert read_formula("a+b+c mod 5").laws == Laws(commutative=True, latin=True)
    assert read_formula("a+b-c mod 5").laws.commutative is False
    assert read_formula("a-b mod 5").laws.phrases == (
        "not commutative", "not associative", "not idempotent", "a Latin square", "no identity"
    )  # fmt: skip


def is_associative(t):
    triples = itertools.product(range(len(t)), repeat=3)
    sides = [(t[t[a, b], c], t[a, t[b, c]]) for a, b, c in triples if min(t[a, b], t[b, c]) >= 0]
    return all(left == right or min(left, right) < 0 for left, right in sides)


def test_associativity_agrees_with_brute_force_near_semigroups():
    rng, (a, b) = np.random.default_rng(0), np.ogrid[:6, :6]
    semigroups = [a * b % 6, np.maximum(a, b), np.minimum(a + b, 5), a + 0 * b, group("S3").table]
    verdicts = []
    for semigroup in semigroups * 60:
        values = semigroup.copy()
        for _ in range(rng.integers(3)):
            values[*rng.integers(6, size=2)] = rng.integers(-1, 6)
        verdicts.append(is_associative(values))
        assert from_values(values).laws.associative == verdicts[-1]
    assert 50 < sum(verdicts) < 250


def test_a_check_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(laws, "_MAX_TRIPLES", 500)
    table = from_function(max, (9, 9))
    assert table.laws.associative is None
    assert table.laws.undecided.startswith("Could not tell")
    assert (table.structure.kind, table.structure.settled) == ("none", False)
