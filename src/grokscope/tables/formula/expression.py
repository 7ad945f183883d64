"""The tree of a formula, and its one canonical spelling."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from grokscope.errors import GrokscopeError

INPUT_NAMES = "abcd"

_PRECEDENCE = {"if": 0, "+": 1, "-": 1, "*": 2, "/": 2, "negate": 2, "^": 3}
_CONTEXT = 35  # characters shown on each side of a mistake


class Mistake(Exception):
    """A problem at one place in a formula. `in_text` turns it into the user's error."""

    def __init__(self, problem: str, place: int) -> None:
        super().__init__(problem)
        self.place = place

    def in_text(self, text: str) -> GrokscopeError:
        """Return an error that shows the formula, with a caret under the place."""
        start, stop = max(self.place - _CONTEXT, 0), self.place + _CONTEXT
        shown = "".join(c if c.isprintable() else " " for c in text[start:stop])
        before, after = "..." if start else "", "..." if stop < len(text) else ""
        caret = " " * (len(before) + self.place - start) + "^"
        return GrokscopeError(f"{self}\n    {before}{shown}{after}\n    {caret}")


@dataclass(frozen=True)
class Node:
    """One operation and its operands.

    The leaves are "number" and "input", whose `number` is the value or the input's position.
    "if" has a condition and two branches. "%" and the comparisons occur only in conditions.
    """

    operator: str
    operands: tuple["Node", ...] = ()
    number: int = 0
    place: int = field(default=0, compare=False)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, parents first."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.operands))

    @property
    def inputs(self) -> set[int]:
        """The positions of the inputs that occur in this expression."""
        return {node.number for node in self.walk() if node.operator == "input"}

    def __str__(self) -> str:
        match self.operator, self.operands:
            case "number", _:
                return str(self.number)
            case "input", _:
                return INPUT_NAMES[self.number]
            case "negate", (operand,):
                return f"-{_bracket(operand, 3)}"
            case "^", (base, Node("negate", (size,))):
                return f"{_bracket(base, 4)}^-{_bracket(size, 3)}"
            case "^", (base, exponent):
                return f"{_bracket(base, 4)}^{_bracket(exponent, 3)}"
            case "if", (condition, chosen, other):
                return f"{_bracket(chosen, 1)} if {condition} else {other}"
            case "==", (Node("%", (operand, Node("number", number=2))), Node("number") as rest) if (
                rest.number < 2
            ):
                return f"{_bracket(operand, 1)} is {'odd' if rest.number else 'even'}"
        left, right = self.operands
        level = _PRECEDENCE.get(self.operator)
        if level is None:
            return f"{_bracket(left, 1)}{self.operator}{_bracket(right, 1)}"
        return f"{_bracket(left, level)}{self.operator}{_bracket(right, level + 1)}"


def _bracket(node: Node, level: int) -> str:
    return f"({node})" if _PRECEDENCE.get(node.operator, 4) < level else str(node)
