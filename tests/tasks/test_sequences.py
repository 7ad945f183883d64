"""The examples that `gs.sequences` makes of a function."""

import numpy as np
import pytest
from inline_cluster import skip_pages
from reversing import reverse

import grokscope as gs
from grokscope.tasks.sequences.examples import SequenceExamples

pytestmark = pytest.mark.usefixtures("few_examples")
TINY = {"model": "gru", "d_model": 8, "batch_size": 8, "quiet": True, "threads": 1}


def distinct(rng, length):
    """Its answers vary in length, and its tokens in type."""
    letters = rng.choice(list("abcdef"), length)
    return letters, [*dict.fromkeys(letters), ("end", 0)]


def data_of(task, **settings):
    return task.setup(task.complete(settings, "torch")).data


def questions(examples):
    """Return the tokens up to each asked position."""
    cells = zip(*examples.is_asked.nonzero(), strict=True)
    return {tuple(examples.tokens[i, : t + 1].tolist()) for i, t in cells}


def whole(examples):
    pairs = zip(examples.tokens.tolist(), examples.lengths, strict=True)
    return [tuple(row[:length]) for row, length in pairs]


def test_a_batch_holds_prompts_of_all_lengths_each_with_a_separator_and_its_answer():
    task = gs.sequences(distinct, min_length=1, length=4)
    assert task.vocabulary == (*"abcdef", "('end', 0)", "SEP")
    data, lengths = data_of(task), set()
    batch = SequenceExamples.of_batch(data.draw(0))
    for tokens, targets in zip(batch.tokens.tolist(), batch.targets.tolist(), strict=True):
        lengths.add(length := tokens.index(7))
        answer = [*dict.fromkeys(tokens[:length]), 6]
        assert targets == [-100] * length + answer + [-100] * (9 - length - len(answer))
        assert tokens[length + 1 : length + len(answer)] == answer[:-1]
    assert (lengths, data.first_label, data.width) == ({1, 2, 3, 4}, 1, 9)


def parities(rng, length):
    bits = rng.integers(2, size=length)
    return bits, bits.cumsum() % 2


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (reverse, {"length": 1}),
        (reverse, {"length": 3}),
        (parities, {"length": 2, "each_position": True}),
        (parities, {"length": 8, "each_position": True}),
    ],
)
def test_test_examples_are_distinct_and_never_trained_on(function, options):
    task, seen = gs.sequences(function, min_length=1, **options), []
    for seed in 1, 2, 3:
        setup = task.setup(task.complete({"split_seed": seed}, "torch"))
        trained = questions(SequenceExamples.of_batches([*map(setup.data.draw, range(50))]))
        seen.append(tested := whole(setup.samples.fresh))
        assert setup.samples.is_unseen
        assert len(set(tested)) == len(tested) > 0
        assert trained.isdisjoint(tested)
        assert set(whole(setup.samples.fit)).isdisjoint(tested)
        if len(tested) >= 16:  # there are enough for others to decide when to stop
            checked = whole(SequenceExamples.of_batches(setup.data.sample(True)))
            assert (trained | set(tested)).isdisjoint(checked)
    assert not seen[0] == seen[1] == seen[2]


def test_a_task_with_nothing_to_hold_out_says_so(tmp_path, monkeypatch):
    skip_pages(monkeypatch)
    task = gs.sequences(lambda rng, length: ([1], [0]), length=1)
    assert not any(data_of(task, seed=seed).is_held_out for seed in range(30))
    analysis = gs.train(task, out=tmp_path, steps=20, **TINY).analysis
    assert (analysis.outcome, analysis.accuracy.test) == ("fitted", None)
    assert "may have seen" in analysis.warnings[0]


def test_answers_with_no_rule_are_memorised(tmp_path, monkeypatch):
    skip_pages(monkeypatch)
    table = np.random.default_rng(0).integers(40, size=(200, 2))
    task = gs.sequences(lambda rng, _: ([x := rng.integers(200)], table[x]), length=1)
    settings = TINY | {"d_model": 32, "batch_size": 128, "lr": 0.03}
    assert gs.train(task, out=tmp_path, steps=100, **settings).analysis.outcome == "memorised"


def test_an_edited_function_gets_a_new_run(tmp_path, monkeypatch):
    def edited(rng, length):
        digits, answer = reverse(rng, length)
        return digits, digits if digits == [1, 2] else answer

    skip_pages(monkeypatch)
    monkeypatch.chdir(tmp_path)
    tasks = [gs.sequences(one, length=2, name="mine") for one in (reverse, edited, reverse)]
    first, second, third = (gs.train(task, steps=1, **TINY).path for task in tasks)
    assert first == third != second
    with pytest.raises(gs.GrokscopeError, match="another set of examples of the same name, mine"):
        gs.train(tasks[1], out=first, steps=2, **TINY)
    with pytest.raises(gs.GrokscopeError, match="same name but different examples"):
        gs.sweep(*tasks, dry_run=True)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "is None. Return a prompt and its answer"),
        (lambda: ([1], 2), "has the answer 2, which is not a list"),
        (lambda: ("12", [2]), "has the prompt '12', which is not a list"),
        (lambda: ([1], []), r"has the answer \[\], which is not a list of one or more"),
        (lambda: ([1], [[2, 3]]), "has the answer .* not hashable"),
        (lambda: ([1], [{2, 3}]), "mixes answers that are sets with others"),
        (lambda: ([0] * 1024, [1]), "has 1,025 tokens, and the limit is 1,024"),
        (lambda: ([0], [5]), r"has the answer \[5\] to the prompt \[0\], which has .* \[0\] in"),
    ],
)
def test_the_first_bad_example_is_named(bad, message):
    def function(rng, length):
        return bad() if length == 4 else ([0], [0])

    with pytest.raises(gs.GrokscopeError, match=f"^Example 3 of function, at length 4, {message}"):
        gs.sequences(function, min_length=2, length=5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.sequences(lambda rng, _: (rng.random(2), [0]), length=1), "Example 2,048 "),
        (lambda: gs.sequences(reverse, length=0), "length cannot be 0"),
        (lambda: gs.sequences(reverse, length=2.5), "length cannot be 2.5"),
        (lambda: gs.sequences(reverse, length=2, min_length=3), "min_length cannot be 3"),
        (lambda: gs.sequences(reverse, length=2, name=" "), "name must be some text"),
        (lambda: gs.sequences("examples.csv", length=2), "Only a function takes length"),
        (lambda: gs.sequences(tokens=[[1]]), "both tokens= and targets="),
        (lambda: gs.train("sequences"), "Name a file of examples"),
        (lambda: gs.train(gs.sequences(reverse, length=2), length=3), "length does not apply"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        call()
