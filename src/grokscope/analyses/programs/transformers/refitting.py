"""Fit a program's cases again, also to what the network answers when a variable is swapped.

On real inputs, two variables may always go together, so that a program can ignore one that the
network reads. Swaps pull them apart.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.transformers.cases import Case, fit_cases, is_right
from grokscope.analyses.programs.transformers.options import Options
from grokscope.analyses.programs.transformers.search import Fit
from grokscope.analyses.programs.transformers.variables import Variable

_PER_TEST = 0.01  # of the answers under swaps, which one more test must get right


class Observed(NamedTuple):
    """A program's variables on some inputs, and what the network answers when it holds those."""

    tokens: np.ndarray
    is_asked: np.ndarray
    answers: np.ndarray
    """At the asked positions."""
    values: Mapping[Variable, np.ndarray]


def refit(fit: Fit, real: Observed, swapped: Sequence[Observed]) -> Fit | None:
    """Return the cases that best fit the swaps, of those that fit the real inputs as well."""
    every = [real, *swapped]
    tokens, is_asked, answers = (np.concatenate(x) for x in [*zip(*every, strict=True)][:3])
    values = {x: np.concatenate([one.values[x] for one in every], -2) for x in fit.variables}
    variables = fit.source.on_inputs(tokens, values)
    read = [variables[one.key] for one in fit.variables if one.kind != "flag"]
    parts = {part for one in read for part in one.parts}
    options = Options(variables, [x for x in read if x not in parts], is_asked, is_wide=False)
    cases, count = fit_cases(options.tests(), options.answers(answers)), len(real.answers)

    def worth(some: list[Case]) -> float:
        return float(is_right(some)[count:].mean()) - _PER_TEST * sum(len(x.tests) for x in some)

    least = is_right(fit.cases).sum()
    shorter = (cases[:end] for end in range(1, len(cases) + 1))
    best = max((x for x in shorter if is_right(x)[:count].sum() >= least), key=worth, default=None)
    if best is None:
        return None
    used = variables.needed_by(x.code for one in best for x in (*one.tests, one.answer))
    return fit._replace(cases=best, variables=used, source=variables)
