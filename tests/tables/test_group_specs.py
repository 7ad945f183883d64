"""Names, generators, SymPy and GAP."""

import hashlib
import shutil

import numpy as np
import pytest
from against_gap import ask, disagreements
from helpers import SEEDS, relabelled
from hypothesis import given
from hypothesis import strategies as st
from sympy import srepr
from sympy.combinatorics import DihedralGroup, Permutation, PermutationGroup, SymmetricGroup

import grokscope as gs
from grokscope.groups.identify import identify, isomorphism
from grokscope.tasks.registry import parse_task

SPELLINGS = {
    ("S5", 120): [
        "s_5",
        "Sym(5)",
        "S_{5}",
        "S₅",
        " S 5 ",
        "SymmetricGroup(5)",
        r"$\mathfrak{S}_5$",
    ],
    ("C113", 113): ["Z/113", "Z113", "C_{113}", "Z/113Z", "ℤ₁₁₃", r"\mathbb{Z}_{113}", "Zmod(113)"],
    ("D59", 118): ["d59", "Dih(59)", "dihedral 59"],
    ("A5", 60): ["Alt(5)", "a_5", "AlternatingGroup[5]"],
    ("Q8", 8): ["Q_8", "Dic2", "quaternion"],
    ("Dic3", 12): ["Q12", "dicyclic(3)"],
    ("V4", 4): ["K4", "KleinFourGroup()", "Klein four-group"],
    ("SL(2,5)", 120): ["SL2(5)", "sl(2, 5)", "SL_2(F_5)", "SL(2,GF(5))", "SL(2,Z/5Z)"],
    ("GL(2,3)", 48): ["GL2(3)"],
    ("PSL(2,7)", 168): ["PSL_2(7)"],
    ("Heis(3)", 27): ["Heisenberg(3)", "He3", "H3"],
    ("U(15)", 8): ["(Z/15Z)*", "Z15*", "(Z/15)^x", "units mod 15"],
    ("C3xS4", 72): ["C3 × S4", "Z3*S4", r"C_3 \times S_4"],
    ("C2^5", 32): ["Z2^5", "(Z/2)⁵", "C2xC2xC2xC2xC2"],
    ("C7:C3", 21): ["C7 ⋊ C3", "Z7 : Z3", "C7:C3[2]"],
}


@pytest.mark.parametrize(("name", "order"), SPELLINGS)
def test_spellings(name, order):
    group = gs.group(name)
    assert (group.name, group.order) == (name, order)
    for spelling in SPELLINGS[name, order]:
        other = gs.group(spelling)
        assert other.name == name, spelling
        assert np.array_equal(other.table, group.table)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("SymmetricGroup( [ 1 .. 4 ] )", "S4"),
        ("Alt( [ 2, 3, 5,\n  7 ] )", "A4"),
        ("DihedralGroup(IsPermGroup, 8)", "D4"),
        ("gap> DicyclicGroup(12);", "Dic3"),
        ("DirectProduct(CyclicGroup(2), SpecialLinearGroup(2,3))", "C2xSL(2,3)"),
        ("AbelianGroup([2, 4])", "C2xC4"),
        ("ElementaryAbelianGroup(8)", "C2^3"),
        ("CyclicPermutationGroup(5)", "C5"),
        ("Dihedral group of order 8 as a permutation group", "D4"),
        ("Alternating group of order 4!/2 as a permutation group", "A4"),
        ("The Klein 4 group of order 4, as a permutation group", "V4"),
        ("F_21", "C7:C3"),
        ("F56", "AGL(1,8)"),
        ("QD16", "C8:C2[3]"),
    ],
)
def test_other_systems_names(spelling, name):
    assert gs.group(spelling).name == name


def test_psl_2_8_has_its_known_irreps():
    assert sorted(one.dim for one in gs.group("PSL(2,8)").irreps) == [1, 7, 7, 7, 7, 8, 9, 9, 9]


def test_a_file_that_exists_is_never_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "v2_table.csv", "q3", "running totals.csv", "C5":
        (tmp_path / name).write_text("*,0,1\n0,0,1\n1,1,0\n")
    for name in "v2_table.csv", "q3", "running totals.csv", "./C5":
        assert parse_task(name).values.shape == (2, 2)
    with pytest.raises(gs.GrokscopeError, match=r"write \./C5.*write '\(C5\)'"):
        gs.group("C5")
    assert gs.group("(C5)").order == gs.task("a-b mod 5").structure.group.order == 5


def test_the_order_of_elements_is_frozen():
    tables = b"".join(gs.group(name).table.astype("<i2").tobytes() for name, _ in SPELLINGS)
    assert hashlib.sha256(tables).hexdigest()[:16] == "523719322b392332"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("PSL(2,5)", "A5", True),
        ("PGL(2,5)", "S5", True),
        ("GL(3,2)", "PSL(2,7)", True),
        ("SL(2,4)", "A5", True),
        ("PSL(2,GF(9))", "A6", True),
        ("PGL(2,9)", "S6", False),
        ("GL(1,27)", "C26", True),
        ("Aff(F_4)", "A4", True),
        ("F20", "Aff(5)", True),
        ("Heis(2)", "D4", True),
        ("C3:C4", "Dic3", True),
        ("U(15)", "C4xC2", True),
        ("SL(2,3)", "S4", False),
        ("C4:C4", "Q8xC2", False),  # with the same number of elements of each order
        ("C8:C2[3]", "C8:C2[5]", False),
    ],
)
def test_known_isomorphisms(one, other, expected):
    assert (isomorphism(gs.group(one), gs.group(other)) is not None) == expected


@given(st.sampled_from(["S4", "D7", "Q16", "SL(2,3)", "C6xC2", "C7:C3", "S3xC3", "A5"]), SEEDS)
def test_a_shuffled_table_is_identified(name, seed):
    assert identify(relabelled(gs.group(name), seed)[0]) == name


@pytest.mark.parametrize(
    ("spec", "order"),
    [
        ("(0 1 2 3), (0 1)", 24),
        ("(1,2,3,4),(1,2)", 24),
        ("Group([ (1,2,3)(4,5), (1,2) ])", 12),
        ("<(123), (12)>", 6),
        (["(10 20 30)", "(40 50)"], 6),
        ([Permutation(0, 1, 2, 3), Permutation(0, 2)], 8),
        ("()", 1),
        ("PermutationGroup([(1,2),(3,4)])", 4),
        ("PermutationGroup([[(1,2),(3,4)]])", 2),
        ("PermutationGroup([[(1,2),(3,4)], [(1,3),(2,4)]])", 4),
        ("[[(1,2),(3,4)], [(1,3),(2,4)]]", 4),
        ("PermutationGroup([[]])", 1),
        ("Group( [ (1,2,3,4,5,6,7,8,9,10,1\\\n1) ] )", 11),
        ("[ (1,2)\n  (3,4), (1,3)(2,4) ]", 4),
        ("((1,2,3),)", 3),
        ("PermutationGroup([((1,2),(3,4))])", 2),
        ("[Permutation(0, 1, 2, 3), Permutation(3)(0, 1)]", 24),
        ("(Permutation([1, 2, 0]),\n Permutation([1, 0, 2]))", 6),
    ],
)
def test_generators(spec, order):
    assert gs.group(spec).order == order


@pytest.mark.parametrize(
    "spec",
    [
        "Group((1,2)(3,4), (1,2,3,4));",
        "gap> g := Group((1,2)(3,4),\n> (1,2,3,4));;",
        "((1,2)(3,4), (1,2,3,4))",
        "Family ((1,2)(3,4), (1,2,3,4))",
        "Group([ (1,2)(3,4),\n  (1,2,3,4) ])",
        "PermutationGroup([[(1,2),(3,4)], [(1,2,3,4)]])",
        "[[(1,2),(3,4)], [(1,2,3,4)]]",
        "PermutationGroup([[(1,2),(3,4)], (1,2,3,4)])",
        "PermutationGroup(['(1,2)(3,4)', '(1,2,3,4)'])",
        "PermutationGroup([[2,1,4,3], [2,3,4,1]])",
        "Permutation Group with generators [(1,2)(3,4), (1,2,3,4)]",
        "PermutationGroup(Permutation(1, 2)(3, 4), Permutation(1, 2, 3, 4, size=12))",
        "PermutationGroup([Permutation([[1, 2], [3, 4]]), Permutation([0, 2, 3, 4, 1])])",
        "PermutationGroup([\n    (12)(1 2)(3 4),\n    (12)(1 2 3 4)])",
        "PermutationGroup< 4 | (1,2)(3,4), [2,3,4,1] >;",
        "sub<Sym(4) | (1,2)(3,4), (1,2,3,4)>",
        "PermutationGroup[{Cycles[{{1, 2}, {3, 4}}], Cycles[{{1, 2, 3, 4}}]}]",
    ],
)
def test_each_systems_notation_for_the_same_generators(spec):
    group = gs.group(spec)
    assert (group.name, group.order) == ("<(1 2)(3 4), (1 2 3 4)>", 8)


@given(st.lists(st.permutations(range(5)), min_size=1, max_size=2))
def test_sympys_printed_forms_give_sympys_group(images):
    generators = [Permutation(image, size=13) for image in images]
    theirs = PermutationGroup(generators)
    expected = set(gs.group(theirs).labels)
    for spec in generators, str(theirs), repr(theirs), srepr(theirs):
        assert set(gs.group(spec).labels) == expected


@pytest.mark.parametrize(
    ("name", "n", "spellings"),
    [
        ("Aff(7)", 7, ["AGL(1,7)", "Aff(Z_7)", "Aff(Z/7Z)", "Aff(F_7)", "AffineGroup(7)"]),
        ("Aff(12)", 12, ["aff 12"]),
    ],
)
def test_affine_groups_compose_their_maps(name, n, spellings):
    group = gs.group(name)
    pairs = [map(int, label.strip("()").split(";")) for label in group.labels]
    maps = np.array([(a * np.arange(n) + b) % n for a, b in pairs])
    assert len(np.unique(maps, axis=0)) == n * gs.group(f"U({n})").order
    assert np.array_equal(maps[group.table], maps[:, maps])
    assert {gs.group(spelling).name for spelling in spellings} == {name}


def test_generators_keep_their_points_and_apply_the_left_factor_first():
    group = gs.group("(1 2), (2 3)")
    a, b = group.labels.index("(1 2)"), group.labels.index("(2 3)")
    assert group.labels[group.table[a, b]] == "(1 3 2)"


def test_a_sympy_group_keeps_its_order():
    elements = list(DihedralGroup(5).generate())
    table = [[elements.index(a * b) for b in elements] for a in elements]
    assert gs.group(DihedralGroup(5)).table.tolist() == table


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("Symetric(5)", r"Did you mean Symmetric\(5\)"),
        ("PLS(2,7)", r"Did you mean PSL\(2,7\)"),
        ("SL(2,6)", "needs a field"),
        ("SL(2,Z/4Z)", "mod 4 are not built in"),
        ("F7", r"several groups.*AGL\(1,7\)"),
        ("v2_table.csv", "no file"),
        ("C0", "positive"),
        ("C8:C2", r"several groups.*C8:C2\[3\]"),
        ("C5:C3", "C5xC3"),
        ("(1 2 2)", "2 appears twice"),
        ("(1 2), (a b)", "Cannot read"),
        ("(123), (4 5)", "could be the cycle"),
        ("PermutationGroup([[1,3,4]])", "does not list the images"),
        ("AGL(2,3)", r"Only AGL\(1,q\)"),
        ("Aff(73)", "5,040"),
        ("absent.csv", "no file"),
        (7, "no group"),
        *[
            (huge, "5,040")
            for huge in ("S12", "C99999999", "D2521", "A8", "C2^99999", "GL(99,97)", "S5xS5")
        ],
        (f"({' '.join(map(str, range(50)))}), (0 1)", "5,040"),
        (SymmetricGroup(100), "5,040"),
        ("SmallGroup(99999,1)", "5,040"),
        ('SmallGroup(8,1);Exec("x")', "not a group"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.group(spec)


@given(st.lists(st.sampled_from([*"SCDQU0123(),x^:/[]_ -\n", "SL", "Z"]), max_size=7).map("".join))
def test_any_text_gives_a_group_or_our_own_error(text):
    try:
        group = gs.group(text)
    except gs.GrokscopeError:
        return
    assert group.table.shape == (group.order, group.order)


def test_without_gap_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(gs.GrokscopeError, match="apt install gap-core gap-smallgrp"):
        gs.group("SmallGroup(8,4)")


@pytest.mark.slow
def test_small_groups_come_from_gap():
    ((_, table, *_),) = ask([[24, 3]])
    assert gs.group("SmallGroup(24, 3)").table.tolist() == table
    assert gs.group("SmallGroup(1,1)").order == 1
    with pytest.raises(gs.GrokscopeError, match="end at 5"):
        gs.group("SmallGroup(8,6)")


@pytest.mark.slow
def test_irreps_and_subgroups_agree_with_gap():
    answers = ask("Concatenation(List([8, 16, 24, 27, 60], n -> List([1..5], i -> [n, i])))")
    assert len(answers) == 25
    assert list(disagreements(answers)) == []
