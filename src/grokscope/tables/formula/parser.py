"""Parse a formula into a tree.

formula   = choice [("mod" | "%") number | "(" "mod" number ")"]
choice    = sum ["if" condition "else" choice]
condition = sum ["is"] ("odd" | "even") | sum ["%" number] comparison sum
sum       = product (("+" | "-") product)*
product   = signed (("*" | "/") signed | power)*
signed    = ("+" | "-") signed | power
power     = atom ["^" signed]
atom      = number | input | "(" choice ")"
"""

from grokscope.tables.formula.expression import Mistake, Node
from grokscope.tables.formula.tokens import ALPHABETS, Token, tokenise

MAX_DEPTH = 30
MAX_OPERANDS = 100
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_CLOSING = {"(": ")", "{": "}", "[": "]"}


def parse(text: str) -> tuple[Node, Node | None]:
    """Return a formula's expression, and its modulus if it has one. Raises `Mistake`."""
    parser = _Parser(tokenise(text))
    expression, modulus = parser.choice(), parser.modulus()
    if parser.next.kind == "end":
        return expression, modulus
    if modulus is not None:
        problem = "The modulus is one number. It applies to the whole formula and comes last."
    elif parser.next.kind == ")":
        problem = "This bracket was never opened."
    else:
        problem = f"An operator such as + or * is needed in place of {parser.next.text!r}."
    raise Mistake(problem, parser.next.place)


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens[::-1]
        self.alphabet = ""
        self.depth = self.operands = 0

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def take(self, *kinds: str) -> Token | None:
        return self.tokens.pop() if self.next.kind in kinds else None

    def expect(self, *kinds: str, problem: str) -> Token:
        if token := self.take(*kinds):
            return token
        raise Mistake(problem, self.next.place)

    def at_bracketed_modulus(self) -> bool:
        return self.next.kind == "(" and self.tokens[-2].kind == "mod"

    def modulus(self) -> Node | None:
        self.take(",")
        bracket = self.take("(") if self.at_bracketed_modulus() else None
        if not self.take("mod", "%"):
            return None
        bracket = bracket or self.take("(")
        number = self.number("The modulus must be a whole number, as in 'mod 97'.")
        if bracket:
            self.close(bracket)
        return number

    def number(self, problem: str) -> Node:
        token = self.expect("number", problem=problem)
        return Node("number", number=int(token.text), place=token.place)

    def close(self, opening: Token) -> None:
        if self.next.kind in ("mod", "%"):
            raise Mistake("Write the modulus once, last, outside all brackets.", self.next.place)
        if self.next.kind == "end":
            raise Mistake("This bracket is never closed.", opening.place)
        if self.next.text != _CLOSING[opening.text]:
            raise Mistake(f"{_CLOSING[opening.text]!r} is needed here.", self.next.place)
        self.take(")")

    def choice(self) -> Node:
        chosen = self.sum()
        if not (token := self.take("if")):
            return chosen
        condition = self.condition()
        self.take(",")
        self.expect("else", problem="'else' is needed here, as in 'a/b if b is odd else a-b'.")
        return Node("if", (condition, chosen, self.choice()), place=token.place)

    def condition(self) -> Node:
        problem = "Write a condition such as 'b is odd', 'b % 3 == 0' or 'a < b'."
        left = self.sum()
        if self.take("is") or self.next.kind in ("odd", "even"):
            parity = self.expect("odd", "even", problem=problem)
            remainder = Node("%", (left, Node("number", number=2)), place=parity.place)
            wanted = Node("number", number=int(parity.kind == "odd"))
            return Node("==", (remainder, wanted), place=parity.place)
        if token := self.take("%", "mod"):
            if (divisor := self.number(problem)).number == 0:
                raise Mistake("There is no remainder on division by 0.", divisor.place)
            left = Node("%", (left, divisor), place=token.place)
        comparison = self.expect(*COMPARISONS, problem=problem)
        return Node(comparison.kind, (left, self.sum()), place=comparison.place)

    def sum(self) -> Node:
        node = self.product()
        while token := self.take("+", "-"):
            node = Node(token.kind, (node, self.product()), place=token.place)
        return node

    def product(self) -> Node:
        node, after_division = self.signed(), False
        while True:
            place = self.next.place
            if token := self.take("*", "/"):
                node = Node(token.kind, (node, self.signed()), place=place)
                after_division = token.kind == "/"
            elif self.next.kind == "number":
                raise Mistake("Write * or ^ before this number.", place)
            elif self.next.kind in ("input", "(") and not self.at_bracketed_modulus():
                if after_division:
                    raise Mistake("Is this part of the divisor? Write a/(b*c) or a/b*c.", place)
                node = Node("*", (node, self.signed()), place=place)
            else:
                return node

    def signed(self) -> Node:
        self.depth += 1  # brackets, signs and exponents all recurse through here
        if self.depth > MAX_DEPTH:
            raise Mistake(f"A formula can nest at most {MAX_DEPTH} deep.", self.next.place)
        if sign := self.take("+", "-"):
            node = self.signed()
            if sign.kind == "-":
                node = Node("negate", (node,), place=sign.place)
        else:
            node = self.atom()
            if token := self.take("^"):
                node = Node("^", (node, self.signed()), place=token.place)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        if opening := self.take("("):
            node = self.choice()
            self.close(opening)
            return node
        self.operands += 1
        if self.operands > MAX_OPERANDS:
            problem = f"A formula can hold at most {MAX_OPERANDS} numbers and letters."
            raise Mistake(problem, self.next.place)
        if not (token := self.take("input")):
            return self.number("An input, a number or a bracket is needed here.")
        self.alphabet = self.alphabet or next(one for one in ALPHABETS if token.text in one)
        if token.text not in self.alphabet:
            problem = "Name the inputs a, b, c, d or x, y, z, w, not both. Multiply with *."
            raise Mistake(problem, token.place)
        return Node("input", number=self.alphabet.index(token.text), place=token.place)
