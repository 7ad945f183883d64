"""Choose the variables and the cases that give a network's answers in the fewest lines."""

from collections.abc import Callable, Set
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.programs.transformers.cases import Case, fit_cases, is_right
from grokscope.analyses.programs.transformers.heads import Breadth, Heads
from grokscope.analyses.programs.transformers.options import Option, Options
from grokscope.analyses.programs.transformers.variables import Variable, Variables
from grokscope.tasks.sequences.examples import SequenceExamples

_BREADTHS = (Breadth(1, 1), Breadth(3, 2), Breadth(8, 3))
_GOOD, _FEW_CASES, _FEW_VARIABLES = 0.995, 4, 6
_PER_LINE = 2  # examples, which one more line must get right
_PER_TABLE = 4  # lines
_MOST_STEPS = 20
_MANY_TESTS = 50_000  # beyond which a broader search takes seconds, and needs --deep


class Fit(NamedTuple):
    cases: list[Case]
    variables: list[Variable]
    agreement: float
    worth: float
    """The agreement, less a price for the length."""
    source: Variables
    """Where the cases' variables are looked up."""


class Search:
    def __init__(
        self,
        variables: Variables,
        heads: Heads,
        examples: SequenceExamples,
        answers: np.ndarray,
        *,
        deep: bool,
    ) -> None:
        """`answers` are the network's, at the asked positions."""
        self._variables, self._heads, self._answers = variables, heads, answers
        self._is_asked, self._deep = examples.is_asked, deep
        self.was_cut_short = False
        self._options: dict[Breadth, list[list[Option]]] = {}
        self._needs = cache(lambda names: {x for x in variables.needed_by([names]) if x.heads})
        self._reads = cache(variables.heads_read_by)

    def best(
        self, banned: Set[Variable] = frozenset(), relayed: Set[Variable] = frozenset()
    ) -> Fit:
        """Start with each head's best rule, and admit weaker ones only if those are not enough.

        The `relayed` variables may be used, but only by later heads.
        """
        best = None
        for breadth in _BREADTHS[: 2 if banned or relayed else None]:
            options = self._offered(breadth)
            unusable, unread = (self._with_equals(some, options) for some in (banned, relayed))
            options = _only(options, unusable.isdisjoint, self._needs)
            options = _only(options, unread.isdisjoint, self._reads)
            fit = self._simplest(options)
            if not best or fit.worth > best.worth:
                best = fit
            is_short = len(best.cases) <= _FEW_CASES and len(best.variables) <= _FEW_VARIABLES
            is_good = best.agreement >= _GOOD and is_short
            if is_good or (best is not fit and best.agreement >= ENOUGH):
                break
            if len(options[0]) > _MANY_TESTS and not self._deep:
                self.was_cut_short |= breadth != _BREADTHS[-1]
                break
        assert best
        return best

    def _offered(self, breadth: Breadth) -> list[list[Option]]:
        """Return the tests and the answers."""
        if breadth not in self._options:
            offered = self._heads.variables(breadth)
            options = Options(self._variables, offered, self._is_asked, is_wide=breadth.is_wide)
            self._options[breadth] = [[*options.tests()], [*options.answers(self._answers)]]
        return self._options[breadth]

    def _with_equals(self, some: Set[Variable], options: list[list[Option]]) -> set[Variable]:
        """Add those that other rules give for the same layers, with the same values."""
        offered = {x for names in _names(options if some else []) for x in self._needs(names)}
        return {
            x
            for x, one in product(offered, some)
            if x.kind == one.kind
            and x.layer <= one.layer
            and (x.value == one.value)[..., self._is_asked].all()
        }

    def _simplest(self, options: list[list[Option]]) -> Fit:
        """Fit the cases, and then try to do without each head's variable that they use."""
        best = self._fit(*options)
        used = [one for one in best.variables if one.heads]
        if best.agreement >= ENOUGH and len(used) > 1:
            allowed = {*used}
            for variable in sorted(used, key=lambda one: -one.cost):
                fewer = _only(options, (allowed - {variable}).issuperset, self._needs)
                fit = self._fit(*fewer)
                if fit.worth >= best.worth:
                    best, allowed = fit, allowed - {variable}
        return best

    def _fit(self, tests: list[Option], answers: list[Option]) -> Fit:
        if (cases := fit_cases(tests, answers))[0].answer.table:
            plain = self._fit(tests, [one for one in answers if not one.table])
            return max(plain, self._shortened(cases), key=lambda one: one.worth)
        return self._shortened(cases)

    def _shortened(self, cases: list[Case]) -> Fit:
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
        size += _PER_TABLE * bool(cases[0].answer.table)
        price = _PER_LINE * size / len(is_wrong) + (steps > _MOST_STEPS)
        return Fit(cases, used, agreement, agreement - price, self._variables)


def _names(options: list[list[Option]]) -> set[str]:
    return {one.names for some in options for one in some}


def _only(
    options: list[list[Option]],
    allows: Callable[[set[Variable]], bool],
    variables: Callable[[str], set[Variable]],
) -> list[list[Option]]:
    """Keep the options whose variables are allowed."""
    allowed = {names for names in _names(options) if allows(variables(names))}
    return [[one for one in some if one.names in allowed] for some in options]
