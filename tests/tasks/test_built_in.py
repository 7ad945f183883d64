"""The built-in sequence tasks: their answers, their held-out examples and their settings."""

import json
import subprocess
import sys
from collections import Counter
from itertools import accumulate

import numpy as np
import pytest

import grokscope as gs
from grokscope.tasks.registry import parse_task
from grokscope.tasks.sequences.built_in.catalogue import BUILT_IN
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.showing import answer, question


def setup_of(name, **settings):
    task = parse_task(name)
    return task.setup(task.complete(settings, "torch"))


def add(xs):
    a, b = (int(digits[::-1]) for digits in "".join(xs[:-1]).split("+"))
    return list(str(a + b).zfill(len(xs) // 2)[::-1])


def brackets(xs):
    depths = accumulate((1 if x == "(" else -1 for x in xs), initial=0)
    return " ".join(["{( END}", "{( )}", "{( )}", "{)}"][depth] for depth in depths).split()


def count(a, b):
    return [*(str(x % 64) for x in range(a, b + 1 + 64 * (b < a))), "END"]


def commonest(xs):
    (winner, most), *others = Counter(xs[:-1]).most_common()
    assert all(count < most for _, count in others)
    return [winner]


RULES = {
    "copy": lambda xs: xs[:-1],
    "reverse": lambda xs: xs[-2::-1],
    "induction": lambda xs: [xs[xs.index(xs[-1]) + 1]],
    "majority": commonest,
    "max": lambda xs: [max(xs[:-1], key=int)],
    "count": lambda xs: count(*map(int, xs[:2])),
    "dyck": brackets,
    "parity": lambda xs: [str(total % 2) for total in accumulate(map(int, xs))],
    "addition": add,
    "sort": lambda xs: sorted(xs[:-1], key=int),
}


@pytest.mark.parametrize("name", RULES)
def test_the_answers_follow_the_rule_up_to_twice_the_length(name):
    setup = setup_of(name)
    samples = setup.samples
    assert samples.longer.sizes.max() == 2 * setup.spec.length
    assert samples.longer.sizes.min() > setup.spec.length
    for examples in samples.fit, samples.fresh, samples.longer:
        for row in range(50):
            start, *prompt = question(examples, row, samples.labels).split()
            assert start == "START"
            assert answer(examples, row, samples.labels).split() == RULES[name](prompt)


def test_sparse_parity_has_three_bits_that_the_seed_chooses():
    chosen = []
    for seed in 1, 2:
        examples = setup_of("Sparse-Parity", seed=seed).samples.fresh
        bits, answers = examples.tokens, examples.targets[:, -1]
        signs, sign = 1.0 - 2 * bits, 1.0 - 2 * answers
        means = np.einsum("ni,nj,nk,n->ijk", *[signs[:64]] * 3, sign[:64]) / 64
        chosen.append({*np.argwhere(means == 1).ravel().tolist()})
    assert [*map(len, chosen)] == [3, 3]
    assert chosen[0] != chosen[1]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in BUILT_IN),
        ("parity", {"length": 2}),
        ("max", {"length": 1, "values": 2}),
        ("dyck", {"length": 3, "values": 2}),
    ],
)
def test_no_test_question_is_ever_asked_in_training(name, settings):
    setup = setup_of(name, **settings)
    batches = [*map(setup.data.draw, range(40))]
    assert len({one.tokens.shape for one in batches}) == 1
    trained = SequenceExamples.of_batches(batches)
    assert setup.samples.is_unseen
    assert not np.isin(setup.samples.fresh.keys, trained.prefix_keys()[trained.is_asked]).any()


def test_running_products_count_as_unseen_only_if_no_step_draws_them():
    setup = setup_of("running C2", length=10, steps=5)
    trained = SequenceExamples.of_batches([*map(setup.data.draw, range(5))])
    assert setup.samples.is_unseen
    assert not {*map(bytes, trained.tokens)} & {*map(bytes, setup.samples.fresh.tokens)}
    assert not setup_of("running C2", length=4).samples.is_unseen


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("copy", {"length": 9, "values": 8}, "needs 9 different values"),
        ("copy", {"length": 129}, "length cannot be 129"),
        ("max", {"length": 3, "min_length": 4}, "min_length cannot be above length"),
        ("max", {"values": 1}, "values must be 2 to 1,024"),
        ("induction", {"length": 1}, "the lengths start at 2"),
        ("sparse parity", {"min_length": 5}, "has one length"),
        ("sort", {"positional": False, "positions": "rotary"}, "contradict"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        setup_of(name, **settings)


def test_describing_a_task_loads_no_pytorch():
    code = (
        "import sys; from grokscope.cli.task import task; task('copy', json=True);"
        "assert not {'torch', 'numba'} & {*sys.modules}"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(printed)["longest_tested"] == 2 * json.loads(printed)["length"]
