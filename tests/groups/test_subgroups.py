import itertools

import numpy as np
import pytest
from helpers import SEEDS, relabelled
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.groups import subgroups


@pytest.mark.parametrize(
    ("name", "count", "classes"),
    [
        ("C1", 1, 1),
        ("C113", 2, 2),
        ("C2^4", 67, 67),
        ("A5", 59, 9),
        ("S5", 156, 19),
        ("S6", 1455, 56),
    ],
)
def test_known_counts(name, count, classes):
    group = gs.group(name)
    assert (len(group.subgroups), len(group.subgroup_classes)) == (count, classes)


@pytest.mark.parametrize("name", ["C12", "Q8", "D5", "A4", "Dic3"])
def test_they_are_the_closed_subsets(name):
    group, _ = relabelled(gs.group(name), 0)
    closed = [
        subset
        for size in range(1, group.order + 1)
        for subset in itertools.combinations(range(group.order), size)
        if set(group.table[np.ix_(subset, subset)].flat) == set(subset)
    ]
    assert sorted(tuple(one.elements) for one in group.subgroups) == sorted(closed)


@given(st.sampled_from(["S3", "D6", "S4", "SL(2,3)", "C7:C3"]), SEEDS)
def test_cosets_partition_the_group_and_coincide_when_normal(name, seed):
    group, _ = relabelled(gs.group(name), seed)
    for one in group.subgroups:
        for cosets, table in (one.left_cosets, group.table), (one.right_cosets, group.table.T):
            assert sorted(cosets.flat) == list(range(group.order))
            assert np.array_equal(np.sort(table[cosets[:, :1], one.elements]), cosets)
        assert one.is_normal == np.array_equal(one.left_cosets, one.right_cosets)
        assert set(one.generators) <= set(one.elements)


def test_the_names_of_s5s_subgroups():
    names = " ".join(sorted(first.name for first, *_ in gs.group("S5").subgroup_classes))
    assert names == "A4 A5 C1 C2 C2 C3 C4 C5 C5:C4 C6 D4 D5 D6 S3 S3 S4 S5 V4 V4"


def test_too_many_stop_at_the_budget_and_the_rest_still_works(cli, monkeypatch):
    monkeypatch.setattr(subgroups, "MAX_SUBGROUPS", 100)
    status, out, _ = cli("group", "C2^5")
    assert status == 0
    assert "too many subgroups" in out
    assert "Real irreps: 32" in out
    assert '"subgroup_count": null' in cli("group", "C2^5", "--json")[1]
