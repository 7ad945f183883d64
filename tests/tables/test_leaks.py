import numpy as np
import pytest

from grokscope import GrokscopeError, group
from grokscope.tables.build import from_function, from_group, from_values
from grokscope.tables.leaks import leaked, twin_classes
from grokscope.tables.read_formula import read_formula
from grokscope.tasks.tables.split import split_by_class


@pytest.mark.parametrize(
    ("formula", "mirrors", "key"),
    [
        ("a^2+ab+b^2 mod 7", True, lambda a, b: frozenset((a, b))),
        ("a^2+ab+b^2 mod 7", False, lambda a, b: (a, b)),
        ("a^2+b^2 mod 7", True, lambda a, b: frozenset((a * a % 7, b * b % 7))),
        ("a^2+b mod 7", True, lambda a, b: (a * a % 7, b)),
        ("a/b mod 7", True, lambda a, b: (a, b)),
        ("a+b+c mod 5", True, lambda *inputs: tuple(sorted(inputs))),
        ("a+b-c mod 5", True, lambda a, b, c: (frozenset((a, b)), c)),
        ("ab+cd mod 3", True, lambda a, b, c, d: frozenset(map(frozenset, [(a, b), (c, d)]))),
        ("a^2 mod 7", True, lambda a: a),
    ],
)
def test_a_test_cell_is_leaked_exactly_if_a_twin_is_trained_on(formula, mirrors, key):
    table = read_formula(formula)
    defined = table.values >= 0
    train = defined & (np.random.default_rng(0).random(table.shape) < 0.3)
    trained = {key(*cell) for cell in np.argwhere(train).tolist()}
    wanted = [cell for cell in np.argwhere(defined & ~train).tolist() if key(*cell) in trained]
    assert np.argwhere(leaked(twin_classes(table, mirrors=mirrors), train)).tolist() == wanted


def test_only_an_abelian_group_has_mirrors():
    assert twin_classes(from_group(group("C6"))).max() + 1 == 21
    assert twin_classes(from_group(group("C6")), mirrors=False).max() + 1 == 36
    assert twin_classes(from_group(group("S3"))).max() + 1 == 36


def test_mirrors_are_matched_by_label():
    classes = twin_classes(from_values(group("C3").table[:, [1, 2, 0]], ["012", "120"], "012"))
    assert classes[0, 0] == classes[1, 2]  # 0 + 1 and 1 + 0
    assert classes.max() + 1 == 6


def test_equal_rows_are_found_despite_empty_cells():
    values = read_formula("a^2+2b mod 31").values.copy()
    values[np.random.default_rng(0).random(values.shape) < 0.1] = -1
    classes = twin_classes(from_values(values))
    both = (values[1:] >= 0) & (values[:0:-1] >= 0)
    np.testing.assert_array_equal(classes[1:][both], classes[:0:-1][both])
    np.testing.assert_array_equal(classes < 0, values < 0)


@pytest.mark.parametrize("formula", ["a^2+b^2 mod 31", "a/b^2 mod 31", "a+b+c mod 11"])
def test_a_split_by_class_is_seeded_and_has_no_leak(formula):
    table = read_formula(formula)
    classes, defined = twin_classes(table), table.values >= 0
    train = split_by_class(classes, 0.4, seed=1)
    assert not leaked(classes, train).any()
    assert not train[~defined].any()
    assert train[defined].mean() == pytest.approx(0.4, abs=0.01)
    assert np.array_equal(train, split_by_class(classes, 0.4, seed=1))
    assert not np.array_equal(train, split_by_class(classes, 0.4, seed=2))


def test_a_table_of_one_class_cannot_be_split():
    with pytest.raises(GrokscopeError, match="no split is free of leaks"):
        split_by_class(twin_classes(from_function(lambda a, b: 0, (4, 4))), 0.5, seed=0)
