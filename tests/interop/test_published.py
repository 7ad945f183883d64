"""Other people's models, against values that were recomputed independently."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import contents, similarities

import grokscope as gs
from grokscope.analyses.irreps.whole.dynamics import find_dynamics

RUNS = [
    f"{group}_{model}_seed{seed}"
    for group in ("C113", "C118", "D59", "D61", "S5", "S6", "A5")
    for model in ("MLP", "T")
    for seed in (1, 2)
]


@pytest.fixture(scope="module")
def runs(published):
    if not (published / "groups" / "expected.json").exists():
        pytest.skip("Needs expected.json, the independently recomputed values.")
    return published / "groups"


@pytest.fixture(scope="module")
def mainline(runs):
    return gs.analyze(runs / "S5_MLP_seed2")


@pytest.mark.parametrize("name", [*RUNS, "S5_MLP_hidden_dim_64_seed1"])
def test_the_authors_runs(name, runs):
    expected, result = (
        json.loads((runs / "expected.json").read_text())[name],
        gs.analyze(runs / name),
    )
    assert sorted(result.key_irreps) == expected["key_irreps"]
    accuracies = result.accuracy.model_dump(include={*expected["accuracy"]})
    assert accuracies == pytest.approx(expected["accuracy"], abs=1e-5)
    losses = result.loss.model_dump(include={*expected["loss"]})
    assert losses == pytest.approx(expected["loss"], rel=1e-3, abs=1e-12)
    for irrep in result.irreps[1:]:
        reference = expected["irreps"][irrep.name]
        assert irrep.logit_similarity == pytest.approx(reference["logit_similarity"], abs=1e-6)
        assert dict(irrep.fve) == pytest.approx(reference["fve"], abs=1e-6)
    odd = {"S5_MLP_hidden_dim_64_seed1": "memorised", "D61_T_seed1": "partial"}
    assert result.outcome == odd.get(name, "generalised")
    assert result.explained == (name not in odd)


def test_the_mainlines_neurons(mainline):
    sign, standard, *_, dead = mainline.clusters
    assert (sign.neurons, dead.neurons) == ([2, 8, 17, 65, 111, 113, 120], [48, 110])
    assert len(standard.neurons) == 119
    assert [*dict(sign.fve).values()] == pytest.approx([1 / 3] * 3 + [0, 0.9994], abs=1e-4)
    expected = [0.39589, 0.37082, 0.11306, 0.12022, 0.93408]
    assert [*dict(standard.fve).values()] == pytest.approx(expected, abs=1e-5)
    scales = [abs(neuron.left) for neuron in mainline.sign_circuits[0].neurons]
    assert scales == pytest.approx([2.76] * 4 + [2.385, 3.41, 2.385], abs=0.005)
    assert mainline.logit_fve == pytest.approx(0.8481, abs=1e-4)
    assert mainline.recoveries[1].readout_cosine == pytest.approx(0.9996, abs=1e-4)
    assert mainline.recoveries[1].probe_r2 == pytest.approx(0.815, abs=0.01)


def test_the_mainlines_ablations(mainline):
    losses = {one.name: one.loss for one in mainline.ablations}
    for name, pairs, expected in [
        ("remove ρ(ab) of standard", "all", 7.551),
        ("remove ρ(ab) of sign", "all", 9.095e-4),
        ("remove the key ρ(a) and ρ(b)", "all", 2.092e-6),
        ("remove the neurons' residual", "all", 8.205e-7),
        ("keep only the key irreps in W_U", "all", 2.0779e-6),
        ("remove the key irreps from W_U", "all", 4.7955),
        ("keep only the key characters", "all", 6.7301e-7),
        ("remove the character of sign", "train", 6.028e-4),
        ("remove the character of standard", "train", 7.280),
        ("remove the key characters", "train", 7.601),
    ]:
        assert getattr(losses[name], pairs) == pytest.approx(expected, rel=2e-4), name
    assert losses["replace the neurons by the key ρ(ab)"].all == pytest.approx(7.0e-7, rel=0.01)


def test_our_rules_find_the_papers_phases_in_its_log(runs):
    log = pd.read_csv(runs / "S5_MLP_seed2" / "metrics.csv").drop_duplicates("epoch")
    names = {"epoch": "step", "sum_of_squared_weights": "squared_weights"}
    log = log.rename(columns=names | {f"{s}_acc": f"{s}_accuracy" for s in ("train", "test")})
    found = find_dynamics(120, log, log, {})
    assert found.circuit_formation == pytest.approx(2_000, rel=0.25)
    assert [found.cleanup, found.stable] == pytest.approx([87_000, 120_000], rel=0.03)
    assert (found.second_grokking, found.spikes) == (None, [])


def test_the_command_reads_their_folder_as_it_is(cli, runs):
    folder = runs / "S5_MLP_hidden_dim_64_seed1"
    before = contents(folder)
    status, out, _ = cli("analyze", folder, "--out=page")
    assert (status, contents(folder)) == (0, before)
    assert out.startswith("The network has not generalised on S5: it only memorised.")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("file", "group", "accuracy", "expected"),
    [
        (
            "model_qlvxqhkvit.pt",
            "C59",
            1,
            {18: 0.56158, 27: 0.46258, 2: 0.45306, 8: 0.34629, 3: 0.24184, 1: 0.20691, 13: 0.16875},
        ),
        (
            "low_precision_mod_addition.pth",
            "C113",
            0.99945,
            {23: 0.58865, 6: 0.24981, 39: 0.22364, 3: 0.11324},
        ),
    ],
)
def test_models_from_other_papers(file, group, accuracy, expected, named, published):
    result = gs.analyze(
        published / "other" / file, group=group if named else None, activation="relu"
    )
    assert (result.group, result.explained) == (group, True)
    assert result.accuracy.all == pytest.approx(accuracy, abs=1e-5)
    found = {k: similarities(result)[f"freq_{k}"] for k in expected}
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("file", "hints", "asked"),
    [
        ("model_2fsoiei4o2.pt", {}, None),
        ("model_amw6ox6bzn.pt", {}, None),
        ("model_qlvxqhkvit.pt", {}, "--activation relu: 100% right"),
        ("P165_d128_h4_mlp512_s1.pt", {"activation": "relu"}, None),
    ],
)
def test_only_what_no_settings_file_records_is_asked(file, hints, asked, published):
    if asked:
        with pytest.raises(gs.GrokscopeError, match=asked):
            gs.analyze(published / "other" / file, **hints)
    else:
        assert gs.analyze(published / "other" / file, **hints).accuracy.all == 1


@pytest.mark.parametrize("name", ["S5_MLP_seed2", "A5_MLP_seed1", "D59_MLP_seed1"])
def test_shuffled_elements_are_recovered(name, runs, tmp_path):
    original, weights = gs.analyze(runs / name), torch.load(runs / name / "model.pt", "cpu")
    old = np.random.default_rng(0).permutation(original.order)
    weights |= {k: weights[k][old] for k in ("W_x", "W_y")} | {"W_U": weights["W_U"][:, old]}
    torch.save(weights, tmp_path / "alone.pt")
    result = gs.analyze(tmp_path / "alone.pt")
    assert result.group == original.group
    assert sorted(similarities(result).values()) == pytest.approx(
        sorted(similarities(original).values())
    )
    assert ("automorphisms" in result.details) == (result.group != "S5")
    for irrep, similarity in similarities(original).items():
        if not irrep.startswith(("freq", "3d")):
            assert similarities(result)[irrep] == pytest.approx(similarity)
