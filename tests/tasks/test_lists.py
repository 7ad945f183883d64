"""Drawing lists."""

import itertools
from collections import Counter

import numpy as np
import pytest
from helpers import SEEDS
from hypothesis import given
from hypothesis import strategies as st

from grokscope.tasks.sequences.sorting.lists import ListSampler, has_repeat


@given(st.integers(1, 12), st.integers(12, 70), st.booleans(), SEEDS, st.sampled_from([0, 0.9]))
def test_lists_are_valid_and_depend_only_on_seed_and_step(length, values, repeats, seed, hard):
    task = ListSampler(length, values, repeats, seed=seed)
    batch = task.batch(30, 50, hard)
    assert batch.shape == (50, length)
    assert 0 <= batch.min() <= batch.max() < values
    assert repeats or not has_repeat(batch).any()
    for step in 0, 60, 90:
        task.batch(step, 50, hard)
    assert np.array_equal(task.batch(30, 50, hard), batch)


@pytest.mark.parametrize(("values", "key"), [(64, sorted), (14, list)])
def test_validation_and_test_lists_are_never_trained_on(values, key):
    task = ListSampler(5, values)
    train, validation, test = (
        {tuple(key(one)) for one in lists.tolist()}
        for lists in [
            np.concatenate([task.batch(step, 500, 0.5) for step in range(100)]),
            *(task.sample(part, 10_000)[0] for part in ("validation", "test")),
        ]
    )
    assert len(train | validation | test) == len(train) + len(validation) + len(test)


def test_random_lists_are_uniform():
    counts = Counter(map(tuple, ListSampler(2, 5).sample("test", 20_000)[0].tolist()))
    assert counts.keys() == set(itertools.permutations(range(5), 2))
    assert np.ptp(list(counts.values())) < 200


def test_hard_cases_are_what_they_say():
    cases = {name: np.sort(lists) for name, lists in ListSampler(5, 64).hard_cases(200).items()}
    assert (np.diff(cases["consecutive values"]) == 1).all()
    assert (np.diff(cases["a wide gap"]).max(1) > 44).all()
    assert has_repeat(cases["repeats"]).all()
    assert max(lists.max() for lists in cases.values()) == 63
