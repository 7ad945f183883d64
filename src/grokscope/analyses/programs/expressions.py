"""The small part of Python in which a program's lines are written.

An expression becomes a tree of lists, such as `["call", "Add", ["name", "a"], ["number", 1]]`. This
module and the page's script evaluate that tree, so neither ever runs a program's text as code.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from grokscope.analyses.programs.helpers import helpers

Tree: TypeAlias = list[Any]

NUMPY = (
    *("abs", "all", "any", "arange", "argmax", "argmin", "array", "clip", "cos", "cumsum", "exp"),
    *(
        "eye",
        "isin",
        "log",
        "max",
        "maximum",
        "mean",
        "min",
        "minimum",
        "outer",
        "prod",
        "round",
        "sign",
    ),
    *("sin", "sqrt", "stack", "sum", "tanh", "trace", "where"),
)
"""The functions that may be called as `np.NAME`. The only keyword that they take is `axis`."""

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "MatMult": operator.matmul,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "USub": operator.neg,
    "Invert": operator.invert,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Index": operator.getitem,
    "Slice": slice,
    "Tuple": lambda *items: items,
    "List": lambda *items: [*items],
    "T": np.transpose,
    "len": len,
}


@lru_cache(maxsize=4096)
def parse(expression: str) -> Tree:
    """Raise ValueError for anything outside the language."""
    return _tree(ast.parse(expression, mode="eval").body)


def evaluate(tree: Tree, values: Mapping[str, Any]) -> Any:
    kind, first, *rest = tree
    if kind == "name":
        return values[first]
    if kind == "call":
        return _functions()[first](*[evaluate(one, values) for one in rest])
    if kind == "if":
        return evaluate(rest[0] if evaluate(first, values) else rest[1], values)
    return np.pi if kind == "pi" else first


def leaves(tree: Tree, kind: str) -> Iterator[Any]:
    """Yield the names (`"name"`), numbers (`"number"`) or functions (`"call"`) that it uses."""
    if tree[0] == kind:
        yield tree[1]
    for branch in tree[1:]:
        if isinstance(branch, list):
            yield from leaves(branch, kind)


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    return _OPERATORS | {f"np.{name}": getattr(np, name) for name in NUMPY} | helpers()


def _tree(node: ast.expr | None) -> Tree:
    match node:
        case None | ast.Constant(None):
            return ["none", None]
        case ast.Constant(bool(value)):
            return ["truth", value]
        case ast.Constant(int(number) | float(number)) if math.isfinite(number):
            return ["number", number]
        case ast.Name(name):
            return ["name", name]
        case ast.Attribute(ast.Name("np"), "pi"):
            return ["pi", None]
        case ast.Attribute(matrix, "T"):
            return _call("T", matrix)
        case ast.BinOp(left, sign, right):
            return _call(type(sign).__name__, left, right)
        case ast.Compare(left, [relation], [right]):
            return _call(type(relation).__name__, left, right)
        case ast.UnaryOp(prefix, operand):
            return _call(type(prefix).__name__, operand)
        case ast.Subscript(array, index):
            return _call("Index", array, index)
        case ast.Slice(start, stop, None):
            return _call("Slice", start, stop)
        case ast.Tuple(items) | ast.List(items):
            return _call(type(node).__name__, *items)
        case ast.IfExp(test, then, otherwise):
            return ["if", _tree(test), _tree(then), _tree(otherwise)]
        case ast.Call(function, arguments, []):
            return _call(ast.unparse(function), *arguments)
        case ast.Call(function, arguments, keywords) if ast.unparse(function) in helpers():
            return _helper_call(ast.unparse(function), arguments, keywords)
        case ast.Call(function, [array], [ast.keyword("axis", axis)]):
            return _call(ast.unparse(function), array, axis)
    raise ValueError(f"A program cannot contain {ast.unparse(node)}.")


def _call(name: str, *arguments: ast.expr | None) -> Tree:
    if name not in _functions():
        raise ValueError(f"A program cannot use {name}.")
    return ["call", name, *map(_tree, arguments)]


def _helper_call(name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Tree:
    """Put the arguments in order, since JavaScript has no keywords."""
    named = {str(one.arg): _tree(one.value) for one in keywords}
    bound = inspect.signature(helpers()[name]).bind(*map(_tree, arguments), **named)
    bound.apply_defaults()
    trees = (one if isinstance(one, list) else ["default", one] for one in bound.args)
    return ["call", name, *trees]
