"""The intermediate form, its Python, and the checks that every finder shares."""

import ast

import numpy as np
import pytest
import torch
from torch import nn

from grokscope.analyses.programs.checks import check
from grokscope.analyses.programs.expressions import evaluate, parse
from grokscope.analyses.programs.finder import Found, Swapped
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.program import Constant, Program, Step
from grokscope.analyses.programs.source import python_source
from grokscope.analyses.subject import SequenceSubject
from grokscope.tasks.sequences.examples import Samples, SequenceExamples

SUMS = Program(
    kind="tokens",
    summary="It adds the tokens.",
    constants=[Constant(name="N", value=5)],
    steps=[
        Step(name="total", expression="np.cumsum(token) % N", place="the state"),
        Step(name="answer", expression="total"),
    ],
)


def load(source):
    exec(source, names := {})
    return names


@pytest.mark.parametrize(
    "text",
    [
        "-x[1:] ** 2 // 3 % 4",
        "np.sum(x[:, None] * x[None, :] > 2, axis=1)",
        "np.cos(2 * np.pi * x / 7) @ np.eye(len(x)).T",
        "x[0] if x[1] != 3 else ~(x <= 1) | (x == 2)",
        "np.stack([x, x + 1])[1, -1]",
    ],
)
def test_an_expression_means_what_python_means(text):
    values = {"x": np.array([1, 3, 2, 5]), "np": np}
    assert np.array_equal(evaluate(parse(text), values), eval(text, values))


@pytest.mark.parametrize(
    "text", ["open(1)", "x.__class__", "np.load(x)", "'text'", "[y for y in x]", "np.sum(x, out=x)"]
)
def test_nothing_else_is_an_expression(text):
    with pytest.raises(ValueError, match="A program cannot"):
        parse(text)


def test_labels_stay_text_in_the_source():
    hostile = '"""\nraise SystemExit  # \\\r\u2028\'\\'
    steps = [SUMS.steps[0].model_copy(update={"comment": hostile}), SUMS.steps[1]]
    constants = (Constant(name="N", value=5, comment=hostile),)
    program = SUMS.model_copy(update={"summary": hostile, "steps": steps, "constants": constants})
    source = python_source(program, Labels([hostile * 9, "b"]), [hostile])
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(source)))
    assert load(source)["LABELS"] == [hostile * 9, "b"]
    assert load(source)["predict"]([3, 4, 1]) == [3, 2, 3]


def test_programs_that_have_run_can_be_compared():
    tables = [Constant(name="N", value=value) for value in ([5, 5], [5, 5], [5, 7])]
    one, same, other = (Program(**dict(SUMS) | {"constants": [table]}) for table in tables)
    assert [[*x.answer([3, 4])] for x in (one, same, other)] == [[3, 2], [3, 2], [3, 0]]
    assert one == same != other


class Adder(nn.Module):
    def __init__(self, fails_from=99):
        super().__init__()
        self.fails_from = fails_from

    def forward(self, tokens):
        is_late = torch.arange(tokens.shape[1]) >= self.fails_from
        return 9.0 * nn.functional.one_hot((tokens.cumsum(1) + is_late) % 5, 5)


def checked(model, *, is_used=True, program=SUMS):
    def draw(seed, length):
        tokens = np.random.default_rng(seed).integers(5, size=(200, length))
        return SequenceExamples(tokens, tokens.cumsum(1) % 5)

    def swap(name, base, donors):
        own, other = (model(torch.from_numpy(x.tokens)).argmax(-1).numpy() for x in (base, donors))
        return Swapped(other if is_used else own, own)

    subject = SequenceSubject(None, model, given=Samples(draw(0, 8), draw(1, 8), draw(2, 16)))
    return check(Found(program, swap), subject)


def test_a_true_program_passes():
    checks = checked(Adder())
    assert (checks.agreement, checks.agreement_longer, checks.longest) == (1, 1, 16)
    assert (checks.steps[0].interchange, checks.steps[0].control) == (1, 0)
    assert checks.is_confirmed


def test_no_program_is_claimed_for_lengths_at_which_the_network_fails():
    checks = checked(Adder(fails_from=12))
    assert (checks.agreement, checks.agreement_longer, checks.longest) == (1, 0, 8)
    assert len(checks.disagreements[0].input) == 13


def test_agreement_alone_is_no_evidence():
    assert "none of its variables" in checked(Adder(), is_used=False)


def test_a_program_for_the_task_is_not_one_for_a_faulty_network():
    assert "on only 0%" in checked(Adder(fails_from=4))
