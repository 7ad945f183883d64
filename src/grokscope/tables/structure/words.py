"""Words in a group: the one that a formula gave, and short ones in familiar groups."""

import math
from contextlib import suppress

import numpy as np

from grokscope.groups import named_group
from grokscope.tables.formula.evaluate import evaluate
from grokscope.tables.formula.expression import Mistake
from grokscope.tables.formula.parser import parse
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.fit import Fit, fit, read_outputs
from grokscope.tables.symmetry import positions

_SHORT_WORDS = (
    *("a*b*a", "a*b*a^-1", "a^-1*b*a", "b*a*b", "b*a*b^-1", "b^-1*a*b"),
    *("a*b*a^-1*b^-1", "a^-1*b^-1*a*b", "b*a*b^-1*a^-1", "b^-1*a^-1*b*a"),
)
_PROBE = 16  # rows on which a word is tried first


def fit_given_word(table: PlainTable) -> Fit | None:
    """Fit the word that the table was made from, if it was made from one."""
    if table.named_group is None or table.expression is None:
        return None
    with suppress(Mistake):
        return fit(table, table.named_group, [np.arange(n) for n in table.shape], table.expression)
    return None


def fit_short_word(table: PlainTable) -> Fit | None:
    """Fit a short word in S_n, A_n or D_n, with elements labelled or ordered as `gs.group` does."""
    n = table.shape[0]
    if table.shape != (n, n):
        return None
    names = [f"S{k}" for k in range(3, 8) if math.factorial(k) == n]
    names += [f"A{k}" for k in range(4, 8) if math.factorial(k) == 2 * n]
    names += [f"D{n // 2}"] if n % 2 == 0 and n >= 6 else []
    for candidate in map(named_group, names):
        labelled = [positions(labels, candidate.labels) for labels in table.input_labels]
        left, right = (one if one.min() >= 0 else np.arange(n) for one in labelled)
        for word in _SHORT_WORDS:
            products = evaluate(parse(word)[0], candidate, [left[-_PROBE:], right])
            if read_outputs(table.values[-_PROBE:], products, n) is not None:
                found = fit(table, candidate, [left, right], word)
                if found and found.is_one_to_one:
                    return found
    return None
