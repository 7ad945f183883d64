"""Choose the variables and the cases that give a network's answers in the fewest lines."""

from collections.abc import Callable, Set
from functools import cache
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.programs.transformers.cases import Case, fit_cases, is_right
from grokscope.analyses.programs.transformers.heads import Breadth, Heads
from grokscope.analyses.programs.transformers.options import Option, Options
from grokscope.analyses.programs.transformers.variables import Variable, Variables
from grokscope.tasks.sequences.examples import SequenceExamples

_BREADTHS = (Breadth(1, 1), Breadth(3, 2), Breadth(8, 3))
_GOOD, _FEW_CASES = 0.995, 4
_PER_LINE = 2  # examples, which one more line must get right
_MOST_STEPS = 20


class Fit(NamedTuple):
    cases: list[Case]
    variables: list[Variable]
    agreement: float
    worth: float
    """The agreement, less a price for the length."""


class Search:
    def __init__(
        self, variables: Variables, heads: Heads, examples: SequenceExamples, answers: np.ndarray
    ) -> None:
        """`answers` are the network's, at the asked positions."""
        self._variables, self._heads, self._answers = variables, heads, answers
        self._is_asked = examples.is_asked
        self._options: dict[Breadth, list[list[Option]]] = {}
        self._needs = cache(lambda code: {x for x in variables.needed_by([code]) if x.heads})

    def best(self, banned: Set[Variable] = frozenset()) -> Fit:
        """Start with each head's best rule, and admit weaker ones only if those are not enough."""
        best = None
        for breadth in _BREADTHS[: 2 if banned else None]:
            fit = self._simplest(self._only(self._offered(breadth), banned.isdisjoint))
            if not best or fit.worth > best.worth:
                best = fit
            is_good = best.agreement >= _GOOD and len(best.cases) <= _FEW_CASES
            if is_good or (best is not fit and best.agreement >= ENOUGH):
                break
        assert best
        return best

    def _offered(self, breadth: Breadth) -> list[list[Option]]:
        """Return the tests and the answers."""
        if breadth not in self._options:
            options = Options(self._variables, self._heads.variables(breadth), self._is_asked)
            answers = options.answers(self._answers, tables=breadth.is_wide)
            self._options[breadth] = [[*options.tests()], [*answers]]
        return self._options[breadth]

    def _only(
        self, options: list[list[Option]], allows: Callable[[set[Variable]], bool]
    ) -> list[list[Option]]:
        return [[one for one in some if allows(self._needs(one.code))] for some in options]

    def _simplest(self, options: list[list[Option]]) -> Fit:
        """Fit the cases, and then try to do without each head's variable that they use."""
        best = self._fit(*options)
        used = [one for one in best.variables if one.heads]
        if best.agreement >= ENOUGH and len(used) > 1:
            allowed = {*used}
            for variable in sorted(used, key=lambda one: -one.cost):
                fit = self._fit(*self._only(options, (allowed - {variable}).issuperset))
                if fit.worth >= best.worth:
                    best, allowed = fit, allowed - {variable}
        return best

    def _fit(self, tests: list[Option], answers: list[Option]) -> Fit:
        cases = fit_cases(tests, answers)
        fits = [self._measured(cases[:end]) for end in range(1, len(cases) + 1)]
        # A rare case of a language, such as a limit on depth, may be common on longer inputs.
        is_exact = fits[-1].agreement == 1 and fits[-1].worth > 0
        return fits[-1] if is_exact else max(fits, key=lambda one: one.worth)

    def _measured(self, cases: list[Case]) -> Fit:
        is_wrong = np.zeros_like(self._is_asked)
        is_wrong[self._is_asked] = ~is_right(cases)
        used = self._variables.needed_by(x.code for one in cases for x in (*one.tests, one.answer))
        agreement, steps = float(1 - is_wrong.any(1).mean()), len(cases) + len(used)
        # A rule that describes its head badly counts as up to two more lines.
        size = steps + sum(2 * (1 - one.share) for one in used)
        price = _PER_LINE * size / len(is_wrong) + (steps > _MOST_STEPS)
        return Fit(cases, used, agreement, agreement - price)
