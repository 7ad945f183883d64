import math

import pytest

from grokscope.papers.agreement import Agreement

OURS, QUICK, THEIRS = Agreement(False, True), Agreement(False, False), Agreement(True, True)


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        (OURS.near("", "93.0%", 0.89), "agrees"),
        (OURS.near("", "93.0%", 0.87), "differs"),
        (OURS.near("", "0.509", math.nan), "differs"),
        (OURS.near("", "0.509", None), "not run"),
        (THEIRS.near("", "93.0%", 0.9305), "agrees"),
        (THEIRS.near("", "93.0%", 0.932), "differs"),
        (OURS.by_factor("", "2.94e-06", 2e-5), "agrees"),
        (OURS.by_factor("", "2.94e-06", 2e-7), "differs"),
        (THEIRS.by_factor("", "7.23", 7.28), "differs"),
        (OURS.step("", 250, 400), "agrees"),
        (OURS.step("", 250, None), "differs"),
        (QUICK.step("", 250, 250), "not comparable"),
    ],
)
def test_what_counts_as_agreement(claim, status):
    assert claim.status == status


def test_nearly_all_is_not_shown_as_all():
    assert OURS.near("", "100%", 0.99997).ours == "99.99%"
