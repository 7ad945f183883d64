import itertools
import math

import numpy as np
import pytest

from grokscope import group
from grokscope.groups.identify import identify
from grokscope.tables.build import from_function, from_values
from grokscope.tables.read_formula import read_formula

GROUPS = ["C2", "C7", "C12", "V4", "C4xC2xC2", "C6xC6", "S3", "Q8", "D7", "C7:C3", "SL(2,3)", "A5"]


def check(table):
    """Return the structure, after recomputing the table from its maps with no help from it."""
    found = table.structure
    if found.group_name:
        np.testing.assert_array_equal(group(found.group_name).table, found.group.table)
    if found.word is None:
        return found
    grid = dict(zip("abcd", np.ix_(*found.inputs), strict=False))
    product = np.full(table.shape, found.group.identity)
    for factor in found.word.split("*"):
        elements = grid[factor[0]]
        elements = found.group.inverses[elements] if factor.endswith("^-1") else elements
        product = found.group.table[product, elements]
    values = found.outputs[product]
    for elements in grid.values():
        values = np.where(elements < 0, -1 if found.absorbing is None else found.absorbing, values)
    defined = table.values >= 0
    np.testing.assert_array_equal(values[defined], table.values[defined])
    return found


def shuffled(values, rng):
    renumber = np.append(rng.permutation(values.max() + 1), -1)
    return from_values(renumber[values[np.ix_(*map(rng.permutation, values.shape))]])


@pytest.mark.parametrize(
    ("formula", "kind", "name"),
    [
        # The twelve operations of Power et al.
        ("x+y mod 97", "group", "C97"),
        ("x-y mod 97", "disguised_group", "C97"),
        ("x/y mod 97", "disguised_group", "C96"),
        ("x/y if y is odd else x-y mod 97", "none", None),
        ("x^2+y^2 mod 97", "disguised_group", "C97"),
        ("x^2+xy+y^2 mod 97", "none", None),
        ("x^2+xy+y^2+x mod 97", "none", None),
        ("x^3+xy mod 97", "none", None),
        ("x^3+xy^2+y mod 97", "none", None),
        ("xy in S5", "group", "S5"),
        ("xyx^-1 in S5", "word", "S5"),
        ("xyx in S5", "word", "S5"),
        # Others.
        ("ab+a+b mod 31", "disguised_group", "C30"),
        ("a^2b^2 mod 31", "disguised_group", "C15"),
        ("(ab)^2+(ab)^4 mod 31", "disguised_group", "C15"),
        ("2a+2b mod 8", "disguised_group", "C4"),
        ("(a+b)^6 mod 97", "disguised_group", "C97"),
        ("(4a+b^2)^3 mod 97", "disguised_group", "C97"),
        ("(a^2+3b^2)^3 mod 31", "disguised_group", "C31"),
        ("a+b+1 mod 9", "group", "C9"),
        ("ba in S4", "group", "S4"),
        ("a/b in A4", "disguised_group", "A4"),
        ("a+b+c mod 23", "word", "C23"),
        ("abc mod 11", "word", "C10"),
        ("a+b-c+d^2 mod 5", "word", "C5"),
        ("acb in S4", "word", "S4"),
        ("ab+c mod 7", "none", None),
        ("a/b mod 15", "action", "C4xC2"),
        ("a+0b mod 7", "none", None),
        ("a^2 mod 7", "none", None),
    ],
)
def test_a_formula_and_its_bare_table_have_the_known_structure(formula, kind, name):
    table = read_formula(formula)
    for found in check(table), check(from_values(table.values)):
        assert (found.kind, found.group_name, found.settled) == (kind, name, True)


def test_division_is_labelled_by_the_discrete_logarithm():
    found = read_formula("a/b mod 97").structure
    powers = [pow(5, k, 97) for k in range(96)]
    assert found.outputs.tolist() == powers
    assert found.inputs[0][powers].tolist() == list(range(96))
    assert (found.inputs[0][0], found.inputs[1][0], found.absorbing) == (-1, -1, 0)
    assert found.input_formulas == ("log(a)", "-log(b)")
    assert (found.frequencies_of, found.logarithm_base) == ("the discrete logarithm", 5)
    wave = 2 * np.cos(2 * np.pi * 12 * np.arange(96) / 96)
    np.testing.assert_allclose(found.group.irrep("freq_12").character, wave, atol=1e-9)


def test_a_sum_of_squares_is_labelled_by_the_squares():
    found = from_function(lambda a, b: (a * a + b * b) % 97, (97, 97)).structure
    assert found.inputs[0].tolist() == found.inputs[1].tolist() == [a * a % 97 for a in range(97)]
    assert found.outputs.tolist() == list(range(97))
    assert found.frequencies_of == "a^2 + b^2"
    assert "part of the table" in str(found)


@pytest.mark.parametrize("name", GROUPS)
def test_a_random_disguise_of_a_group_is_recovered(name):
    rng, original = np.random.default_rng(0), group(name)
    n = original.order
    for repeats, has_zero in itertools.product([0, 3], [False, True]):
        rows, columns = (np.append(np.arange(n), rng.integers(n, size=repeats)) for _ in range(2))
        values = np.pad(original.table[np.ix_(rows, columns)], (0, has_zero), constant_values=n)
        found = check(shuffled(values, rng))
        assert found.kind in ("group", "disguised_group")
        assert found.group_name == identify(original)


@pytest.mark.parametrize("name", GROUPS)
def test_a_group_is_itself_in_any_order_of_rows_columns_and_values(name):
    rng, original = np.random.default_rng(0), group(name)
    rows, columns, values = (rng.permutation(original.order) for _ in range(3))
    labels = np.array([f"g{i}" for i in rng.permutation(original.order)])
    entries = np.argsort(values)[original.table[np.ix_(rows, columns)]]
    found = check(from_values(entries, [labels[rows], labels[columns]], labels[values]))
    assert (found.kind, found.group_name) == ("group", identify(original))
    np.testing.assert_array_equal(values[found.outputs[found.inputs[0]]], rows)


@pytest.mark.parametrize("name", ["C31", "C6xC6", "S4", "A5"])
def test_a_group_is_recovered_from_half_of_its_cells_or_columns(name):
    rng, values = np.random.default_rng(0), group(name).table
    holed = np.where(rng.random(values.shape) < 0.5, values, -1)
    assert check(from_values(holed)).kind == "group"
    for part in holed, values[:, rng.permutation(len(values))[::2]]:
        assert check(shuffled(part, rng)).group_name == name


@pytest.mark.parametrize("name", ["C97", "C64", "C12xC6", "C4xC4xC2xC2", "C3^4"])
def test_a_shuffled_part_of_an_abelian_group_is_recovered(name):
    rng, values = np.random.default_rng(0), group(name).table
    rows, columns = (rng.permutation(len(values))[: 2 * len(values) // 3] for _ in range(2))
    assert check(shuffled(values[np.ix_(rows, columns)], rng)).group_name == name


def test_addition_of_integers_is_part_of_the_smallest_cyclic_group_that_holds_it():
    table = from_function(lambda a, b: a + b, (20, 15))
    assert check(table).group_name == "C34"
    assert check(shuffled(table.values, np.random.default_rng(0))).group_name == "C34"


@pytest.mark.parametrize("name", ["C31", "S4", "C7:C3"])
def test_a_shuffled_group_is_recovered_when_elements_share_values(name):
    rng, original = np.random.default_rng(0), group(name)
    found = check(shuffled(rng.integers(5, size=original.order)[original.table], rng))
    assert (found.kind, found.group_name) == ("disguised_group", name)


def random_latin_square(n, rng):
    square = np.full((n, n), -1)

    def fill(cell):
        if cell == n * n:
            return True
        row, column = divmod(cell, n)
        for value in rng.permutation(n):
            if value not in square[row, :column] and value not in square[:row, column]:
                square[row, column] = value
                if fill(cell + 1):
                    return True
        return False

    fill(0)
    return square


def is_associative(t):
    return np.array_equal(t[t], t[:, t])


def test_a_random_latin_square_is_called_a_group_only_if_it_is_one():
    rng, kinds = np.random.default_rng(0), set()
    for n in [3, 4, 5, 5, 6] * 12:
        square = random_latin_square(n, rng)
        # Albert: it is a relabelled group exactly if a loop made from it is associative.
        loop = square[:, np.argsort(square[0])]
        loop = loop[np.argsort(loop[:, 0])]
        wanted = "disguised_group" if is_associative(loop) else "none"
        wanted = "group" if is_associative(square) else wanted
        found = check(from_values(square))
        assert (found.kind, found.settled) == (wanted, True)
        kinds.add(wanted)
    assert kinds == {"group", "disguised_group", "none"}


@pytest.mark.parametrize("formula", ["a+b mod 31", "a/b mod 31", "ab in S4", "a+b+c mod 7"])
def test_one_wrong_cell_removes_the_structure(formula):
    values = read_formula(formula).values.copy()
    values.flat[-2] = (values.flat[-2] + 1) % len(values)
    assert from_values(values).structure.kind == "none"


def test_whatever_is_reported_of_small_random_tables_is_true():
    rng, kinds = np.random.default_rng(0), set()
    for _ in range(500):
        shape = rng.integers(1, 5, size=rng.choice([1, 2, 2, 2, 3]))
        values = rng.integers(-rng.integers(2), rng.integers(1, 6), size=shape)
        if values.max() >= 0:
            kinds.add(check(from_values(values)).kind)
    assert {"none", "disguised_group"} <= kinds


@pytest.mark.parametrize(
    ("function", "word", "name"),
    [
        (lambda a, b, c, d: (a + b + c) % 7, "a*b*c", "C7"),
        (lambda a, b, c, d: (a + b) % 7, "a*b", "C7"),
        (lambda a, b, c, d: b * d % 7, "b*d", "C6"),
        (lambda a, b, c, d: None if a == c else (2 * b - c * c) % 7, "b*c", "C7"),
    ],
)
def test_inputs_that_do_not_matter_hide_no_structure(function, word, name):
    found = check(from_function(function, (7,) * 4))
    assert (found.kind, found.word, found.group_name) == ("word", word, name)
    assert "does not depend on" in str(found)


def test_a_search_that_finds_nothing_denies_nothing():
    shifted = from_function(lambda a, b: (a * b + 1) % 12, (12, 12))  # a monoid, relabelled
    assert "could not find" in str(shifted.structure)
    assert "is not" not in str(shifted.structure)
    monoid = from_function(lambda a, b, c: b * c % 12, (2, 12, 12)).structure
    assert (monoid.kind, monoid.settled, "monoid" in str(monoid)) == ("none", False, True)


def test_too_few_cells_settle_nothing():
    values = group("C31").table
    sparse = np.where(np.random.default_rng(0).random(values.shape) < 0.06, values, -1)
    pairs = from_function(lambda a, b: (a, b), (6, 6))
    for table in from_values(sparse), from_values(np.array([[0, 1], [1, -1]])), pairs:
        assert (table.structure.kind, table.structure.settled) == ("none", False)
        assert "Could not tell" in str(table.structure)


@pytest.mark.parametrize(("n", "outside"), [(165, 0), (12, 3)])
def test_multiplication_is_split_into_groups(n, outside):
    table = read_formula(f"ab mod {n}")
    found = table.structure
    assert found.kind == "monoid"
    assert sum(one.group.order for one in found.classes) == n - outside
    assert ("divisible by a square" in str(found)) == bool(outside)
    for one in found.classes:
        d = math.gcd(one.members[0], n)
        assert one.name == f"gcd(a, {n}) = {d}"
        assert one.members.tolist() == [a for a in range(n) if math.gcd(a, n) == d]
        products = group(one.group_name).table[np.ix_(*(f[one.members] for f in one.inputs))]
        assert np.array_equal(one.outputs[products], table.values[np.ix_(one.members, one.members)])


@pytest.mark.parametrize("acting", [0, 1])
def test_permutations_of_points_are_an_action(acting):
    moves = np.array(list(itertools.permutations(range(4))))[
        np.random.default_rng(0).permutation(24)
    ]
    found = check(from_values(moves.T if acting else moves))
    assert (found.kind, found.group_name, found.acting_input) == ("action", "S4", acting)
    np.testing.assert_array_equal(found.outputs[found.action[found.inputs[acting]]], moves)
    for g, h in itertools.product(range(24), repeat=2):
        assert np.array_equal(
            found.action[found.group.table[g, h]], found.action[h][found.action[g]]
        )
    assert from_values(moves[:-1]).structure.kind == "none"


def test_conjugation_and_iterated_products_are_found_in_any_order():
    rng = np.random.default_rng(0)
    order = rng.permutation(24)
    conjugation = np.argsort(order)[read_formula("aba^-1 in S4").values[np.ix_(order, order)]]
    found = check(from_values(conjugation))
    assert (found.kind, found.word, found.group_name) == ("word", "a*b*a^-1", "S4")
    found = check(shuffled(read_formula("abc in S4").values, rng))
    assert (found.kind, found.group_name) == ("word", "S4")


def test_random_formulas_get_a_true_structure():
    rng, kinds = np.random.default_rng(0), set()
    terms = ["a", "b", "ab", "a^2", "b^3", "a/b", "2a", "3", "(a+b)^2"]
    for _ in range(150):
        first, second = rng.choice(terms, 2)
        text = f"({first}{rng.choice([*'+-*'])}{second}+0ab)^{rng.integers(1, 4)}"
        kinds.add(check(read_formula(f"{text} mod {rng.integers(2, 17)}")).kind)
    assert {"none", "disguised_group"} <= kinds
