"""Running products, on hand-built models whose state is known, and on a trained one."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from analyses.programs.hand_built_machines import Follower, choosing
from browser import check_in_a_browser, opened
from helpers import same_weights

import grokscope as gs
from grokscope.analyses.assembler import Assembler
from grokscope.analyses.behaviour import coset_stages
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.recurrent import Recurrent
from grokscope.tasks.registry import parse_task
from grokscope.tasks.sequences.running.products import draw_sequences

S3 = gs.group("S3")


def multiplier(*, knows_only_the_sign=False):
    """With only the sign, its answer is off by an even element, which the state before picks."""
    model = Follower(S3.table, choosing(range(6), 6))
    if knows_only_the_sign:
        is_even = S3.irrep("sign").character > 0
        wrong = np.flatnonzero(is_even)[np.arange(36) // 6 % 3]
        model.readout[1:] = torch.tensor(choosing(S3.table[wrong, S3.table.ravel()], 6))
    return model


def explain(*models):
    task = parse_task("running S3")
    setup = task.setup(task.complete({"length": 6}, "torch"))
    snapshots = [(400 * i, SequenceSubject(task, one, setup)) for i, one in enumerate(models)]
    assembler, final = Assembler(task), snapshots[-1][1]
    return assembler.explain(final, assembler.curves(snapshots, final), [], deep=False)


def test_labels_are_the_products_so_far():
    tokens, labels = draw_sequences(S3, 5, 20, (0,))
    expected = [functools.reduce(lambda a, b: S3.table[a, b], row) for row in tokens]
    assert labels[:, -1].tolist() == expected


def test_a_known_machine_and_its_stage_are_found():
    sign = multiplier(knows_only_the_sign=True)
    found = explain(sign, sign, multiplier())
    assert (found.explained, found.accuracy.last.value) == (True, 1)
    assert (found.machine.name, len(found.machine.states)) == ("the group S3", 6)
    (stage,) = found.stages
    assert (stage.name, stage.first_step, stage.last_step, stage.sustained) == ("C3", 0, 400, True)


def test_a_model_that_knows_the_sign_is_at_the_ceiling():
    found = explain(multiplier(knows_only_the_sign=True))
    assert (found.explained, found.accuracy.ceiling) == (False, 1 / 3)
    assert "about what this one gets" in found.details


def test_a_random_model_has_no_stage_and_no_machine():
    found = explain(Recurrent(6, cell="lstm", d_model=8).requires_grad_(False))
    assert (found.outcome, found.stages, found.machine) == ("unfitted", [], None)
    assert found.state_share < 0.02


class InOneIrrep(Recurrent):
    """Its state is the matrix of the product in the standard irrep."""

    def __init__(self):
        super().__init__(6, cell="gru", d_model=1)
        self.rho = torch.tensor(S3.irrep("standard").matrices.copy()).float()

    def continue_from(self, state, tokens):
        state, logits = self.rho[S3.identity] if state is None else state.view(-1, 2, 2), []
        for column in tokens.T:
            state = state @ self.rho[column]
            logits.append(state.flatten(1) @ self.rho.flatten(1).T)
        return torch.stack(logits, 1), state.flatten(1)


def test_the_irreps_of_a_known_state_are_found():
    found = explain(InOneIrrep())
    assert found.table()["share"].tolist() == pytest.approx([0, 1], abs=0.01)
    assert (found.accuracy.from_mean_state.value, found.accuracy.chance) == (1, 1 / 6)


def test_right_cosets_are_told_from_left_ones():
    group, rng = gs.group("S4"), np.random.default_rng(0)
    index = next(i for i, one in enumerate(group.subgroups) if one.order == 3)
    true, h = rng.integers(24, size=4000), rng.choice(group.subgroups[index].elements, 4000)
    assert coset_stages.find_subgroup(group, group.table[h, true], true) == index
    assert coset_stages.find_subgroup(group, group.table[true, h], true) is None


@pytest.mark.parametrize(
    ("name", "order"), [("C8", 1), ("A4", 4), ("SL(2,3)", 8), ("S4", 12), ("A5", 60)]
)
def test_commutator_subgroups(name, order):
    assert coset_stages.commutator_order(gs.group(name)) == order


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_model_continues_from_its_state(cell):
    model, tokens = Recurrent(6, cell=cell, d_model=5, layers=2), torch.arange(12).view(2, 6) % 5
    later, _ = model.continue_from(model.continue_from(None, tokens[:, :4])[1], tokens[:, 4:])
    torch.testing.assert_close(later, model(tokens)[:, 4:])


@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_a_run_resumes_exactly(model, tmp_path):
    def train(out, steps):
        sizes = {"length": 3, "d_model": 8, "batch_size": 8, "layers": 1, "threads": 1}
        return gs.train(
            "running S3", model=model, out=tmp_path / out, steps=steps, quiet=True, **sizes
        )

    train("resumed", 3)
    straight, resumed = train("straight", 6), train("resumed", 6)
    assert same_weights(straight.model, resumed.model)
    pd.testing.assert_frame_equal(straight.history, resumed.history)
    assert "Each dot is a position" in (resumed.path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("running", {}, "Name a group"),
        ("running S3", {"heads": 2}, "no setting heads"),
    ],
)
def test_mistakes_are_named(task, settings, message, tmp_path):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.train(task, out=tmp_path, **settings)


@pytest.mark.slow
def test_a_gru_learns_s3(tmp_path):
    result = gs.train("running S3", length=8, out=tmp_path, threads=1, quiet=True).analysis
    assert result.accuracy.last.value >= 0.99
    assert (result.explained, result.machine.name) == (True, "the group S3")


@pytest.mark.slow
def test_the_page_moves_the_state_as_an_input_is_typed(tmp_path):
    def mod_three(rng, length):
        digits = rng.integers(3, size=length).tolist()
        return digits, [sum(digits) % 3]

    sizes = {"model": "gru", "d_model": 16, "lr": 0.02, "threads": 1, "quiet": True}
    run = gs.train(gs.sequences(mod_three, min_length=1, length=8), out=tmp_path, **sizes)
    assert run.analysis.machine.name == "a counter modulo 3"
    check_in_a_browser(tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        page.fill("#try input", "1 1 2 0")
        visited = []
        for button in page.locator("#machine-tape button").all():
            button.click()
            visited.append(page.text_content("#machine .is-now .state"))
    assert "".join(visited).strip("0") == "12111"
