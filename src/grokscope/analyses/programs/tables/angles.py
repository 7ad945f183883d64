"""The program for a cyclic group, whose irreps are angles at some frequencies."""

import numpy as np

from grokscope.analyses.irreps.variables.mechanism import Mechanism
from grokscope.analyses.irreps.wording import listing
from grokscope.analyses.programs.helpers.groups import powers_mod
from grokscope.analyses.programs.tables.maps import Term, formula, powers_of
from grokscope.analyses.programs.tables.writer import Writer
from grokscope.groups.cayley import Elements
from grokscope.groups.familiar import frequency
from grokscope.tables.table import Table


class AngleWriter(Writer):
    def __init__(self, mechanism: Mechanism, table: Table, turns: Elements) -> None:
        """`turns` lists the elements as the powers of one of them."""
        super().__init__(mechanism, table)
        self._turns, self._order, self._offset = turns, len(turns), 0
        self._base, self._modulus = table.structure.logarithm_base or 0, table.modulus or 0
        self._powers = powers_mod(self._base, self._modulus if self._base else 0)

    def write(self) -> str:
        n, irrep = self._order, self.product.group.irrep
        weights = sorted(
            (frequency(irrep(name).character, self._turns), weight * irrep(name).dim)
            for name, weight in self.mechanism.weights.items()
        )
        self.constant("FREQUENCIES", [k for k, _ in weights], "those that the network uses")
        self.weights([weight for _, weight in weights])
        if self._base:
            base, p = self._base, self._modulus
            comment = f"each of 1 to {p - 1} is a power of {base} mod {p}"
            self.step("powers", f"powers_mod({base}, {p})", comment)
        self.step(
            "unit", f"2 * np.pi * FREQUENCIES / {n}", "the angle of one step, at each frequency"
        )
        total = " ".join(self._angles(axis) for axis in range(len(self.names))).removeprefix("+ ")
        self.step("total", total.replace("- ", "-", total[0] == "-"), "", len(self.names))
        self.step("candidates", f"np.outer(np.arange({n}), unit)", "the angles of every result")
        self.step(
            "scores", "np.cos(total - candidates) @ WEIGHTS", "highest where the angles match"
        )
        terms = [*powers_of("best", n)]
        if self._base:
            terms.insert(0, Term("powers[best]", self._powers[:n]))
        self.answer(
            np.roll(self.product.outputs[self._turns], -self._offset), terms, self.table.n_values
        )
        return self._summary(len(weights), "-" in total)

    def _angles(self, axis: int) -> str:
        """Add the steps to one input's angles. Return them with their sign in the sum."""
        name, n, elements = self.names[axis], self._order, self.product.inputs[axis]
        wanted = np.where(elements < 0, -1, self._turns.argsort()[elements])
        terms = [self._logarithm(name, elements)] if self._base else [*powers_of(name, len(wanted))]
        # A constant in an input only turns its circles, so all constants go into the answer.
        offset = int(wanted[np.argmax(terms[0].values == 0)])
        moved = np.where(wanted < 0, -1, (wanted - offset) % n)
        if offset > 0 and (found := formula(name, moved, terms, n)) and not found.has_exceptions:
            wanted, self._offset = moved, self._offset + offset
        if is_negated := bool(np.mean((wanted + terms[0].values) % n == 0) > 0.5):
            wanted = np.where(wanted < 0, -1, -wanted % n)
        element = self.element(name, wanted, terms, n)
        self.step(f"angles_{name}", f"unit * {element}", "cos and sin", axis)
        return f"{'-' if is_negated else '+'} angles_{name}"

    def _logarithm(self, name: str, elements: Elements) -> Term:
        base, p = self._base, self._modulus
        zero, logarithms = int(elements.argmin()) * (elements.min() < 0), np.full(p, -1)
        logarithms[self._powers] = np.arange(p - 1)
        number = f"({name} - {zero}) % {p}" if zero else name
        comment = f"the exponent at which {base} gives {number}"
        self.step(f"log_{name}", f"np.argmax(powers == {number})", comment)
        return Term(f"log_{name}", logarithms[(np.arange(len(elements)) - zero) % p])

    def _summary(self, count: int, subtracts: bool) -> str:
        is_mapped = any(step.name.startswith("element_") for step in self.steps)
        inputs = listing([*self.names])
        if self._base:
            inputs = f"the logarithms of {inputs} (their exponents, as powers of {self._base})"
        elif is_mapped:
            inputs = f"the numbers mod {self._order} that {inputs} stand for"
        circles = "a circle" if count == 1 else f"each of {count} circles"
        verb = (
            "subtracts"
            if subtracts and len(self.names) == 2
            else "combines"
            if subtracts
            else "adds"
        )
        return (
            f"The network turns {inputs} into angles on {circles}, {verb} those angles, and picks "
            "the answer whose own angles match best."
        )
