"""What all programs for a product share: the steps into the group, and back out of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from grokscope.analyses.irreps.variables.mechanism import Mechanism
from grokscope.analyses.irreps.variables.search import WORKS
from grokscope.analyses.irreps.variables.wording import site_name
from grokscope.analyses.irreps.wording import listing
from grokscope.analyses.programs.program import Constant, Program, Step
from grokscope.analyses.programs.tables.maps import Term, formula
from grokscope.models.folded import INPUT_NAMES
from grokscope.tables.table import Table

_MOST_LISTED = 3  # indices that stand for no element
_EXCEPTIONS = ", with the network's exceptions"


class Writer(ABC):
    def __init__(self, mechanism: Mechanism, table: Table) -> None:
        self.mechanism, self.product, self.table = mechanism, mechanism.product, table
        self.names = INPUT_NAMES[: len(self.product.inputs)]
        self.constants: list[Constant] = []
        self.steps: list[Step] = []
        self.variables: dict[str, int] = {}
        """For each step that has a place, the number of its variable in the mechanism."""

    def program(self) -> Program:
        summary = self._with_route(self.write())
        steps, constants, inputs = self.steps, tuple(self.constants), tuple(self.names)
        return Program(
            kind="table", summary=summary, steps=steps, constants=constants, inputs=inputs
        )

    @abstractmethod
    def write(self) -> str:
        """Add the constants and the steps, and return the summary."""

    def constant(self, name: str, value: object, comment: str) -> str:
        self.constants.append(Constant(name=name, value=value, comment=comment))
        return name

    def weights(self, values: Iterable[float]) -> None:
        rounded = [float(f"{value:.3g}") for value in values]
        share = f"about {self.mechanism.logit_fve:.0%}"
        self.constant(
            "WEIGHTS", rounded, f"fitted to the network's scores, of which they explain {share}"
        )

    def step(self, name: str, expression: str, comment: str, variable: int | None = None) -> str:
        place = hook = None
        found = None if variable is None else self.mechanism.variables[variable]
        if variable is not None and found:
            self.variables[name], hook = variable, found.site.place.name
            place = site_name(found.site, self.mechanism.positions)
            others = f"with {found.others} more directions" * bool(found.others)
            comment = ", ".join(filter(None, [comment, others]))
        step = Step(name=name, expression=expression, comment=comment, place=place, hook=hook)
        self.steps.append(step)
        return name

    def element(
        self, name: str, wanted: np.ndarray, terms: Iterable[Term], modulus: int | None
    ) -> str:
        """Return the name of the group's element that an input stands for."""
        found = np.sum(wanted < 0) <= _MOST_LISTED and formula(name, wanted, terms, modulus)
        if found and found.text.isidentifier():
            return found.text
        comment = f"the element that {name} stands for"
        if found:
            comment += _EXCEPTIONS * found.has_exceptions
            return self.step(f"element_{name}", found.text, comment)
        table = self.constant(f"ELEMENT_OF_{name.upper()}", wanted, comment)
        return self.step(f"element_{name}", f"{table}[{name}]", "")

    def answer(self, wanted: np.ndarray, terms: Iterable[Term], modulus: int | None) -> None:
        """Turn the `scores` of the elements into a value. The terms are functions of `best`."""
        found, comment = formula("best", wanted, terms, modulus), "its value"
        if found:
            text, comment = found.text, comment + _EXCEPTIONS * found.has_exceptions
        else:
            text = f"{self.constant('VALUES', wanted, 'the answer for each element')}[best]"
        if tests := [*self._outside()]:
            test = " | ".join(f"({one})" for one in tests) if len(tests) > 1 else tests[0]
            text = f"{self.product.otherwise} if {test} else {text}"
            comment += " (the special case was not traced)"
        if text == "best":
            self.step("answer", "np.argmax(scores)", "the best match")
        else:
            self.step("best", "np.argmax(scores)", "the element that matches best")
            self.step("answer", text, comment)

    def _with_route(self, summary: str) -> str:
        search, found = self.mechanism.search, self.mechanism.variables[-1]
        if not (search and search.inside.attention_layers):
            return summary
        summary = f"Attention brings {listing([*self.names])} to one position. {summary}"
        if not found or found.interchange < WORKS:
            return summary
        return f"{summary} The result appears in {site_name(found.site, self.mechanism.positions)}."

    def _outside(self) -> Iterable[str]:
        """Yield the tests for inputs that have an answer but stand for no element."""
        for axis, (name, elements) in enumerate(zip(self.names, self.product.inputs, strict=True)):
            outside = np.flatnonzero(elements < 0)
            asked = [i for i in outside if np.any(self.table.values.take(i, axis) >= 0)]
            if asked and self.product.otherwise is not None:
                is_listed = len(outside) <= _MOST_LISTED
                yield from (
                    [f"{name} == {i}" for i in asked] if is_listed else [f"element_{name} < 0"]
                )
