import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEEDS, similarities, train_tiny, weights_of
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.models import folded
from grokscope.runs import Metrics
from grokscope.tasks.group.analysis import scoring
from grokscope.tasks.group.analysis.dynamics import find_dynamics, learning_steps
from grokscope.tasks.group.analysis.verdict import conclude
from grokscope.tasks.group.stopping import is_clean


def by_definition(model, task, key):
    """The paper's definitions, spelled out with the whole cube of logits and explicit bases."""
    group, n = task.group, task.group.order
    w_a, w_b, w_u = (w.detach().numpy() for w in (model.double().W_a, model.W_b, model.W_U))
    a, b = np.divmod(np.arange(n * n), n)
    ab, train = group.table[a, b], task.train_mask.ravel()
    hidden = np.maximum(w_a[a] + w_b[b], 0)
    logits = hidden @ w_u
    centred = logits - logits.mean(1, keepdims=True)

    def part(irrep, rows, matrix):
        translates = irrep.character[group.table][rows]  # they span the matrix entries
        basis = np.linalg.svd(translates, full_matrices=False)[0][:, : irrep.rank]
        return basis @ (basis.T @ matrix)

    def loss(logits, rows):
        return torch.nn.functional.cross_entropy(torch.tensor(logits[rows]), torch.tensor(ab[rows]))

    every, varying = slice(None), hidden - hidden.mean(0)
    places = {"W_a": (every, w_a), "W_b": (every, w_b), "W_U": (every, w_u.T)}
    places |= {"hidden_a": (a, varying), "hidden_b": (b, varying), "hidden_ab": (ab, varying)}
    irreps = {}
    for irrep in group.irreps:
        predicted = irrep.character[group.table[ab][:, group.inverses]]
        cosine = (predicted * centred).sum() / np.linalg.norm(predicted) / np.linalg.norm(centred)
        shares = {k: np.sum(part(irrep, *v) ** 2) / np.sum(v[1] ** 2) for k, v in places.items()}
        irreps[irrep.name] = cosine, shares
    kept = sum((part(group.irrep(name), ab, hidden) for name in key), 0 * hidden) @ w_u
    losses = {
        "train": loss(logits, train),
        "test": loss(logits, ~train),
        "all": loss(logits, every),
    }
    losses |= {"restricted": loss(kept, every), "excluded": loss(logits - kept, train)}
    return irreps, {name: value.item() for name, value in losses.items()}


@pytest.mark.parametrize("name", ["C8", "D5", "A4", "S4"])
def test_every_figure_matches_its_definition(name, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK", 500)  # several blocks, as on a large group
    run = train_tiny(tmp_path, name, steps=60)
    result = run.analysis
    irreps, losses = by_definition(run.model, run, result.key_irreps)
    assert result.key_irreps == [name for name, (cosine, _) in irreps.items() if cosine > 0.005]
    assert result.loss.model_dump(include={*losses}) == pytest.approx(losses, rel=1e-9)
    for irrep in result.irreps:
        assert irrep.logit_similarity == pytest.approx(irreps[irrep.name][0], abs=1e-10)
        assert dict(irrep.fve) == pytest.approx(irreps[irrep.name][1], abs=1e-10)


@pytest.mark.parametrize("model", [gs.MLP(24), gs.Transformer(25, n_ctx=3, d_vocab_out=24)])
def test_float32_for_large_groups_agrees_with_float64(model, monkeypatch):
    exact = gs.study(model, group="S4", as_is=True)
    monkeypatch.setattr(folded, "FLOAT64_ORDER", 0)
    fast = gs.study(model, group="S4", as_is=True)
    assert fast.analysis != exact.analysis
    pd.testing.assert_frame_equal(fast.analysis.table(), exact.analysis.table(), atol=1e-6)
    assert list(fast.circuit.ablate().all_loss) == pytest.approx(
        list(exact.circuit.ablate().all_loss)
    )


@pytest.mark.parametrize(
    ("name", "irreps"),
    [("S4", ["sign", "standard"]), ("C7", ["freq_2"]), ("Q8", ["4d"]), ("SL(2,3)", ["3d", "4d_a"])],
)
def test_the_algorithm_built_by_hand_is_a_known_answer(name, irreps):
    group = gs.group(name)
    model = gs.build_mlp(group, irreps)
    study, chosen = gs.study(model, group=group), [group.irrep(one) for one in irreps]
    result, table = study.analysis, study.analysis.table()
    assert len(model.W_U) == sum(2 * irrep.dim**3 for irrep in chosen)
    assert (result.key_irreps, result.accuracy.all, result.explained) == (irreps, 1, True)
    assert result.logit_fve == pytest.approx(1)
    assert list(table.loc[irreps, "W_a":"W_U"].sum()) == pytest.approx([1, 1, 1])
    assert [(c.name, len(c.neurons)) for c in result.clusters] == [
        (r.name, 2 * r.dim**3) for r in chosen
    ]
    logits = study.circuit.logits(3)
    assert np.allclose(logits.observed, sum(logits.predicted.values()))
    for irrep, recovery in zip(chosen, result.recoveries, strict=True):
        assert [recovery.cosine, recovery.readout_cosine] == pytest.approx([1, 1])
        assert np.allclose(study.circuit.matrices(irrep.name).matrices, irrep.matrices)
        assert name == "Q8" or recovery.probe_r2 == pytest.approx(1)  # Q8 has too few pairs


def test_the_readout_of_a_real_irrep_is_a_transposition():
    found = gs.study(gs.build_mlp("S4", "standard")).circuit.matrices("standard")
    assert np.allclose(3 * found.readout, np.eye(9).reshape(3, 3, 9).swapaxes(0, 1).reshape(9, 9))


def test_unfaithful_irreps_only_tie():
    assert (
        gs.analyze(gs.build_mlp("S4", ["sign", "[2,2]"]), group="S4", as_is=True).accuracy.all == 0
    )


def test_standard_sign_beats_standard_at_equal_norm():
    models = [gs.build_mlp("S5", {name: 3}) for name in ("standard", "standard_sign")]
    norms = [sum(np.square(w).sum() for w in weights_of(model).values()) for model in models]
    plain, signed = (gs.analyze(model, group="S5").loss.all for model in models)
    assert norms[0] == pytest.approx(norms[1])
    assert signed < plain / 4


@given(SEEDS, st.sampled_from([1e-3, 1, 1e3]))
def test_clusters_do_not_depend_on_scale(seed, overall):
    weights = weights_of(gs.build_mlp("S3", ["sign", "standard"]))
    weights["W_in"][:, 2] += weights["W_in"][:, 0]  # it now reads both irreps
    weights["W_U"][3] *= 1e-5
    scales = np.exp(np.random.default_rng(seed).normal(size=18) * 3)
    weights["W_in"] *= scales
    weights["W_U"] *= overall / scales[:, None] ** 2
    model = gs.MLP.from_weights(weights, activation="square")
    neurons = gs.study(model, group="S3", as_is=True).circuit.neurons()
    assert neurons.inputs == ["sign", "sign", "mixed", "dead", *["standard"] * 14]
    assert neurons.outputs[2] == "standard"


def test_a_hand_built_sign_circuit():
    """Four neurons compute sign(a) sign(b), as in the paper's appendix D.2."""
    sign = gs.group("S4").irrep("sign").character[:, None].copy()
    left, right = np.array([1, -1, 1, -1]), np.array([1, -1, -1, 1])
    weights = {"W_left": sign, "W_right": sign, "W_in": np.stack([left, right])}
    result = gs.analyze(
        gs.MLP.from_weights(weights | {"W_U": (left * right * sign).T}), group="S4", as_is=True
    )
    found = result.table().loc["sign"]
    assert result.key_irreps == ["sign"]
    assert list(found["logit_similarity":"hidden_ab"]) == pytest.approx([1] * 4 + [1 / 3] * 3)
    assert not result.explained  # the sign alone leaves twelve candidates
    assert result.accuracy.train is result.loss.excluded is None
    (circuit,) = result.sign_circuits
    assert np.allclose([n.activations for n in circuit.neurons], 2 * np.eye(4)[[0, 3, 1, 2]])
    assert np.allclose(
        [[n.left, n.right, n.output] for n in circuit.neurons], np.c_[left, right, left * right]
    )
    assert [circuit.total, *(n.contribution for n in circuit.neurons)] == pytest.approx(
        [2] + [0.5] * 4
    )


def test_a_random_network_is_at_chance():
    study = gs.study(gs.MLP(120), group="S5", as_is=True)
    result = study.analysis
    assert (result.key_irreps, result.outcome, result.explained) == ([], "unfitted", False)
    for irrep in result.irreps[2:]:
        assert dict(irrep.fve) == pytest.approx(dict(irrep.chance), rel=0.15)
        assert abs(irrep.logit_similarity) < 3 * result.chance.logit_similarity
    assert [cluster.name for cluster in result.clusters] == ["mixed"]
    assert study.circuit.matrices("standard").cosine > 0.9  # the paper's test passes all the same


def test_embeddings_show_their_cosets():
    group, model = gs.group("S4"), gs.MLP(24, d_model=3, d_mlp=6)
    subgroup = next(one for one in group.subgroups if one.name == "S3")
    for coset in subgroup.right_cosets:
        model.W_left.data[coset] = model.W_left.data[coset[0]].clone()
    circuit = gs.study(model, group=group, as_is=True).circuit
    found = circuit.embedding("W_a")
    assert (found.subgroup, found.side) == (subgroup, "right")
    assert [found.coset_share, found.chance] == pytest.approx([1, 3 / 23])
    assert found.points.round(9).groupby("coset").x.nunique().tolist() == [1] * 4
    assert circuit.embedding("W_b", subgroup=subgroup).coset_share < 0.5
    assert gs.study(gs.MLP(7), group="C7", as_is=True).circuit.embedding().subgroup is None


def dynamics_of(**columns):
    steps = np.arange(0, 1001, 10)
    flat = {
        "train_loss": [1, 1],
        "train_accuracy": [0, 1],
        "test_loss": [9, 9],
        "test_accuracy": [0, 0],
    }
    points = {name: dict(zip([0, 50], values, strict=True)) for name, values in flat.items()}
    points |= {"squared_weights": {0: 1}} | columns
    table = pd.DataFrame({k: np.interp(steps, [*v], [*v.values()]) for k, v in points.items()})
    return find_dynamics(120, table.assign(step=steps), table.assign(step=steps), {})


def test_phases_and_a_second_grokking():
    grokking = {
        "test_accuracy": {300: 0, 400: 1},
        "squared_weights": {0: 1, 80: 20, 300: 15, 500: 5},
        "test_loss": {0: 4.8, 80: 30, 300: 5, 400: 1e-3},
    }
    once = dynamics_of(**grokking)
    assert (once.memorised, once.circuit_formation, once.cleanup) == (50, 80, 310)
    assert (once.generalised, once.stable, once.second_grokking) == (400, 500, None)
    grokking["test_loss"] |= {700: 1e-3, 720: 1e-5}
    assert dynamics_of(**grokking).second_grokking == 700
    never = dynamics_of()
    assert never.generalised is never.cleanup is never.stable is never.second_grokking is None


def test_spikes():
    spikes = dynamics_of(train_loss={490: 1, 500: 50, 510: 80, 520: 1, 990: 1, 1000: 20}).spikes
    assert [(s.step, s.train_loss, s.recovered) for s in spikes] == [
        (500, 80, 520),
        (1000, 20, None),
    ]


def test_ending_during_a_spike_is_flagged(grokked):
    def warnings(losses):
        result = grokked.analysis.model_copy(update={"dynamics": dynamics_of(train_loss=losses)})
        return " ".join(conclude(result, grokked.circuit._wording).warnings)

    assert "ended during a spike" in warnings({990: 1, 1000: 20})
    assert "spike" not in warnings({490: 1, 500: 50, 510: 1})


def test_an_irrep_is_learned_when_it_stays_above_the_threshold():
    curves = {"early": [0, 0.1, 0.2, 0.3], "late": [0, 0.1, 0, 0.3], "faint": [0, 0, 0.1, 0.02]}
    tidy = pd.DataFrame(curves).assign(step=[0, 10, 20, 30])
    tidy = tidy.melt("step", var_name="irrep", value_name="logit_similarity")
    assert learning_steps(tidy, [*curves]) == {"early": 10, "late": 30, "faint": None}


def test_fragile_key_irreps_are_flagged():
    model = gs.build_mlp("S4", {"standard": 1, "sign": 0.007, "[2,2]": 0.1})
    model.W_in.data[:, -16:] *= 1e-3
    model.W_U.data[-16:] *= 1e6
    result = gs.analyze(model, group="S4")
    flags = {irrep.name: irrep.flags for irrep in result.irreps if irrep.flags}
    assert flags == {"sign": ["near_threshold"], "[2,2]": ["not_embedded"]}
    assert "[2,2]" not in result.headline


def test_a_zero_network_gives_numbers():
    model = gs.MLP(6)
    model.W_in.data.zero_()
    result = gs.analyze(model, group="S3", as_is=True)
    assert result.accuracy.all == 0
    assert not result.table().isna().any().any()
    assert "Every neuron is dead" in str(result)


def test_quick_groks_and_is_explained(grokked):
    result, progress = grokked.analysis, grokked.progress
    assert grokked.step < grokked.settings.steps
    assert result.accuracy.test >= 0.999
    assert result.explained
    assert result.loss.restricted < 0.01 < 1 < result.loss.excluded
    assert progress.restricted_loss.iloc[0] == pytest.approx(np.log(60), abs=0.01)
    assert progress.restricted_loss.iloc[-1] == result.loss.restricted
    last = grokked.irrep_history.query(f"step == {grokked.step}").set_index("irrep")
    assert dict(last.logit_similarity) == pytest.approx(similarities(result))
    name, ablations = result.key_irreps[0], grokked.circuit.ablate().train_loss
    assert last.excluded_loss[name] == pytest.approx(ablations[f"remove ρ(ab) of {name}"])
    events = result.dynamics
    assert 0 < events.memorised <= events.circuit_formation <= events.cleanup <= events.generalised


def test_memorising_is_said_first_and_no_algorithm_is_claimed(tmp_path):
    result = gs.train(
        "A5", steps=100, lr=0.03, beta1=0.9, beta2=0.98, out=tmp_path, quiet=True
    ).analysis
    assert result.outcome == "memorised"
    assert "has not generalised" in str(result).splitlines()[0]
    assert not result.explained
    assert result.key_irreps
    assert not any(name in str(result) for name in result.key_irreps)
    assert result.loss.restricted < result.chance.loss < result.loss.restricted_to_unseen
    assert max(recovery.probe_r2 for recovery in result.recoveries) < 0.1


@pytest.mark.parametrize("name", ["C1", "S3"])
def test_training_on_the_whole_table(name, tmp_path):
    result = gs.train(name, train_fraction=1, steps=100, out=tmp_path, quiet=True).analysis
    assert (result.outcome, result.accuracy.train, result.accuracy.test) == ("fitted", 1, None)
    assert "not tested" in result.warnings[0]


def test_clean_needs_accuracy_calm_and_pure_embeddings(grokked):
    def clean(model=grokked.model, **at_step_900):
        history = [Metrics(step, 1e-6, 1e-3, 1, 1) for step in range(0, 1001, 100)]
        history[9] = history[9]._replace(**at_step_900)
        return is_clean(grokked.group, lambda: folded.freeze(model), history)

    assert clean()
    assert not clean(test_accuracy=0.998)
    assert not clean(test_loss=1e-4)
    assert clean(test_loss=1)
    assert not clean(gs.MLP(60))


def test_analyze_checks_its_input(grokked):
    broken = gs.MLP(6)
    broken.W_U.data[0, 0] = torch.nan
    for subject, group, message in [
        (gs.MLP(6), "C7", "6 elements, but C7 has 7"),
        (gs.MLP(6), None, "fits no group"),
        (broken, "C6", "NaN"),
        (grokked, "C60", "trained on A5"),
    ]:
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(subject, group=group)
