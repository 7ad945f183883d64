import numpy as np
import pytest
from helpers import SEEDS, relabelled
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import AlternatingGroup, Permutation, PermutationGroup, SymmetricGroup

import grokscope as gs

NAMES = [
    *("C1", "C2", "C7", "C12", "D1", "D2", "D5", "D6", "S1", "S3", "S4", "S5", "A2", "A4", "A5"),
    *("Q8", "Dic3", "SL(2,3)", "C7:C3", "Heis(3)", "C3xS4", "U(21)"),
]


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


@pytest.mark.parametrize(
    ("name", "irreps"),
    [
        ("Q8", "1r1 1r1 1r1 1r1 4q4"),
        ("SL(2,3)", "1r1 2c2 3r9 4c8 4q4"),
        ("PSL(2,7)", "1r1 6c18 6r36 7r49 8r64"),
        ("C3xS4", "1r1 1r1 2c2 2c2 2r4 3r9 3r9 4c8 6c18 6c18"),
    ],
)
def test_dimensions_types_and_ranks(name, irreps):
    assert sorted(f"{r.dim}{r.type[0]}{r.rank}" for r in gs.group(name).irreps) == irreps.split()


@given(st.sampled_from(NAMES), SEEDS)
def test_characters_do_not_depend_on_the_numbering(name, seed):
    shuffled, old = relabelled(group := gs.group(name), seed)
    expected = {tuple(irrep.character[old].round(6)) for irrep in group.irreps}
    assert {tuple(irrep.character.round(6)) for irrep in shuffled.irreps} == expected


@given(st.sampled_from(["S4", "S5", "A4", "SL(2,3)"]), SEEDS)
def test_names_do_not_depend_on_the_numbering(name, seed):
    shuffled, old = relabelled(group := gs.group(name), seed)
    for irrep in group.irreps:
        np.testing.assert_allclose(shuffled.irrep(irrep.name).character, irrep.character[old])


@given(st.sampled_from(NAMES), SEEDS)
def test_matrices_are_orthogonal_homomorphisms(name, seed):
    group, _ = relabelled(gs.group(name), seed)
    for irrep in group.irreps:
        rho, one = irrep.matrices, np.eye(irrep.dim)
        assert np.allclose(rho[:, None] @ rho, rho[group.table])
        assert np.allclose(rho @ rho.swapaxes(1, 2), one)
        assert np.linalg.matrix_rank(rho.reshape(group.order, -1), tol=1e-8) == irrep.rank
        assert list(irrep.kernel) == [g for g, m in enumerate(rho) if np.allclose(m, one)]


def test_dihedral_matrices_are_rotations_and_reflections():
    rho, angle = gs.group("D7").irrep("freq_2").matrices, 4 * np.pi / 7
    assert np.allclose(rho[1], [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    assert np.allclose(rho[7], [[1, 0], [0, -1]])


@given(st.sampled_from(NAMES), SEEDS)
def test_the_fourier_transform_inverts_and_turns_convolution_into_products(name, seed):
    group = gs.group(name)
    f, g = np.random.default_rng(seed).normal(size=(2, group.order))
    convolution = np.bincount(group.table.ravel(), np.outer(f, g).ravel())
    of_f, of_g = group.fourier(f), group.fourier(g)
    assert np.allclose(group.inverse_fourier({r: of_f[r] @ of_g[r] for r in of_f}), convolution)
    for irrep, block in of_f.items():
        assert np.allclose(group.inverse_fourier({irrep: block}), group.project(f, irrep))


def test_an_unknown_irrep_lists_the_known():
    with pytest.raises(gs.GrokscopeError, match="trivial, sign, standard"):
        gs.group("S3").irrep("3d")
