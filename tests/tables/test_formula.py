import itertools
import random
import tracemalloc

import numpy as np
import pytest

from grokscope import GrokscopeError, group
from grokscope.tables.read_formula import looks_like_formula, read_formula


def expected(function, n, arity):
    def value(inputs):
        try:
            return function(*inputs) % n
        except ValueError:  # no inverse
            return -1

    cells = itertools.product(range(n), repeat=arity)
    return np.reshape([value(inputs) for inputs in cells], (n,) * arity)


@pytest.mark.parametrize(
    ("text", "n", "arity", "function"),
    [
        ("a/b mod 12", 12, 2, lambda a, b: a * pow(b, -1, 12)),
        ("x^2+xy+y^2 (mod 11)", 11, 2, lambda x, y: x * x + x * y + y * y),
        ("a**3 + 2*b % 13", 13, 2, lambda a, b: a**3 + 2 * b),
        ("-a^2 - 2(b - c)d mod 5", 5, 4, lambda a, b, c, d: -(a**2) - 2 * (b - c) * d),
        ("a^b mod 12", 12, 2, lambda a, b: a**b),
        ("a^(b-3) mod 8", 8, 2, lambda a, b: pow(a, b - 3, 8)),
        ("2^(ab)+a^2^3 mod 9", 9, 2, lambda a, b: 2 ** (a * b) + a**8),
        ("(a+b)^(10^100) mod 24", 24, 2, lambda a, b: pow(a + b, 10**100, 24)),
        ("(1/a)^0 mod 6", 6, 1, lambda a: pow(a, -1, 6) ** 0),
        ("x/y if y is odd else x-y mod 7", 7, 2, lambda x, y: x * y**5 if y % 2 else x - y),
        ("a if a+b < 9 else b if b%3 == 0 else 1 mod 7", 7, 2,
         lambda a, b: a if a + b < 9 else b if b % 3 == 0 else 1),
    ],
)  # fmt: skip
def test_formulas_have_the_values_that_python_computes(text, n, arity, function):
    table = read_formula(text)
    np.testing.assert_array_equal(table.values, expected(function, n, arity))
    assert table.modulus == table.n_values == n


def random_expression(rng, n, depth):
    """Return a fully bracketed formula, and the same as a Python function."""
    if depth == 0:
        leaf = rng.choice(["a", "b", "a", "b", rng.randrange(30)])
        return str(leaf), lambda a, b: {"a": a, "b": b}.get(leaf, leaf)
    (left, f), (right, g) = (random_expression(rng, n, rng.randrange(depth)) for _ in range(2))
    k = rng.randrange(-3, 40)
    return rng.choice(
        [
            (f"({left}+{right})", lambda a, b: f(a, b) + g(a, b)),
            (f"({left}-{right})", lambda a, b: f(a, b) - g(a, b)),
            (f"({left}*{right})", lambda a, b: f(a, b) * g(a, b)),
            (f"({left}/{right})", lambda a, b: f(a, b) * pow(g(a, b), -1, n)),
            (f"({left}^{k})", lambda a, b: pow(f(a, b), k, n)),
            (f"(-{left})", lambda a, b: -f(a, b)),
        ]
    )


def test_random_formulas_agree_with_python_and_with_their_canonical_names():
    rng, compared = random.Random(0), 0
    for _ in range(200):
        n = rng.randrange(2, 13)
        text, function = random_expression(rng, n, 5)
        wanted = expected(function, n, 2)
        if "a" in text and "b" in text and wanted.max() >= 0:
            table = read_formula(f"{text} mod {n}")
            again = read_formula(table.name)
            np.testing.assert_array_equal(table.values, wanted, text)
            assert (again, again.name) == (table, table.name)
            compared += 1
    assert compared > 50


def test_a_table_of_several_blocks_is_evaluated_whole():
    a, b = np.ogrid[:499, :499]
    np.testing.assert_array_equal(read_formula("(a+2b)^3 mod 499").values, (a + 2 * b) ** 3 % 499)


def test_words_are_evaluated_in_the_group():
    s4 = group("S4")
    product, (a, b) = s4.table, np.ogrid[:24, :24]
    conjugation = read_formula("aba^-1 in S4")
    np.testing.assert_array_equal(conjugation.values, product[product[a, b], s4.inverses[a]])
    assert conjugation.value_labels == s4.labels
    assert conjugation.modulus is None
    assert read_formula("a^25 b/a in S4") == conjugation


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("a^2+a*b+b^2 mod 7", ["x² + xy + y² (mod 7)", "A**2+A·B+(B^2) % 7", "a^2+ab+b^2mod7"]),
        ("a*b*a^-1 in S3", ["aba^-1 in S3", "x y x⁻¹ in Sym(3)", "a×b×a^(−1) ∈ s3"]),
        ("a*b mod 7", ["a*b in GF(7)", "xy in F_7"]),
        ("(a+b)*c mod 7", ["(a+b)c in Z/7Z"]),
        ("2*a-b mod 7", [r"$2a - b \pmod{7}$", "2x-y, modulo 7", "2a-b in Z/7"]),
        (
            "a/b if b is odd else a-b mod 7",
            ["x/y if y odd, otherwise x-y (mod 7)", "a/b if b % 2 == 1 else a-b % 7"],
        ),
    ],
)
def test_spellings_of_one_formula_get_one_name(name, spellings):
    assert {read_formula(text).name for text in [name, *spellings]} == {name}


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("a+|*b mod 7", "An input, a number or a bracket"),
        ("|(a+b", "never closed"),
        ("a+b|) mod 7", "never opened"),
        ("a+b|", "'mod 97' or 'in S5'"),
        ("a+b mod |p", "number itself"),
        ("a+b mod |1", "at least 2"),
        ("a % 5 |+ b mod 7", "comes last"),
        ("a+|max(a,b) mod 7", "'max' has no meaning"),
        ("a+|y mod 7", "not both"),
        ("a+|c mod 7", "earlier input is unused"),
        ("a/2|b mod 7", "part of the divisor"),
        ("a|2+b mod 7", "before this number"),
        ("0|.5a mod 7", "whole"),
        ("a|+b in S3", "only products"),
        ("a*b in |Z/7Z", r"write 'a\*b mod 7'.*write 'a\*b in C7'"),
        ("a/b in |ℤ₇", "write 'a/b mod 7'"),
        ("ab in |Z2xZ4", "in C2xC4"),
        ("a|^b in S3", "conjugation"),
        ("ab in |Sim5", "Did you mean"),
        ("a^(b|/2) mod 7", "only"),
        ("a^9^9|^9^9 mod 7", "too large"),
        ("a^b|^(100b) mod 7", "too large"),
        ("a if a<b |mod 7", "'else'"),
        ("a+" * 40 + "|?" + "+b" * 40, "cannot hold"),
    ],
)
def test_a_mistake_is_pointed_at(marked, message):
    before, after = marked.split("|")
    with pytest.raises(GrokscopeError, match=message) as caught:
        read_formula(before + after)
    *_, shown, caret = str(caught.value).split("\n")
    assert shown[caret.index("^") :].startswith(after[:20])
    assert shown[: caret.index("^")].endswith(before[-20:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(" * 400 + "a" + ")" * 400 + " mod 7", "nest"),
        ("-" * 900 + "a mod 7", "nest"),
        ("a" * 900 + " mod 7", "at most 100"),
        ("a+" * 10**6 + "b mod 7", "characters"),
        ("a^" + "9" * 500 + " mod 7", "digits"),
        ("a+b mod 5041", "too large"),
        ("a+b+c+d mod 97", "too large"),
        ("a mod " + "9" * 40, "too large"),
        ("a^b+b^a mod 5039", "operations"),
        ("ab in ~\0", "A group is needed"),
        ("a/0 mod 7", "undefined on every input"),
    ],
    ids=range(11),
)
def test_input_past_a_limit_is_refused_before_memory_is_spent(text, message):
    tracemalloc.start()
    try:
        with pytest.raises(GrokscopeError, match=message):
            read_formula(text)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_only_our_error_comes_out_of_mangled_formulas():
    rng, accepted = random.Random(0), 0
    seeds = ["a/b if b is odd else a-b mod 7", "(x^2+xy)^-y (mod 6)", "aba^-1 in S3", "2a%5"]
    pieces = [*"abcxyAe012+-*/^%()[]{},.=<>²⁻·−İ٣\\ \n\0", " mod ", " in ", " if ", " else "]
    for _ in range(1000):
        parts = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(parts) + 1)
            parts[place : place + rng.randrange(2)] = rng.choices(pieces, k=rng.randrange(2))
        text = "".join(parts)
        looks_like_formula(text)
        try:
            table = read_formula(text)
        except GrokscopeError:
            continue
        assert read_formula(table.name).name == table.name
        accepted += 1
    assert 50 < accepted < 950


def test_formulas_are_told_from_groups_and_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a+b").write_text("0")
    formulas = ["a/b mod 97", "a*b%7", "ab in S5", "a^2+b^2", "a+b mod", "sin(a) mod 7", "abmod7"]
    formulas += ["ab in groups/mine.csv", "x·y (mod 7)"]
    others = ["S5", "Z/97", "Zmod97", "A4*A5", "C2^3", "A5xC2", "(1 2 3), (1 2)", "sorting", "a+b"]
    others += ["running S4", "a+b mod 97.csv", "runs/model", "./a/b", "data/in/table", "0 1\n1 0"]
    others += ["", "Sim5", "tables/mod97.csv", "[[0, 1], [1, 0]]", "modular"]
    assert [text for text in formulas if not looks_like_formula(text)] == []
    assert [text for text in others if looks_like_formula(text)] == []
