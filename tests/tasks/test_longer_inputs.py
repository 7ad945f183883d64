"""Testing on longer inputs, the verdict on them, and when training stops."""

import numpy as np
import pytest
import torch
from reversing import reverse

import grokscope as gs
from grokscope.analyses.assembler import Assembler
from grokscope.analyses.subject import SequenceSubject
from grokscope.runs import Checkpoint, Metrics
from grokscope.tasks.registry import parse_task
from grokscope.tasks.sequences.stopping import may_yet_hold

pytestmark = pytest.mark.usefixtures("few_examples")


class Parity(torch.nn.Module):
    """Right for `good` bits, and it takes at most `most`."""

    def __init__(self, good=99, most=99):
        super().__init__()
        self.good, self.most = good, most

    def forward(self, tokens):
        if tokens.shape[1] > self.most + 1:
            raise IndexError
        sums = (tokens == 1).cumsum(1) + (torch.arange(tokens.shape[1]) > self.good)
        return torch.nn.functional.one_hot(sums % 2, 3).float()


def judge(task, model, samples):
    assembler = Assembler(task)
    assembler.analysers = {k: assembler.analysers[k] for k in ("sequence_behaviour", "lengths")}
    return assembler.explain(SequenceSubject(task, model, given=samples), None, [], deep=False)


@pytest.fixture(scope="module")
def parity():
    task = parse_task("parity")
    return task, task.complete({"length": 10}, "torch")


@pytest.mark.parametrize(
    ("model", "longer", "words"),
    [
        (Parity(), 1, "It holds on longer inputs"),
        (Parity(good=19), 0.9, "It does not hold on longer inputs"),
        (Parity(good=10), 0, "It has learned only these lengths"),
        (Parity(most=14), 1, "The model cannot take inputs of length 15"),
        (Parity(most=10), None, "Longer inputs were not tested"),
    ],
)
def test_the_verdict_tells_whether_it_holds(parity, model, longer, words):
    task, spec = parity
    result = judge(task, model, task.samples(spec))
    assert (result.outcome, result.accuracy.test, result.accuracy.all) == ("generalised", 1, 1)
    assert result.accuracy.longer == pytest.approx(longer, abs=0.02)
    assert words in result.details
    for error in result.lengths.errors:
        assert error.length == model.good + 1 == len(error.input.split()) - 1
        assert error.expected[:-1] == error.answered[:-1]
        assert error.expected[-1] != error.answered[-1]
    assert bool(result.lengths.errors) == (model.good < 20)


def test_someone_elses_model_is_measured_on_every_given_example():
    tokens = np.array([[2, 1, 1]] * 7 + [[2, 0, 1], [2, 1, 0], [2, 0, 0]])
    task = gs.sequences(tokens=tokens, targets=[0] * 7 + [1, 1, 1])
    result = judge(task, Parity(), task.given_samples())
    assert (result.accuracy.all, result.accuracy.sequences) == (0.9, 10)
    assert (result.accuracy.test, result.accuracy.train, result.accuracy.longer) == (None,) * 3
    assert result.outcome == "undecided"


def until_different(rng, length):
    xs = set()
    while len(xs) < length:
        xs.add(int(rng.integers(5)))
    return sorted(xs), [max(xs)]


@pytest.mark.parametrize(
    ("function", "longest", "limit"),
    [
        (reverse, 8, None),
        (lambda rng, n: (rng.choice(6, n, replace=False), [0]), 6, "raised ValueError"),
        (until_different, 5, "no example after 100,000 random draws"),
        (lambda rng, n: ([0] * n, [n]), None, "a token that no training example has"),
        (lambda rng, n: ([rng.integers(3)], [0]), None, "no more tokens"),
    ],
)
def test_a_function_is_tested_as_far_as_it_works(function, longest, limit):
    samples = gs.sequences(function, min_length=1, length=4).given_samples()
    assert (samples.longer and samples.longer.sizes.max()) == longest
    assert limit in samples.longer_limit if limit else samples.longer_limit is None


def test_training_waits_a_while_for_longer_inputs(parity):
    task, spec = parity
    checked, tested = (task.longer(spec, is_test=is_test) for is_test in (False, True))
    assert len(checked.without(tested)) == len(checked)

    def waits(model, step, positions="none"):
        history = tuple(Metrics(n, 0, 0, 1, float(n >= 300), {}) for n in range(0, step + 1, 100))
        chosen = spec.model_copy(update={"model": "transformer", "positions": positions})
        return may_yet_hold(chosen, Checkpoint(step, {}, history), lambda: model, checked)

    assert waits(Parity(good=15), 1200)
    assert not waits(Parity(good=15), 1300)
    assert not waits(Parity(), 400)
    assert not waits(Parity(good=15), 400, "learned")


def test_test_examples_never_decide_when_to_stop():
    history = tuple(Metrics(step, 0, 0, 1, 1, {}) for step in (0, 100, 200))
    for length, has_validation in (1, False), (3, True):
        task = gs.sequences(reverse, length=length)
        assert task.is_done(task.usual_spec(), Checkpoint(200, {}, history)) == has_validation
