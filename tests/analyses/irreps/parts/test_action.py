"""Hand-built networks that move points by an irrep's matrices, and others that must not pass."""

import itertools

import numpy as np
import pytest
from analyses.irreps.support import explain

import grokscope as gs
from grokscope.analyses.irreps.parts.action import Action
from grokscope.models.folded import freeze

CONJUGATIONS = ["a*b*a^-1 in S4", "b^-1*a*b in S4", "a^-1*b*a in A4", "a*b*a^-1 in Q8"]


def analyse(task, left, right, output, **more):
    weights = {"W_left": left, "W_right": right, "W_U": output}
    weights["W_in"] = np.vstack([np.eye(left.shape[1])] * 2)
    model = gs.MLP.from_weights(weights, **more)
    return explain(gs.TableCircuit(freeze(model), gs.task(task)))


def by_matrices(task, irreps):
    """The score of c is the sum of φ(c)ᵀρ(g)φ(x), over every φ that turns with ρ."""
    action = Action.of(gs.task(task))
    values, neurons = action.values.numpy(), []
    moves = np.eye(values.shape[1])[values]
    for irrep in map(action.group.irrep, irreps):
        matrices = irrep.matrices[action.elements]
        for i, j in itertools.product(range(irrep.dim), repeat=2):
            outputs, sizes, points = np.linalg.svd(np.einsum("g,gxc->cx", matrices[:, i, j], moves))
            for k, sign in itertools.product(np.flatnonzero(sizes > 1e-6), (1, -1)):
                output = sign * sizes[k] * irrep.rank * outputs[:, k]
                neurons.append((matrices[:, i, j], sign * points[k], output))
    element, point, output = (np.stack(one, 1) for one in zip(*neurons, strict=True))
    orbit = values.min(0)[:, None] == np.unique(values.min(0))
    element, point = (
        np.hstack([element, 0 * element[:, : orbit.shape[1]]]),
        np.hstack([point, orbit]),
    )
    sides = (point, element) if action.acting_input else (element, point)
    return *sides, np.hstack([output, 100 * orbit]).T


@pytest.mark.parametrize("task", CONJUGATIONS[:2])
def test_a_network_built_from_the_hypothesis_is_explained(task):
    irreps = ["standard", "[2,2]", "standard_sign", "sign"]
    result = analyse(task, *by_matrices(task, irreps), activation="square")
    fit = result.action
    assert result.explained
    assert "standard" in result.used_irreps
    assert (fit.element, fit.kept_accuracy) == ("b" if task[0] == "b" else "a", 1)
    assert fit.logit_fve == pytest.approx(1)
    assert fit.shuffled_fve < 0.5
    assert fit.removed_accuracy.element <= fit.orbit_accuracy == 5 / 24


@pytest.mark.parametrize("task", CONJUGATIONS)
def test_a_neuron_for_each_example_is_not(task):
    values = gs.task(task).values
    eye = np.eye(len(values))
    left, right = eye.repeat(len(eye), axis=1) - 1, np.tile(eye, len(eye))
    result = analyse(task, left, right, 10 * eye[values.ravel()])
    assert (result.outcome, result.explained, result.action.passes) == ("fitted", False, False)


def test_nor_are_the_matrices_beside_a_lookup_table():
    task = CONJUGATIONS[0]
    eye, values = np.eye(24), gs.task(task).values
    left, right, output = by_matrices(task, ["standard", "[2,2]", "standard_sign", "sign"])
    cells = eye.repeat(24, axis=1), np.tile(eye, 24)
    left, right = np.hstack([left, cells[0], cells[0]]), np.hstack([right, cells[1], -cells[1]])
    output = np.vstack([output, eye[values.ravel()], -eye[values.ravel()]])
    result = analyse(task, left, right, output, activation="square")
    assert result.action.logit_fve > 0.9
    assert (result.action.removed_accuracy.element, result.action.passes) == (1, False)


@pytest.mark.parametrize("task", ["a*b*a in S4", "a*b*a^-1*b^-1 in S4", "a+b+c mod 5", "a/b mod 7"])
def test_other_words_are_no_actions(task):
    assert Action.of(gs.task(task)) is None


@pytest.mark.slow
def test_a_network_that_learned_to_move_pairs_of_points_is_explained(tmp_path):
    pairs = [*itertools.permutations(range(5), 2)]
    moves = [
        [pairs.index((g[i], g[j])) for i, j in pairs] for g in itertools.permutations(range(5))
    ]
    run = gs.train(gs.task(np.array(moves)), out=tmp_path, threads=1, quiet=True)
    assert run.analysis.used_irreps == ["standard"]
    assert run.analysis.action.logit_fve > 0.9
    assert "Each neuron holds one matrix entry" in (tmp_path / "report.html").read_text("utf-8")
