import numpy as np
import pandas as pd
import pytest
import torch
from analyses.irreps.support import S5, means_of
from helpers import similarities, train_tiny, weights_of

import grokscope as gs
from grokscope.analyses.base import Curves
from grokscope.analyses.causal import scoring
from grokscope.analyses.irreps.measure import _dynamics
from grokscope.models import folded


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
    monkeypatch.setattr(scoring, "_BLOCK", 2**12)  # several blocks, as on a large group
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
    plain, signed = (means_of(model, S5).score.loss.all for model in models)
    assert norms[0] == pytest.approx(norms[1])
    assert signed < plain / 4


def test_a_random_network_is_at_chance():
    study = gs.study(gs.MLP(120), group="S5", as_is=True)
    result = study.analysis
    assert (result.key_irreps, result.outcome, result.explained) == ([], "unfitted", False)
    for irrep in result.irreps[2:]:
        assert dict(irrep.fve) == pytest.approx(dict(irrep.chance), rel=0.15)
        assert abs(irrep.logit_similarity) < 3 * result.chance.logit_similarity
    assert [cluster.name for cluster in result.clusters] == ["mixed"]
    assert study.circuit.matrices("standard").cosine > 0.9  # the paper's test passes all the same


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
    assert "Every neuron is dead" in result.details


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
    steps = [events.memorised, events.circuit_formation, events.cleanup, events.generalised]
    told = [step for step in steps if step is not None]
    assert told == sorted(told)
    assert events.generalised


def test_clean_up_is_not_read_from_another_loss(grokked):
    history = grokked.history.assign(test_loss=grokked.history.test_loss + 1)
    shifted = Curves(
        history=history, progress=grokked.progress, irrep_history=grokked.irrep_history
    )
    assert grokked.analysis.dynamics.cleanup
    assert _dynamics(grokked.circuit.means, shifted).cleanup is None


def test_memorising_is_said_first_and_no_algorithm_is_claimed(tmp_path):
    result = gs.train(
        "A5", steps=60, lr=0.01, weight_decay=1, d_mlp=128, out=tmp_path, threads=1, quiet=True
    ).analysis
    assert result.outcome == "memorised"
    assert "has not generalised" in result.details.splitlines()[0]
    assert not result.explained
    assert result.key_irreps
    assert not result.used_irreps
    assert max(one.logit_share for one in result.accounts if one.name == "neurons") < 0.1
    assert not any(name in result.details for name in result.key_irreps)
    assert result.loss.restricted < result.chance.loss < result.loss.restricted_to_unseen
    assert max(recovery.probe_r2 for recovery in result.recoveries) < 0.1


@pytest.mark.parametrize("name", ["C1", "S3"])
def test_training_on_the_whole_table(name, tmp_path):
    result = gs.train(
        name, train_fraction=1, steps=100, out=tmp_path, threads=1, quiet=True
    ).analysis
    assert (result.outcome, result.accuracy.train, result.accuracy.test) == ("fitted", 1, None)
    assert "not tested" in result.warnings[0]


def test_analyze_checks_its_input(grokked):
    broken = gs.MLP(6)
    broken.W_U.data[0, 0] = torch.nan
    for subject, group, message in [
        (gs.MLP(6), "C7", "6 elements, but C7 has 7"),
        (gs.MLP(6), None, "No task was recognised"),
        (broken, "C6", "NaN"),
        (grokked, "C60", "trained on A5"),
    ]:
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(subject, group=group)
