"""State machines, found in networks that are built to follow one."""

import numpy as np
import pytest
import torch
from analyses.programs.hand_built_machines import (
    Follower,
    brackets,
    choosing,
    everywhere,
    prompted,
    subject_of,
)
from torch import nn

import grokscope as gs
from grokscope.analyses.programs.checks import check
from grokscope.analyses.programs.machines.finder import find, reading_of
from grokscope.analyses.programs.machines.learning import learn
from grokscope.analyses.programs.machines.recurrence import Recurrence
from grokscope.interop.sequence_calls import AtEveryPosition, SequenceCall
from grokscope.models.recurrent import Recurrent
from grokscope.tasks.sequences.examples import NOT_ASKED


def confirmed(subject):
    found = find(subject, None)
    checks = check(found, subject)
    assert (checks.agreement, checks.is_confirmed) == (1, True)
    assert checks.steps[0].control < 0.6
    return found.program, checks


def multiplier(name, answers=None):
    group = gs.group(name)
    assert group.identity == 0
    answers = range(group.order) if answers is None else answers
    model = Follower(group.table, choosing(answers, group.order))
    return subject_of(model, everywhere(group.order), labels=group.labels)


@pytest.mark.parametrize(("name", "items"), [("S3", 3), ("D4", 4), ("C2xC4", 6), ("Q8", 8)])
def test_a_group_is_named_and_written_on_few_items(name, items):
    program, checks = confirmed(multiplier(name))
    assert sorted(name.split("x")) == sorted(program.summary.split()[6].strip(".").split("x"))
    assert [(one.name, len(one.value[0])) for one in program.constants] == [("MOVE", items)]
    assert checks.agreement_longer == 1


def test_transitions_that_the_examples_miss_are_asked_of_the_network():
    group = gs.group("S4")
    model = Follower(group.table, choosing(range(24), 24))
    subject = subject_of(model, everywhere(24), 5, count=300)
    assert not reading_of(subject).form.machine.uses.all()
    assert reading_of(subject).form.name == "the group S4"
    assert np.array_equal(reading_of(subject).program.answer([5, 7]), [5, group.table[5, 7]])


def test_a_cyclic_group_is_a_counter():
    program, _ = confirmed(multiplier("C5"))
    assert program.steps[0].expression == "np.cumsum(STEP[token]) % 5"
    assert program.stored.keys() == {"STEP"}


def test_two_swapped_outputs_show_in_the_program():
    program, _ = confirmed(multiplier("S3", [0, 1, 2, 3, 5, 4]))
    labels = gs.group("S3").labels
    assert program.stored["ANSWER"].tolist() == [0, 1, 2, 3, 5, 4]
    assert f"except that it gives “{labels[5]}” for “{labels[4]}”" in program.summary


def test_states_that_no_answer_tells_apart_are_one():
    """The network multiplies in C6, and answers only whether the product is even."""
    program, _ = confirmed(multiplier("C6", [0, 1] * 3))
    assert program.steps[0].expression.endswith("% 2")


def test_a_prompt_and_a_separator_add_no_states():
    # The start, even and odd, in which it answers nonsense, and two states after the separator.
    table = [[0, 0, 0, 1], [1, 2, 3, 0], [2, 1, 4, 0], [0] * 4, [0] * 4]
    subject = subject_of(Follower(table, choosing([2, 3, 3, 0, 1], 4)), prompted, count=800)
    program, _ = confirmed(subject)
    assert program.stored["STEP"].tolist() == [0, 1, 0, 0]
    assert len(reading_of(subject).form.machine) == 2


def test_a_first_token_at_which_nothing_is_asked_adds_no_state():
    def after_start(rng, count, length):
        examples = everywhere(2)(rng, count, length)
        examples.tokens[:, 0], examples.targets[:, 0] = 2, NOT_ASKED
        return examples

    model = Follower([[0, 1, 0], [1, 0, 0]], choosing([0, 1], 3))
    subject = subject_of(model, after_start, 14)
    assert confirmed(subject)[0].steps[0].expression.endswith("% 2")
    assert [*map(len, learn(reading_of(subject).traces, 3))] == [2]


def test_the_smallest_token_so_far_is_a_running_maximum_of_ranks():
    model = Follower(np.maximum.outer(range(5), range(5)[::-1]), choosing(range(5)[::-1], 5))
    program, _ = confirmed(subject_of(model, everywhere(5), 6))
    assert program.stored["RANK"].tolist() == program.stored["ANSWER"].tolist() == [4, 3, 2, 1, 0]


def test_brackets_are_counted_deeper_than_they_were_seen():
    table = [[min(depth + 1, 20), max(depth - 1, 0)] for depth in range(21)]
    logits = [[9, 9 if depth else -9] for depth in range(21)]
    program, checks = confirmed(subject_of(Follower(table, logits), brackets, 12))
    assert (program.stored["STEP"].tolist(), checks.agreement_longer) == ([1, -1], 1)
    assert program.answer([0] * 30 + [1] * 30)[-2:].tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_any_machine_is_found_with_no_more_states_than_it_has(seed):
    rng = np.random.default_rng(seed)
    model = Follower(rng.integers(7, size=(7, 3)), choosing(rng.permutation(7) % 3, 3))
    subject = subject_of(model, everywhere(3))
    assert confirmed(subject)[1].agreement_longer == 1
    assert len(reading_of(subject).form.machine) <= 7


def test_a_state_that_is_held_but_not_used_gives_no_program():
    class Bypass(Follower):
        def forward(self, tokens):
            return 0 * super().forward(tokens) + 10 * torch.eye(2)[tokens.cumsum(1) % 2]

    subject = subject_of(Bypass([[0, 1], [1, 0]], choosing([0, 1], 2)), everywhere(2))
    assert "does not carry all that it remembers" in find(subject, None)


@pytest.mark.parametrize("positions", ["prefixes", "one answer"])
def test_a_module_that_answers_only_at_the_end(positions):
    class Classifier(Follower):
        def forward(self, tokens):
            return super().forward(tokens)[:, -1]

    def last_asked(rng, count, length):
        examples = everywhere(2)(rng, count, length)
        examples.targets[:, :-1] = NOT_ASKED
        return examples

    inner = Classifier([[0, 1], [1, 2], [2, 0]], choosing([1, 0, 0], 2))
    model = AtEveryPosition(inner, SequenceCall(positions=positions))
    program, _ = confirmed(subject_of(model, last_asked, 12))
    assert program.steps[0].expression.endswith("% 3")


def test_a_memoriser_gets_no_program():
    """It has a state for each prefix of up to four of three tokens, with a random answer."""
    table = np.minimum(3 * np.arange(121)[:, None] + [1, 2, 3], 120)
    answers = np.random.default_rng(0).integers(3, size=121)
    subject = subject_of(Follower(table, choosing(answers, 3)), everywhere(3), 4, count=200)
    subject.given = subject.given._replace(longer=None)
    found = find(subject, None)
    assert isinstance(found, str) or isinstance(check(found, subject), str)


def test_a_random_network_gets_no_program():
    subject = subject_of(Recurrent(6, cell="gru", d_model=16), everywhere(6), 6, count=20)
    found = find(subject, None)
    assert isinstance(found, str) or isinstance(check(found, subject), str)


class OneByOne(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, tokens):
        state, outputs = None, []
        for column in torch.eye(6)[tokens.T]:
            state = self.cell(column, state)
            outputs.append(state[0] if isinstance(state, tuple) else state)
        return torch.stack(outputs, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Recurrent(6, cell="gru", d_model=5, layers=2),
        lambda: Recurrent(6, cell="lstm", d_model=5, layers=2),
        lambda: OneByOne(nn.GRUCell(6, 5)),
        lambda: OneByOne(nn.LSTMCell(6, 5)),
    ],
)
def test_a_network_goes_on_from_a_state_that_was_read(make):
    model, tokens = make().requires_grad_(False), np.arange(12).reshape(2, 6) % 5
    network = Recurrence.of(model)
    later = network.logits(tokens[:, 4:], network.states(tokens)[:, 3])
    np.testing.assert_allclose(later, model(torch.from_numpy(tokens))[:, 4:], atol=1e-6)


def test_a_layer_that_reads_both_ways_has_no_state():
    model = Recurrent(3, cell="gru", d_model=4)
    model.rnn = nn.GRU(4, 2, batch_first=True, bidirectional=True)
    assert "one state after each token" in find(subject_of(model, everywhere(3)), None)
