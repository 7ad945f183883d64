import logging

import numpy as np
import pytest
import torch
from analyses.causal.planted import Bench, SumThenProduct, induction, induction_examples
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import one_hot

import grokscope as gs
from grokscope.analyses.causal.probes import Probe
from grokscope.tasks.sequences.examples import SequenceExamples


@pytest.fixture(scope="module")
def study():
    return gs.study(SumThenProduct(), task="(a+b)*c mod 7")


def total(a, b, c):
    return (a + b) % 7


def times_c(s, a, b, c):
    return s * c % 7


def places(table, verdict):
    return set(table.place[table.verdict == verdict])


def test_exactly_the_true_places_are_found(study):
    table = study.test_variable(total, then=times_c)
    assert [*table][:4] == ["place", "probe", "interchange", "control"]
    true = {"total", "input of mixed", "mixed", "input of answer"}
    assert places(table, "used") == true == set(table.place[table.interchange > 0.05])
    assert places(table, "readable only") == {"decoy"}
    assert places(table, "not found") == {"inputs", "input of decoy", "other", "answer"}
    assert table.control.max() < 0.2
    assert table.attrs["examples"] == 343 // 4
    assert table.attrs["agreement"] == 1


def test_another_way_to_the_answer_is_readable_but_not_used(study):
    table = study.test_variable(
        lambda a, b, c: (a - b) % 7, then=lambda s, a, b, c: (s + 2 * b) * c % 7
    )
    assert places(table, "readable only") == {"other"}
    assert table.interchange.max() == 0


def test_the_answer_itself_is_found_and_called_that(study):
    table = study.test_variable(lambda a, b, c: (a + b) * c % 7, then=lambda s, a, b, c: s)
    assert places(table, "used (as the answer)") == {"answer"}
    assert not places(table, "used")


def test_a_hypothesis_with_other_answers_is_tested_with_a_warning(study, caplog):
    with caplog.at_level(logging.WARNING):
        table = study.test_variable(lambda a, b, c: a * b % 7, then=times_c)
    assert "task's answer on only" in caplog.text
    assert not table.verdict.str.contains("used").any()


class Larger(nn.Module):
    """Computes max(a, b) - a, from a place in which the two are strongly correlated."""

    def __init__(self):
        super().__init__()
        self.both, self.unused = nn.Identity(), nn.Parameter(torch.zeros(1))

    def forward(self, tokens):
        larger, a = self.both(torch.stack([tokens.amax(1), tokens[:, 0]], 1).float()).T
        return -((larger - a)[:, None] - torch.arange(12)).square()


def test_a_variable_that_is_correlated_with_an_input_is_not_hidden():
    study = gs.study(Larger(), task=gs.task(lambda a, b: max(a, b) - a, sizes=(12, 12)))
    table = study.test_variable(max, then=lambda m, a, b: m - a if m >= a else None)
    assert table.set_index("place").interchange["both"] == 1


def test_a_variable_of_a_prompt_is_found_at_its_position():
    bench = Bench(induction(), induction_examples(), "abcdefgh")
    table = bench.test_variable(
        lambda x: x[-1],
        then=lambda cue, x: x[x.index(cue) + 1] if cue in x[:-2] else None,
        positions=[1, -2, -1],
    )
    used = table[table.verdict == "used"]
    assert [*zip(used.place, used.position, strict=True)] == [
        ("hook_embed", -1),
        ("blocks.0.hook_resid_post", -1),
    ]
    assert "blocks.1.hook_resid_post" in places(table, "readable only")


class Parity(nn.Module):
    """A recurrent unit holds the parity as its sign. Token 2 may follow only when that is even."""

    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(1, 2, batch_first=True, nonlinearity="relu", device="meta")
        # The units are relu(p + x) and relu(p + x - 1). The first less twice the second is p.
        weights = {"weight_ih_l0": [[1.0], [1.0]], "weight_hh_l0": [[1.0, -2], [1, -2]]}
        weights |= {"bias_ih_l0": [0.0, -1], "bias_hh_l0": [0.0, 0]}
        self.rnn.load_state_dict({k: torch.tensor(w) for k, w in weights.items()}, assign=True)

    def forward(self, tokens):
        odd = self.rnn(tokens[..., None].float())[0] @ torch.tensor([1.0, -2])
        return torch.stack([1 + 0 * odd, 1 + 0 * odd, 1 - 2 * odd], -1)


def test_a_recurrent_state_is_used_where_its_output_is_not():
    tokens = np.random.default_rng(0).integers(2, size=(600, 8))
    targets = np.stack([tokens >= 0, tokens >= 0, tokens.cumsum(1) % 2 == 0], -1)
    table = Bench(Parity(), SequenceExamples(tokens, targets)).test_variable(
        lambda x: sum(x[:4]) % 2,
        then=lambda odd, x: {0, 1} if (odd + sum(x[4:])) % 2 else {0, 1, 2},
    )
    found = table[table.probe == 1].set_index(["place", "position"]).interchange
    assert found.to_dict() == {("rnn.state", 3): 1, ("rnn", 3): 0}


class Shifter(nn.Module):
    """After `key x y SEP` it writes x + key and y + key, mod 5."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Identity()

    def forward(self, tokens):
        values = self.embed(one_hot(tokens, 6).float()).argmax(-1)
        return one_hot((values.roll(2, 1) + values[:, :1]) % 5, 6).float()


def test_a_whole_answer_is_judged_in_the_users_labels():
    prompts = np.random.default_rng(0).integers(5, size=(800, 3))
    answers = (prompts[:, 1:] + prompts[:, :1]) % 5
    tokens = np.c_[prompts, np.full(800, 5), answers[:, 0]]
    examples = SequenceExamples(tokens, np.c_[np.full((800, 3), -100), answers])
    bench = Bench(Shifter(), examples, ["10", "11", "12", "13", "14", "SEP"])

    def used(then):
        table = bench.test_variable(lambda x: x[0], then=then)
        return table.position[table.verdict == "used"].tolist()

    assert used(lambda key, x: [10 + (key + one) % 5 for one in x[1:]]) == [0]
    assert used(lambda key, x: [10 + (key + x[1]) % 5, 10 + (x[0] + x[2]) % 5]) == []


@pytest.mark.parametrize(
    ("variable", "then", "message"),
    [
        (lambda a, b: a, times_c, "such as `lambda a, b, c: ...`, but it takes .a, b."),
        (total, lambda s, c: s, "`then` must be a function such as `lambda value, a, b, c:"),
        ("a+b", times_c, "must be a function"),
        (lambda a, b, c: a // b, times_c, r"raised ZeroDivisionError.* for \(\d, 0, \d\)"),
        (lambda a, b, c: None, times_c, "returned None"),
        (lambda a, b, c: 3, times_c, "is 3 on all 343 examples"),
        (lambda a, b, c: (a, b, c), times_c, "343 values on 343 examples"),
        (total, lambda s, a, b, c: s * c, "not one of the task's answers"),
        (total, lambda s, a, b, c: (a + b) * c % 7, "never changes the answer"),
    ],
)
def test_bad_functions_are_explained(study, variable, then, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        study.test_variable(variable, then=then)


def test_a_function_has_no_places():
    study = gs.study(lambda x: one_hot(x.sum(1) % 7, 7).float(), task="a+b mod 7")
    with pytest.raises(gs.GrokscopeError, match=r"Pass the nn\.Module"):
        study.test_variable(lambda a, b: a, then=lambda s, a, b: (s + b) % 7)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), classes=st.integers(2, 6), scale=st.floats(0.01, 100))
def test_a_swap_moves_the_variable_and_nothing_else(seed, classes, scale):
    generator = torch.Generator().manual_seed(seed)
    codes, others = (torch.randn(n, 16, generator=generator).double() for n in (classes, 5))
    labels, rest = torch.cartesian_prod(torch.arange(classes), torch.arange(5)).repeat(40, 1).T
    x, donors = scale * codes[labels] + others[rest], torch.arange(len(labels)).roll(7)
    probe = Probe.fit(x, labels)
    assert probe.predict(x).equal(labels)
    reads, writes = probe.projections()[0]
    swapped = x + (x[donors] - x) @ reads @ writes
    wanted = scale * codes[labels[donors]] + others[rest]
    assert (swapped - wanted).norm() < 0.1 * (x - wanted).norm()
