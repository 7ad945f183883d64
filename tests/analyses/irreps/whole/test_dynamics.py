import math

import numpy as np
import pandas as pd
from helpers import SEEDS
from hypothesis import given, settings

from grokscope.analyses.irreps.whole.dynamics import find_dynamics, learning_steps
from grokscope.analyses.irreps.whole.timeline import spike_warnings, timeline

GROKKING = {
    "test_accuracy": {300: 0, 400: 1},
    "squared_weights": {0: 1, 80: 20, 300: 15, 500: 5},
    "test_loss": {0: 4.8, 80: 30, 300: 5, 400: 1e-3},
}


def dynamics_of(**columns):
    steps = np.arange(0, 1001, 10)
    flat = {
        "train_loss": [1, 1],
        "train_accuracy": [0, 1],
        "test_loss": [9, 9],
        "test_accuracy": [0, 0],
    }
    points = {name: dict(zip([0, 50], values, strict=True)) for name, values in flat.items()}
    points |= {"squared_weights": {0: 1}} | columns
    table = pd.DataFrame({k: np.interp(steps, [*v], [*v.values()]) for k, v in points.items()})
    return find_dynamics(120, table.assign(step=steps), table.assign(step=steps), {})


def test_phases_and_a_second_grokking():
    once = dynamics_of(**GROKKING)
    assert (once.memorised, once.circuit_formation, once.cleanup) == (50, 80, 310)
    assert (once.generalised, once.stable, once.second_grokking) == (400, 500, None)
    twice = GROKKING["test_loss"] | {700: 1e-3, 720: 1e-5}
    assert dynamics_of(**GROKKING | {"test_loss": twice}).second_grokking == 700
    never = dynamics_of()
    assert never.generalised is never.cleanup is never.stable is never.second_grokking is None


def test_spikes():
    spikes = dynamics_of(train_loss={490: 1, 500: 50, 510: 80, 520: 1, 990: 1, 1000: 20}).spikes
    assert [(s.step, s.train_loss, s.recovered) for s in spikes] == [
        (500, 80, 520),
        (1000, 20, None),
    ]


def test_ending_during_a_spike_is_flagged():
    assert "ended during a spike" in spike_warnings(dynamics_of(train_loss={990: 1, 1000: 20}))[0]
    assert not spike_warnings(dynamics_of(train_loss={490: 1, 500: 50, 510: 1}))


def test_a_phase_that_a_spike_hides_is_not_told():
    dip = {0: 0, 50: 1, 290: 1, 300: 0.5, 320: 0.5, 330: 1}
    found = dynamics_of(**GROKKING, train_accuracy=dip)
    assert (found.circuit_formation, found.cleanup, found.stable) == (80, None, 500)
    assert "The start of clean-up cannot be told" in " ".join(timeline(found))
    found = dynamics_of(**GROKKING, train_loss={590: 1, 600: 50, 700: 50, 710: 1})
    assert (found.cleanup, found.stable) == (310, 710)


def test_weights_that_keep_growing_are_not_stable():
    growing = GROKKING["squared_weights"] | {1000: 20}
    assert dynamics_of(**GROKKING | {"squared_weights": growing}).stable is None


@settings(max_examples=60)
@given(SEEDS)
def test_events_and_sentences_agree_with_random_curves(seed):
    rng, steps = np.random.default_rng(seed), np.arange(0, 1001, 10)
    fits, groks = rng.uniform(10, 300), rng.uniform(10, 1300)
    shock = np.ones(len(steps))
    for start in rng.integers(len(steps), size=rng.integers(4)):
        shock[start : start + rng.integers(1, 15)] = rng.uniform(0.2, 1)
    train, test = (shock * np.minimum(steps / end, 1) ** 3 for end in (fits, groks))
    weights = shock * np.interp(steps, [0, fits * 1.5, fits * 1.5 + groks], [1, 9, 5])
    columns = {"train_accuracy": train, "test_accuracy": test, "squared_weights": weights}
    columns |= {"train_loss": 5.01 - 5 * train, "test_loss": 9.01 - 9 * test, "step": steps}
    found = find_dynamics(120, table := pd.DataFrame(columns), table, {})

    phases = [found.circuit_formation, found.cleanup, found.stable]
    told = [step for step in phases if step is not None]
    assert told == sorted(set(told))
    assert all(step >= found.memorised for step in told)
    for spike in found.spikes:
        assert not any(spike.step <= step < (spike.recovered or math.inf) for step in told)
        assert found.stable is None or spike.recovered <= found.stable
    if found.cleanup is not None:
        assert found.cleanup <= found.generalised
        before, at = table.test_loss[found.cleanup // 10 - 1 :][:2]
        assert before >= math.log(120) > at
    if found.stable is not None:
        assert test[steps >= found.stable].min() >= 0.99
    if found.memorised is not None and found.generalised is not None:
        text = " ".join(timeline(found))
        assert ("cannot be told" in text) == (None in phases)
        assert all(f"from step {step:,}" in text for step in told)
        assert ("below that" in text) == (test[steps >= found.generalised].min() < 0.99)


def test_an_irrep_is_learned_when_it_stays_above_the_threshold():
    curves = {"early": [0, 0.1, 0.2, 0.3], "late": [0, 0.1, 0, 0.3], "faint": [0, 0, 0.1, 0.02]}
    tidy = pd.DataFrame(curves).assign(step=[0, 10, 20, 30])
    tidy = tidy.melt("step", var_name="irrep", value_name="logit_similarity")
    assert learning_steps(tidy, [*curves]) == {"early": 10, "late": 30, "faint": None}
