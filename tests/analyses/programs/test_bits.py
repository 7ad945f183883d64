"""Networks that read a few positions, built by hand."""

import itertools

import numpy as np
import pytest
import torch
from analyses.programs.hand_built_machines import subject_of

from grokscope.analyses.programs.bits.finder import find
from grokscope.analyses.programs.checks import check
from grokscope.errors import GrokscopeError
from grokscope.models.flat_mlp import FlatMLP
from grokscope.tasks.sequences.examples import NOT_ASKED, SequenceExamples

LENGTH = 14


def last_asked(values):
    def draw(rng, count, length):
        targets = np.full((count, LENGTH), NOT_ASKED)
        targets[:, -1] = 0
        return SequenceExamples(rng.integers(values, size=(count, LENGTH)), targets)

    return draw


def reader(function, positions, values=2):
    """Its first neurons each fire for one value of the positions. The others are unused."""
    model = FlatMLP(values, LENGTH, d_model=values, d_mlp=64).requires_grad_(False)
    model.W_E[:], model.W_U[:] = torch.eye(values), 0
    model.W_in /= 10
    for neuron, digits in enumerate(itertools.product(range(values), repeat=len(positions))):
        model.W_in[..., neuron], model.b_in[neuron] = 0, 1 - len(positions)
        model.W_in[positions, digits, neuron] = 1
        model.W_U[neuron, function(*digits)] = 10
    return subject_of(model, last_asked(values))


def confirmed(subject):
    found = find(subject, None)
    checks = check(found, subject)
    assert (checks.agreement, checks.is_confirmed, len(checks.steps)) == (1, True, 2)
    assert max(step.control for step in checks.steps) < 0.3
    return found.program


def test_a_parity_is_found_with_its_bits_and_its_neurons():
    program = confirmed(reader(lambda *bits: sum(bits) % 2, [2, 5, 11]))
    assert {k: v.tolist() for k, v in program.stored.items()} == {"POSITIONS": [2, 5, 11]}
    bits, parity, _ = program.steps
    assert (bits.place, parity.expression) == (
        "the input of the hidden neurons, in 3 of 64 directions",
        "np.sum(bits) % 2",
    )
    assert parity.place == "the hidden neurons, numbers 0, 1, 2, 3, 4, 5, 6, 7"


def test_two_swapped_outputs_show_in_the_program():
    program = confirmed(reader(lambda *bits: 1 - sum(bits) % 2, [0, 7]))
    assert program.stored["ANSWER"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("function", "positions", "values", "expression"),
    [
        (lambda *bits: int(sum(bits) > 1), [1, 2, 9], 2, "np.sum(bits)"),
        (lambda *digits: sum(digits) % 3, [4, 13], 3, "np.sum(digits) % 3"),
    ],
)
def test_functions_of_the_sum(function, positions, values, expression):
    assert confirmed(reader(function, positions, values)).steps[1].expression == expression


def test_any_other_function_is_a_table_that_is_not_understood():
    program = confirmed(reader(lambda a, b, c: b if a else c, [3, 4, 8]))
    table = program.constants[-1]
    assert (table.value, table.is_understood) == ([0, 1, 0, 1, 0, 0, 1, 1], False)


def test_a_network_that_reads_everything_gets_no_program():
    model = FlatMLP(2, LENGTH, d_mlp=64).requires_grad_(False)
    subject = subject_of(model, last_asked(2))
    logits = model(torch.from_numpy(subject.samples.fit.tokens))[:, -1]
    model.W_U[:, 0] *= logits[:, 1].median() / logits[:, 0].median()  # so that it is not constant
    assert find(subject, None) is None


@pytest.mark.parametrize("options", [{}, {"layers": 2, "shared_embedding": True, "bias": False}])
def test_the_mlp_is_causal_and_its_last_logits_are_the_same(options):
    model, tokens = FlatMLP(3, 6, d_mlp=8, **options), torch.arange(12).view(2, 6) % 3
    torch.testing.assert_close(model(tokens[:, :4]), model(tokens)[:, :4])
    torch.testing.assert_close(model.last_logits(tokens, 2), model(tokens)[:, -2:])
    with pytest.raises(GrokscopeError, match="up to 6 tokens"):
        model(tokens.repeat(1, 2))
