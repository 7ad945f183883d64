"""One fit, whether a group is a whole table or a part of one, and the rules for a part."""

import numpy as np
import pytest
from analyses.irreps.support import FixedLogits

import grokscope as gs
from grokscope.analyses.irreps.parts.parts import Part
from grokscope.analyses.irreps.parts.regression import Regression

GROUP = gs.group("Dic5")  # it has irreps of all three types
N, NAMES = GROUP.order, [irrep.name for irrep in GROUP.irreps]
ELEMENTS, QUOTIENTS = np.arange(N), GROUP.table[GROUP.table][..., GROUP.inverses]
WHOLE = Part("all", GROUP, (ELEMENTS, ELEMENTS), GROUP.table, GROUP.table, ELEMENTS)
FAITHFUL = next(x for x in GROUP.irreps if np.sum(x.character > x.dim - 1e-9) == 1)
CHARACTER, LOOKUP = FAITHFUL.character[QUOTIENTS], 1.0 * (GROUP.identity == QUOTIENTS)
NOISE = np.random.default_rng(0).normal(size=(N, N, N))


def test_the_whole_group_is_a_case_of_the_regression():
    network, some = FixedLogits(CHARACTER + 3 * LOOKUP + NOISE), [NAMES[2], FAITHFUL.name]
    fast, plain = gs.Circuit(network, GROUP).means.characters, Regression(network, WHOLE).characters
    assert fast.similarities == pytest.approx(plain.similarities)
    assert fast.lookup_fve == pytest.approx(plain.lookup_fve)
    for measure in "fve", "share_of_right_logit", "share_of_lookup", "strength_of_others":
        assert getattr(fast, measure)(some) == pytest.approx(getattr(plain, measure)(some))


@pytest.mark.parametrize(
    ("logits", "obstacle"),
    [
        (10 * CHARACTER + NOISE, None),
        (20 * LOOKUP + NOISE, "lookup"),
        (10 * CHARACTER + 15 * LOOKUP, "unnecessary"),
    ],
)
def test_the_logits_of_a_part_are_told_from_a_lookup_table(logits, obstacle):
    regression = Regression(FixedLogits(logits), WHOLE)
    assert regression.fit(regression.characters.strong_irreps).obstacle == obstacle
