"""Evaluate an expression on every combination of its inputs, mod n or in a group.

Throughout, -1 stands for an undefined value. Exponents and conditions are computed in the
integers, with each input from 0 to n - 1, and are not reduced mod n.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from grokscope.groups.cayley import Cayley
from grokscope.tables.formula.expression import Mistake, Node

MAX_OPERATIONS = 10**9

_BLOCK = 2**17  # cells evaluated at a time
_MAX_CONSTANT_BITS, _MAX_VARIABLE_BITS = 4096, 62
_POWER_COST = 30  # a power with a variable exponent, in products
_INTEGER_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "^": operator.pow,
    "%": operator.mod,
    "negate": operator.neg,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def evaluate(expression: Node, domain: int | Cayley, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the values, with one axis per input, mod an integer or in a group.

    `inputs[i]` lists the residues or elements that input i takes. Raises `Mistake`.
    """
    shape = tuple(map(len, inputs))
    _check_work(expression, shape)
    evaluator = _InGroup(domain) if isinstance(domain, Cayley) else _Modular(domain)
    values = np.empty(shape, np.int32)
    step = max(_BLOCK // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step):
        grid = np.ix_(inputs[0][start : start + step], *inputs[1:])
        values[start : start + step] = evaluator.value(expression, grid)
    return values


def _check_work(expression: Node, shape: tuple[int, ...]) -> None:
    work = 0
    for node in expression.walk():
        cost = _POWER_COST if node.operator == "^" and node.operands[1].inputs else 1
        work += cost * math.prod(shape[i] for i in node.inputs)
        if work > MAX_OPERATIONS:
            problem = f"This takes more than {MAX_OPERATIONS:,} operations, which is the limit."
            raise Mistake(f"{problem} Shorten the formula or make the table smaller.", node.place)


class _Evaluator:
    """Products, quotients and powers, which residues and groups have in common."""

    def __init__(self, identity: int, inverses: np.ndarray) -> None:
        self.identity = identity
        self.inverses = np.append(inverses, -1)  # so that -1 maps to -1
        self.period = int(np.sum(inverses >= 0))

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def value(self, node: Node, grid: Sequence[np.ndarray]) -> np.ndarray:
        if node.operator == "input":
            return grid[node.number]
        left = self.value(node.operands[0], grid)
        if node.operator == "^":
            exponent = _integer(node.operands[1], grid)
            if isinstance(exponent, int) and left.size > len(self.inverses):
                elements = np.arange(len(self.inverses) - 1)
                return np.take(np.append(self.power(elements, exponent), -1), left)
            return self.power(left, exponent)
        right = self.value(node.operands[1], grid)
        return self.multiply(left, self.inverses[right] if node.operator == "/" else right)

    def power(self, base: np.ndarray, exponent: int | np.ndarray) -> np.ndarray:
        """Square and multiply. From the number of units on, powers repeat with that period."""
        size = abs(exponent) if isinstance(exponent, int) else np.abs(exponent)
        remaining = np.where(
            size < self.period, size % self.period, size % self.period + self.period
        )
        result = np.where(base < 0, -1, self.identity)
        base = np.where(exponent < 0, self.inverses[base], base)
        while remaining.any():
            result = np.where(remaining % 2, self.multiply(result, base), result)
            base, remaining = self.multiply(base, base), remaining // 2
        return result


class _Modular(_Evaluator):
    def __init__(self, modulus: int) -> None:
        inverses = [
            pow(x, -1, modulus) if math.gcd(x, modulus) == 1 else -1 for x in range(modulus)
        ]
        super().__init__(1, np.array(inverses))
        self.modulus = modulus

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.where((left < 0) | (right < 0), -1, left * right % self.modulus)

    def value(self, node: Node, grid: Sequence[np.ndarray]) -> np.ndarray:
        if node.operator == "number":
            return np.array(node.number % self.modulus)
        if node.operator in ("input", "*", "/", "^"):
            return super().value(node, grid)
        if node.operator == "if":
            condition, chosen, other = node.operands
            holds = _integer(condition, grid)
            return np.where(holds, self.value(chosen, grid), self.value(other, grid))
        operands = [self.value(operand, grid) for operand in node.operands]
        result = _INTEGER_OPERATORS[node.operator](*operands) % self.modulus
        return np.where((operands[0] < 0) | (operands[-1] < 0), -1, result)


class _InGroup(_Evaluator):
    def __init__(self, group: Cayley) -> None:
        super().__init__(group.identity, group.inverses)
        self.group = group

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.where((left < 0) | (right < 0), -1, self.group.table[left, right])

    def value(self, node: Node, grid: Sequence[np.ndarray]) -> np.ndarray:
        if node.operator == "number" and node.number == 1:
            return np.array(self.identity)
        if node.operator not in ("input", "*", "/", "^"):
            problem = "In a group, a formula has only products, quotients and powers of its inputs."
            raise Mistake(f"{problem} For arithmetic, end it with 'mod 97'.", node.place)
        if node.operator == "^" and node.operands[1].inputs:
            problem = "In a group, an exponent must be a number. Write conjugation as b^-1*a*b."
            raise Mistake(problem, node.place)
        return super().value(node, grid)


def _integer(node: Node, grid: Sequence[np.ndarray]) -> int | np.ndarray:
    """Return an exponent or a condition exactly. Its size is bounded before each step is taken."""
    if node.operator == "number":
        return node.number
    if node.operator == "input":
        return grid[node.number]
    if node.operator not in _INTEGER_OPERATORS:
        raise Mistake("Exponents and conditions can use only + - * and ^.", node.place)
    operands = [_integer(operand, grid) for operand in node.operands]
    sizes = [abs(x) if isinstance(x, int) else int(np.abs(x).max()) for x in operands]
    bits = [size.bit_length() for size in sizes]
    needed = max(bits) + 1
    if node.operator == "*":
        needed = sum(bits)
    elif node.operator == "^":
        if np.any(operands[1] < 0):
            raise Mistake("This is a fraction, where a whole number is needed.", node.place)
        needed = max(needed, bits[0] * sizes[1])
    if needed > (_MAX_VARIABLE_BITS if node.inputs else _MAX_CONSTANT_BITS):
        raise Mistake("This number is too large to compute. Use a smaller one.", node.place)
    result: int | np.ndarray = _INTEGER_OPERATORS[node.operator](*operands)
    return result
