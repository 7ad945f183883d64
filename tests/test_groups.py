import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import AlternatingGroup, Permutation, PermutationGroup, SymmetricGroup

import grokscope as gs

NAMES = ["C1", "C2", "C7", "C12", "D1", "D2", "D5", "D6", "S1", "S3", "S4", "S5", "A2", "A4", "A5"]


def quaternions():
    """Q8, from the unit quaternions as complex matrices."""
    i, j = np.array([[1j, 0], [0, -1j]]), np.array([[0, 1], [-1, 0]])
    units = np.array([s * m for m in (np.eye(2), i, j, i @ j) for s in (1, -1)])
    distances = np.abs((units[:, None] @ units)[:, :, None] - units).sum((-1, -2))
    return gs.Group(distances.argmin(-1), name="Q8", labels="abcdefgh")


@pytest.mark.parametrize("name", NAMES)
def test_group_axioms(name):
    group = gs.group(name)
    table, elements = group.table, np.arange(group.order)
    assert np.array_equal(table[table], table[:, table])
    assert np.array_equal(table[group.identity], elements)
    assert np.all(table[elements, group.inverses] == group.identity)
    assert len(set(group.labels)) == group.order


@pytest.mark.parametrize("name", NAMES)
def test_projectors_are_orthogonal_and_complete(name):
    group = gs.group(name)
    quotients = group.table[:, group.inverses]
    projectors = [r.character[quotients] * r.rank / (group.order * r.dim) for r in group.irreps]
    np.testing.assert_allclose(sum(projectors), np.eye(group.order), atol=1e-10)
    for irrep, p in zip(group.irreps, projectors, strict=True):
        assert np.linalg.matrix_rank(p, tol=1e-8) == irrep.rank
        for q in projectors:
            np.testing.assert_allclose(p @ q, p * (p is q), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        *[(f"S{n}", SymmetricGroup(n)) for n in range(2, 7)],
        *[(f"A{n}", AlternatingGroup(n)) for n in (3, 4, 6)],
        ("A5", PermutationGroup(Permutation(0, 1, 2, 3, 4), Permutation(1, 2)(3, 4))),
    ],
)
def test_elements_are_in_the_papers_order_and_multiply_left_to_right(name, reference):
    group, elements = gs.group(name), list(reference.generate())
    for a, b in np.random.default_rng(0).integers(group.order, size=(300, 2)):
        assert elements[a] * elements[b] == elements[group.table[a, b]]
    cycles = ["".join(f"({' '.join(map(str, c))})" for c in p.cyclic_form) for p in elements]
    assert list(group.labels) == [label or "()" for label in cycles]


def test_dihedral_elements_are_rotations_then_reflections():
    group = gs.group("D5")
    r, s = group.labels.index("r"), group.labels.index("s")
    assert (group.order, r, s) == (10, 1, 5)
    assert group.labels[group.table[r, s]] == "r s"
    assert group.labels[group.table[s, r]] == "r^4 s"


@pytest.mark.parametrize(("name", "m"), [("C113", 113), ("C118", 118), ("D59", 59), ("D60", 60)])
def test_frequencies(name, m):
    group = gs.group(name)
    for k in range(1, (m + 1) // 2):
        expected = np.zeros(group.order)
        expected[:m] = 2 * np.cos(2 * np.pi * k * np.arange(m) / m)
        np.testing.assert_allclose(group.irrep(f"freq_{k}").character, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "irreps"),
    [
        ("C4", "trivial sign freq_1"),
        ("D4", "trivial sign 1d_a 1d_b freq_1"),
        ("S4", "trivial sign [2,2] standard standard_sign"),
        ("S5", "trivial sign standard standard_sign [3,2] [2,2,1] [3,1,1]"),
        ("A5", "trivial 3d_a 3d_b standard 5d"),
    ],
)
def test_irrep_names(name, irreps):
    assert [irrep.name for irrep in gs.group(name).irreps] == irreps.split()


@pytest.mark.parametrize(
    ("name", "irrep", "element", "value"),
    [
        ("S5", "5d_a", "(0 1)", -1),
        ("S5", "5d_b", "(0 1)", 1),
        ("S5", "6d", "(0 1)(2 3)", -2),
        ("S6", "5d_a", "(0 1)(2 3)(4 5)", -3),
        ("S6", "[2, 2, 2]", "(0 1)(2 3)(4 5)", 3),
        ("A5", "3d_a", "(0 1 2 3 4)", (1 + 5**0.5) / 2),
        ("D4", "sign", "s", -1),
        ("D4", "sign", "r", 1),
    ],
)
def test_known_character_values(name, irrep, element, value):
    group = gs.group(name)
    assert group.irrep(irrep).character[group.labels.index(element)] == pytest.approx(value)


def test_all_three_types_come_from_a_bare_table():
    found = [(r.dim, r.type, r.rank, r.faithful) for r in quaternions().irreps]
    assert found == [(1, "real", 1, False)] * 4 + [(4, "quaternionic", 4, True)]
    assert gs.group("A4").irrep("2d").type == "complex"


@given(st.sampled_from(NAMES), st.integers(0, 2**32))
def test_characters_do_not_depend_on_the_numbering(name, seed):
    group = gs.group(name)
    old = np.random.default_rng(seed).permutation(group.order)
    shuffled = gs.Group(np.argsort(old)[group.table[old][:, old]], name="G", labels=old.astype(str))
    expected = {tuple(irrep.character[old].round(6)) for irrep in group.irreps}
    assert {tuple(irrep.character.round(6)) for irrep in shuffled.irreps} == expected


@pytest.mark.parametrize("name", ["S12", "C99999999", "D2521", "A8"])
def test_large_groups_are_refused(name):
    with pytest.raises(gs.GrokscopeError, match="5,040"):
        gs.group(name)


def test_an_unknown_irrep_lists_the_known():
    with pytest.raises(gs.GrokscopeError, match="trivial, sign, standard"):
        gs.group("S3").irrep("3d")
