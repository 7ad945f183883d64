"""Choose the variables and the cases that give a network's answers in the fewest lines."""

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
_PER_LINE = 0.002  # of agreement, which one more line must gain
_MOST_STEPS = 20


class Fit(NamedTuple):
    cases: list[Case]
    variables: list[Variable]
    agreement: float

    @property
    def steps(self) -> int:
        return len(self.cases) + len(self.variables)

    @property
    def worth(self) -> float:
        return self.agreement - _PER_LINE * self.steps - (self.steps > _MOST_STEPS)


def best_fit(
    variables: Variables, heads: Heads, examples: SequenceExamples, answers: np.ndarray
) -> Fit:
    """Start with each head's best rule, and admit weaker ones only if those are not enough."""
    best = None
    for breadth in _BREADTHS:
        options = Options(variables, heads.variables(breadth), examples.is_asked)
        results = [*options.answers(answers, tables=breadth.is_wide)]
        fit = _Fitter(variables, examples.is_asked).simplest([*options.tests()], results)
        if not best or fit.worth > best.worth:
            best = fit
        is_good = best.agreement >= _GOOD and len(best.cases) <= _FEW_CASES
        if is_good or (best is not fit and best.agreement >= ENOUGH):
            break
    assert best
    return best


class _Fitter:
    def __init__(self, variables: Variables, is_asked: np.ndarray) -> None:
        self._variables, self._is_asked = variables, is_asked

    def simplest(self, tests: list[Option], answers: list[Option]) -> Fit:
        """Fit the cases, and then try to do without each head's variable that they use."""
        best = self._fit(tests, answers)
        allowed = {one for one in best.variables if one.heads}
        if best.agreement < ENOUGH or len(allowed) < 2:
            return best
        needs = {
            one.code: {x for x in self._variables.needed_by([one.code]) if x.heads}
            for one in (*tests, *answers)
        }
        for variable in sorted(filter(allowed.__contains__, best.variables), key=lambda x: -x.cost):
            fewer = allowed - {variable}
            fit = self._fit(
                *([x for x in some if needs[x.code] <= fewer] for some in (tests, answers))
            )
            if fit.worth >= best.worth:
                best, allowed = fit, fewer
        return best

    def _fit(self, tests: list[Option], answers: list[Option]) -> Fit:
        cases = fit_cases(tests, answers)
        fits = [self._measured(cases[:end]) for end in range(1, len(cases) + 1)]
        # A rare case of a language, such as a limit on depth, may be common on longer inputs.
        is_exact = fits[-1].agreement == 1 and fits[-1].steps <= _MOST_STEPS
        return fits[-1] if is_exact else max(fits, key=lambda one: one.worth)

    def _measured(self, cases: list[Case]) -> Fit:
        is_wrong = np.zeros_like(self._is_asked)
        is_wrong[self._is_asked] = ~is_right(cases)
        used = self._variables.needed_by(x.code for one in cases for x in (*one.tests, one.answer))
        return Fit(cases, used, float(1 - is_wrong.any(1).mean()))
