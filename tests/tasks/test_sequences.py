"""The examples that `gs.sequences` makes of a function."""

import numpy as np
import pytest
from inline_cluster import skip_pages
from reversing import reverse

import grokscope as gs

pytestmark = pytest.mark.usefixtures("few_examples")
TINY = {"model": "gru", "d_model": 8, "batch_size": 8, "quiet": True, "threads": 1}


def distinct(rng, length):
    """Its answers vary in length, and its tokens in type."""
    letters = rng.choice(list("abcdef"), length)
    return letters, [*dict.fromkeys(letters), ("end", 0)]


def data_of(task, **settings):
    return task.setup(task.complete(settings, "torch")).data


def rows(batches):
    return [tuple(row) for batch in batches for row in np.hstack(batch).tolist()]


def test_a_batch_is_the_prompt_a_separator_and_the_answer():
    task = gs.sequences(distinct, min_length=1, length=4)
    assert task.vocabulary == (*(repr(x) for x in "abcdef"), "('end', 0)", "SEP")
    data, lengths = data_of(task), set()
    for tokens, labels in map(data.draw, range(60)):
        length = tokens.shape[1] - labels.shape[1]
        lengths.add(length)
        assert (tokens[:, length] == 7).all()
        assert (tokens[:, length + 1 :] == labels[:, :-1]).all()
        assert labels.tolist() == [[*dict.fromkeys(row), 6] for row in tokens[:, :length].tolist()]
    assert (lengths, data.first_label, data.width) == ({1, 2, 3, 4}, 1, 9)


def test_test_examples_are_distinct_and_never_trained_on():
    task = gs.sequences(reverse, min_length=1, length=2)
    first, second = (data_of(task, split_seed=seed) for seed in (1, 2))
    for data in first, second:
        trained, tested = set(rows(map(data.draw, range(100)))), rows(data.test())
        assert data.is_held_out
        assert len(trained) + len(tested) == 110 == len(trained | set(tested))
        assert set(rows(data.sample(True))) <= set(tested)
        assert set(rows(data.sample(False))) <= trained
    assert rows(first.test()) != rows(second.test())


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
    with pytest.raises(gs.GrokscopeError, match="another function of the same name, mine"):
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
        (lambda: ([1], [{2, 3}]), "has the answer .* not hashable"),
        (lambda: ([0] * 256, [1]), "has 257 tokens .* the limit is 256"),
        (lambda: ([0], [5]), r"has the answer \[5\] to the prompt \[0\], which had .* \[0\]"),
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
        (lambda: gs.sequences(lambda rng, _: ([rng.random()], [0]), length=1), "Example 1,024 "),
        (lambda: gs.sequences(reverse, length=0), "length cannot be 0"),
        (lambda: gs.sequences(reverse, length=2.5), "length cannot be 2.5"),
        (lambda: gs.sequences(reverse, length=2, min_length=3), "min_length cannot be 3"),
        (lambda: gs.sequences(reverse, length=2, name=" "), "name must be some text"),
        (lambda: gs.sequences("examples.csv", length=2), "cannot read arrays or files"),
        (lambda: gs.train("sequences"), "needs Python"),
        (lambda: gs.train(gs.sequences(reverse, length=2), length=3), "length does not apply"),
        (lambda: gs.study(gs.MLP(3), task=gs.sequences(reverse, length=2)), "someone else's"),
        (lambda: gs.Monitor(gs.MLP(3), task=gs.sequences(reverse, length=2)), "with a table"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        call()
