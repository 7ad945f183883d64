"""From the text of a formula to its table."""

import os
import re

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.names import UnknownName, parse_name
from grokscope.groups.rings import is_prime
from grokscope.groups.spellings import simplify
from grokscope.tables.files.readings import file_and_layout
from grokscope.tables.formula.evaluate import evaluate
from grokscope.tables.formula.expression import Mistake, Node
from grokscope.tables.formula.parser import parse
from grokscope.tables.group_specs import group
from grokscope.tables.plain import check_shape
from grokscope.tables.table import Table

MAX_LENGTH = 1000

_IN = re.compile(r"(?<![a-z])\\?in(?![a-z])|∈", re.IGNORECASE)
_ENDING = re.compile(r"(?<![e-v_])(\\[bp])?mod(ulo)?(?![a-z_])|%|\sin(\s|$)|∈", re.IGNORECASE)
_ARITHMETIC = re.compile(r"[abcdxyzw0-9\s()+\-−*·×/^⁻⁰¹²³⁴-⁹]*", re.IGNORECASE)
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,6}$|^(~|\.{0,2})[/\\](?![bp]?mod)|^[A-Za-z]:[/\\]")


def looks_like_formula(text: str) -> bool:
    """Tell whether text is meant as a formula, even a faulty one, rather than as a group or file.

    A group's name wins over a formula, and so does a file that exists.
    """
    text = file_and_layout(text.strip())[0]
    if "\n" in text or _is_group_name(text) or os.path.isfile(text):  # noqa: PTH113 (Path raises)
        return False
    if match := _IN.search(text):
        before = text[: match.start()]
        if before.strip() and _ARITHMETIC.fullmatch(before) and re.search(r"[\s)]$", before):
            return True  # the group may be a file
    if _FILE.search(text):
        return False
    if _ENDING.search(text):
        return True
    has_input = re.search(r"(?<![a-z])[abxy]+(?![a-z0-9])", text, re.IGNORECASE)
    has_operator = re.search(r"[-+−*·×/^⁰¹²³⁴-⁹]", text)
    return bool(has_input and has_operator and _ARITHMETIC.fullmatch(text))


def read_formula(text: str) -> Table:
    """Return the table of a formula such as "a/b mod 97" or "a*b*a^-1 in S5"."""
    if len(text) > MAX_LENGTH:
        raise GrokscopeError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Give a Python function to gs.task instead."
        )
    try:
        return _tabulate(*_parse(text))
    except Mistake as mistake:
        raise mistake.in_text(text) from None


def _parse(text: str) -> tuple[Node, int | Group]:
    keyword = _IN.search(text)
    expression, modulus = parse(text[: keyword.start()] if keyword else text)
    if keyword is None:
        if modulus is None:
            problem = "End the formula with a modulus or a group, such as 'mod 97' or 'in S5'."
            raise Mistake(problem, len(text.rstrip()))
        if modulus.number < 2:
            raise Mistake("The modulus must be at least 2.", modulus.place)
        return expression, modulus.number
    if modulus is not None:
        raise Mistake("Give a modulus or a group, not both.", keyword.start())
    spec = text[keyword.end() :].lstrip()
    if not spec or "\0" in spec:
        raise Mistake("A group is needed here, as in 'in S5'.", len(text) - len(spec))
    try:
        return expression, _domain(expression, spec)
    except GrokscopeError as error:
        raise Mistake(str(error), len(text) - len(spec)) from None


def _domain(expression: Node, spec: str) -> int | Group:
    """Return the modulus or the group that follows "in". Z/7Z is a ring as well as a group."""
    name = simplify(spec)
    if (field := re.fullmatch(r"g?f\(?([0-9]{1,5})\)?", name)) and is_prime(int(field[1])):
        return int(field[1])
    domain = group(spec)
    if domain.order == 1 or not re.fullmatch(r"[C0-9x^()]+", domain.name):
        return domain
    is_cyclic = domain.name == f"C{domain.order}"
    if not _is_word(expression):
        return domain.order if is_cyclic else domain
    if "z" not in name:
        return domain
    multiply = (
        f"write '{expression} mod {domain.order}'" if is_cyclic else "give gs.task a function"
    )
    raise GrokscopeError(
        f"In {spec}, a product could mean multiplication, or the group's operation, which is "
        f"addition. To multiply, {multiply}. For the group, write '{expression} in {domain.name}'."
    )


def _is_word(node: Node) -> bool:
    """Tell whether an expression has only products, quotients and constant powers."""
    if node.operator == "^":
        return _is_word(node.operands[0]) and not node.operands[1].inputs
    if node.operator == "number":
        return node.number == 1
    return node.operator in ("input", "*", "/") and all(map(_is_word, node.operands))


def _tabulate(expression: Node, domain: int | Group) -> Table:
    arity = _count_inputs(expression)
    side = domain.order if isinstance(domain, Group) else domain
    ending = f"in {domain.name}" if isinstance(domain, Group) else f"mod {domain}"
    name = f"{expression} {ending}"
    check_shape((side,) * arity, name)
    labels = domain.labels if isinstance(domain, Group) else tuple(map(str, range(side)))
    return Table(
        name,
        evaluate(expression, domain, [np.arange(side)] * arity),
        (labels,) * arity,
        labels,
        modulus=None if isinstance(domain, Group) else domain,
        expression=str(expression),
        named_group=domain if isinstance(domain, Group) else None,
    )


def _count_inputs(expression: Node) -> int:
    used = expression.inputs
    if not used:
        raise Mistake("A formula needs at least one input, such as a.", 0)
    for node in expression.walk():
        if node.operator == "input" and node.number >= len(used):
            problem = "An earlier input is unused. Take a, b, c, d or x, y, z, w in that order."
            raise Mistake(problem, node.place)
    return len(used)


def _is_group_name(text: str) -> bool:
    try:
        parse_name(text)
    except UnknownName:
        return False
    except GrokscopeError:
        return True  # a name, though of a group that cannot be built
    return True
