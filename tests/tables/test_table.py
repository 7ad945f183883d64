import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load, save

from grokscope import GrokscopeError, group
from grokscope.tables.build import from_function, from_group, from_values
from grokscope.tables.read_formula import read_formula
from grokscope.tables.table import from_arrays, to_arrays


@pytest.mark.parametrize(
    ("formula", "chance"),
    [("ab mod 97", 0.0205), ("(a+b)^6 mod 97", 0.0619), ("ab mod 165", 0.0347)],
)
def test_chance_is_the_share_of_the_commonest_value(formula, chance):
    assert read_formula(formula).chance == pytest.approx(chance, abs=5e-5)


def test_undefined_inputs_are_counted_and_left_out():
    table = read_formula("a/b mod 97")
    assert (table.shape, table.n_undefined, table.chance) == ((97, 97), 97, 1 / 97)


def test_a_function_gives_the_table_of_the_same_formula():
    table = from_function(lambda a, b: a * pow(b, -1, 7) % 7 if b else None, (7, 7))
    assert table == read_formula("a/b mod 7")
    assert table.name == f"table-7x7-{table.digest[:6]}"
    assert from_function(max, (3, 3)).name == "max"


@pytest.mark.parametrize(
    ("results", "values", "labels"),
    [
        ([2, 0, np.int64(2)], [2, 0, 2], ("0", "1", "2")),
        ([100, -5, float("nan")], [1, 0, -1], ("-5", "100")),
        ([True, False, np.True_], [1, 0, 1], ("False", "True")),
        (["1", 1, (1, 2)], [0, 1, 2], ("'1'", "1", "(1, 2)")),
        ([object(), None, object()], [0, -1, 1], ("value 0", "value 1")),
    ],
)
def test_results_may_be_any_hashable(results, values, labels):
    table = from_function(results.__getitem__, 3)
    assert (table.values.tolist(), table.value_labels) == (values, labels)


@pytest.mark.parametrize(
    ("function", "sizes", "message"),
    [
        (lambda a, b: a // (b - 2), (3, 3), r"ZeroDivisionError on the inputs \(0, 2\)"),
        (lambda a: a, (3, 3), "one integer for each"),
        (lambda a: [a], 3, r"list on the inputs \(0,\)"),
        (lambda a: None, 3, "undefined on every input"),
        (max, (10**9, 10**9), "too large"),
        (max, (2,) * 5, "1 to 4"),
        (max, (3, 0), "at least 1"),
        (max, (3, 2.5), "one integer per input"),
        (lambda a, b: (a, b), (300, 300), "different results"),
    ],
)
def test_a_faulty_function_gets_a_message(function, sizes, message):
    with pytest.raises(GrokscopeError, match=message):
        from_function(function, sizes)


def test_inputs_are_residues_only_if_the_table_shows_it():
    assert from_function(lambda a, b: (a**3 + a * b) % 11, (11, 11)).modulus == 11
    assert from_group(group("C12")).modulus == 12
    assert from_function(max, (11, 11)).modulus is None
    assert from_values(group("A4").table).modulus is None


def test_a_table_owns_its_values():
    values = np.zeros((2, 2), np.int32)
    table = from_values(values)
    values[0, 0] = 1
    assert not table.values.any()
    assert not table.values.flags.writeable


@pytest.mark.parametrize("formula", ["a/b mod 7", "(ab)^2a in S3", "(a+b+c)^2 mod 5"])
def test_a_stored_table_comes_back_with_its_structure(formula):
    table = read_formula(formula)
    loaded = from_arrays(load(save(to_arrays(table))))
    assert (loaded, loaded.name, loaded.modulus) == (table, table.name, table.modulus)
    assert loaded.structure.kind != "none"
    assert loaded.structure.sentences == table.structure.sentences


def test_a_damaged_table_gets_a_message():
    arrays = to_arrays(read_formula("a+b mod 3"))
    with pytest.raises(GrokscopeError, match="damaged"):
        from_arrays(arrays | {"about": arrays["about"][:-1]})


def test_finding_structure_loads_no_heavy_library():
    program = (
        "import sys; from grokscope.tables.read_formula import read_formula;"
        "read_formula('ab mod 15').structure;"
        "print(sorted({'torch', 'numba', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
