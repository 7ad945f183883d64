"""Which group a model multiplies in, and how it numbers the elements."""

import itertools

import numpy as np
import pytest
from helpers import SEEDS, relabelled, similarities
from hypothesis import given
from hypothesis import strategies as st
from interop.support import EXPECTED, KNOWN, S4, logits_of
from sympy.combinatorics import AlternatingGroup, DihedralGroup

import grokscope as gs
from grokscope.groups.latin import mend


def table_of(permutations):
    index = {p: i for i, p in enumerate(permutations)}
    return np.array([[index[tuple(b[i] for i in a)] for b in permutations] for a in permutations])


LEXICOGRAPHIC = [*itertools.permutations(range(4))]


EVEN_FIRST = sorted(LEXICOGRAPHIC, key=lambda p: np.linalg.det(np.eye(4)[[*p]]) < 0)


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("S4", table_of(LEXICOGRAPHIC), "in lexicographic order."),
        ("S4", table_of(LEXICOGRAPHIC).T, "lexicographic order, with the product transposed"),
        ("S4", table_of(EVEN_FIRST), "even permutations first"),
        ("S4", S4.table.T, "own order, with the product transposed"),
        ("A5", table_of([*map(tuple, AlternatingGroup(5).generate(af=True))]), "SymPy's order"),
        ("D11", table_of([*map(tuple, DihedralGroup(11).generate(af=True))]), "It fits in"),
    ],
)
def test_a_memoriser_fits_in_a_known_order(name, table, words):
    rng = np.random.default_rng(0)
    seen = rng.random(table.shape) < 0.5
    logits = logits_of(np.where(seen, table, rng.integers(len(table), size=table.shape)))
    alone, with_split = (gs.analyze(logits, group=name, train_split=s) for s in (None, seen))
    assert (alone.outcome, with_split.outcome) == ("undecided", "memorised")
    assert words in alone.notes[0]
    assert with_split.accuracy.train == 1


@pytest.mark.parametrize(
    ("operation", "formula"),
    [
        (np.subtract, "a-b mod 17"),
        (lambda a, b: b - a + 3, "b-a+3 mod 17"),
        (lambda a, b: a + b - 1, "a+b-1 mod 17"),
    ],
)
def test_another_operation_never_passes_for_addition(operation, formula):
    a, b, c = np.ogrid[:17, :17, :17]
    logits = np.cos(2 * np.pi * 5 * (operation(a, b) - c) / 17)
    truth = np.mean(logits.argmax(2) == (a + b)[..., 0] % 17)
    for named in {"group": "C17"}, {"task": "a+b mod 17"}:
        result = gs.analyze(logits, **named)
        assert result.accuracy.all == pytest.approx(truth)
        assert f"its answers are those of {formula}." in result.headline
    result = gs.analyze(logits)
    assert (result.task, result.accuracy.all, result.key_irreps) == (formula, 1, ["freq_5"])
    assert "No task was named" in result.headline


@pytest.mark.parametrize(
    "table", [S4.table[:, S4.inverses], S4.table[S4.table[:, 5]], gs.group("C24").table]
)
def test_division_a_constant_factor_or_another_group_is_another_task(table):
    result = gs.analyze(logits_of(table), group="S4")
    assert result.accuracy.all == pytest.approx(np.mean(table == S4.table))
    assert "of the whole table right, but it does another task" in result.headline


def test_a_numbering_is_sought_only_for_a_group_that_has_none():
    cyclic = gs.group("C17")
    shuffled = relabelled(cyclic, 0)[0].table
    assert gs.analyze(logits_of(shuffled), group="C17").accuracy.all == 1
    for numbered in "a+b mod 17", gs.Group(cyclic.table, name="mine"):
        result = gs.analyze(logits_of(shuffled), task=numbered)
        assert result.accuracy.all == pytest.approx(np.mean(shuffled == cyclic.table))


@given(st.sampled_from(["S4", "SL(2,3)", "C5xC5", "D17", "A5"]), SEEDS, st.sampled_from([0, 0.03]))
def test_any_shuffled_table_is_mended(name, seed, noise):
    table, rng = gs.group(name).table, np.random.default_rng(seed)
    left, right, out = (rng.permutation(len(table)) for _ in range(3))
    latin = out[table[left][:, right]]
    wrong = np.where(
        rng.random(table.shape) < noise, rng.integers(len(table), size=table.shape), latin
    )
    assert np.array_equal(mend(wrong), latin)


def test_separate_vocabularies():
    left, right, out = (np.random.default_rng(seed).permutation(24) for seed in range(3))
    weights = {"W_a": KNOWN.W_a[left], "W_b": KNOWN.W_b[right], "W_U": KNOWN.W_U[:, out]}
    study = gs.study(weights, activation="square")
    assert similarities(study.analysis) == EXPECTED
    assert study.analysis.table().hidden_ab.to_numpy() == pytest.approx(
        gs.analyze(KNOWN).table().hidden_ab.to_numpy()
    )
    assert study.circuit.ablate(gs.keep("standard", at="embeddings")).all_accuracy.item() == 1


def test_an_unnamed_group_is_analysed_and_a_quasigroup_is_not():
    group = gs.group("(1 2 3), (4 5 6), (1 2)(4 5)")
    result = gs.analyze(logits_of(group.table))
    assert (result.order, result.accuracy.all) == (18, 1)
    assert "no familiar name" in result.details
    loop = np.array(
        [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]]
    )
    with pytest.raises(gs.GrokscopeError, match="No task was recognised"):
        gs.analyze(logits_of(loop))
