import json

import numpy as np
import pytest
import torch
from helpers import authors_model, train_tiny

import grokscope as gs
from grokscope.analysis.composition import circuit
from grokscope.analysis.composition.clean import is_clean
from grokscope.analysis.composition.explain import explain
from grokscope.runs import Checkpoint, Metrics
from grokscope.tasks.composition import Composition

PUBLISHED = [
    *(f"{name}_MLP_seed{s}" for name in ("C113", "C118", "D59", "D61", "S5", "A5") for s in (1, 2)),
    "S5_MLP_hidden_dim_64_seed1",
    pytest.param("S6_MLP_seed1", marks=pytest.mark.slow),
    pytest.param("S6_MLP_seed2", marks=pytest.mark.slow),
]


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
    monkeypatch.setattr(circuit, "_BLOCK", 500)  # several blocks, as on a large group
    run = train_tiny(tmp_path, name, steps=60)
    result = run.analysis
    irreps, losses = by_definition(
        run.model, Composition(run.group, run.train_mask), result.key_irreps
    )
    assert result.key_irreps == [name for name, (cosine, _) in irreps.items() if cosine > 0.005]
    assert dict(result.loss) == pytest.approx(losses, rel=1e-9)
    for irrep in result.irreps:
        assert irrep.logit_similarity == pytest.approx(irreps[irrep.name][0], abs=1e-10)
        assert dict(irrep.fve) == pytest.approx(irreps[irrep.name][1], abs=1e-10)


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_authors_models(name, published):
    published /= "groups"
    if not (published / "expected.json").exists():
        pytest.skip("Needs expected.json, the independently recomputed values.")
    expected = json.loads((published / "expected.json").read_text())[name]
    folder = published / name
    model, task = authors_model(folder, json.loads((folder / "cfg.json").read_text()))
    result = explain(model, task.group, task.train_mask)
    assert sorted(result.key_irreps) == expected["key_irreps"]
    assert dict(result.accuracy) == pytest.approx(expected["accuracy"], abs=1e-6)
    assert dict(result.loss) == pytest.approx(expected["loss"], rel=1e-3)
    for irrep in result.irreps[1:]:
        reference = expected["irreps"][irrep.name]
        assert irrep.logit_similarity == pytest.approx(reference["logit_similarity"], abs=1e-6)
        assert dict(irrep.fve) == pytest.approx(reference["fve"], abs=1e-6)
    assert result.outcome == ("memorised" if "hidden_dim_64" in name else "generalised")
    assert result.explained == (result.outcome == "generalised")


def test_a_hand_built_sign_circuit():
    """Four neurons compute sign(a) sign(b), as in the paper's appendix D.2."""
    sign = gs.group("S4").irrep("sign").character[:, None].copy()
    left, right = np.array([1, -1, 1, -1]), np.array([1, -1, -1, 1])
    weights = {"W_left": sign, "W_right": sign, "W_in": np.stack([left, right])}
    result = gs.analyze(gs.MLP.from_weights(weights | {"W_U": (left * right * sign).T}), group="S4")
    found = result.table().loc["sign"]
    assert result.key_irreps == ["sign"]
    assert list(found["logit_similarity":"hidden_ab"]) == pytest.approx([1] * 4 + [1 / 3] * 3)
    assert not result.explained  # the sign alone leaves twelve candidates
    assert result.accuracy.train is result.loss.excluded is None


def test_a_random_network_is_at_chance():
    group = gs.group("S5")
    result = gs.analyze(gs.MLP(120), group=group)
    assert (result.key_irreps, result.outcome, result.explained) == ([], "unfitted", False)
    assert list(result.table().W_a) == pytest.approx([r.rank / 120 for r in group.irreps], abs=0.02)


def test_a_zero_network_gives_numbers():
    model = gs.MLP(6)
    model.W_in.data.zero_()
    result = gs.analyze(model, group="S3")
    assert result.accuracy.all == 0
    assert not result.table().isna().any().any()


def test_quick_groks_and_is_explained(grokked):
    result, progress = grokked.analysis, grokked.progress
    assert grokked.step < grokked.settings.steps
    assert result.accuracy.test >= 0.999
    assert result.explained
    assert result.loss.restricted < 1e-3 < 1 < result.loss.excluded
    assert progress.restricted_loss.iloc[0] == pytest.approx(np.log(60), abs=0.01)
    assert progress.restricted_loss.iloc[-1] == result.loss.restricted
    last = grokked.irrep_history.query(f"step == {grokked.step}").set_index("irrep")
    assert last.logit_similarity.equals(result.table().logit_similarity)


def test_memorising_is_said_first_and_no_algorithm_is_claimed(tmp_path):
    result = gs.train("A5", steps=100, out=tmp_path, quiet=True).analysis
    assert result.outcome == "memorised"
    assert "has not generalised" in str(result).splitlines()[0]
    assert not result.explained
    assert result.key_irreps
    assert not any(name in str(result) for name in result.key_irreps)


@pytest.mark.parametrize("name", ["C1", "S3"])
def test_training_on_the_whole_table(name, tmp_path):
    result = gs.train(name, train_fraction=1, steps=100, out=tmp_path, quiet=True).analysis
    assert (result.outcome, result.accuracy.train, result.accuracy.test) == ("fitted", 1, None)
    assert "not tested" in result.warnings[0]


def test_clean_needs_accuracy_calm_and_pure_embeddings(grokked):
    def clean(model=grokked.model, **at_step_900):
        history = [Metrics(step, 1e-6, 1e-3, 1, 1) for step in range(0, 1001, 100)]
        history[9] = history[9]._replace(**at_step_900)
        state = {name: weights.numpy()[None] for name, weights in model.state_dict().items()}
        return is_clean(grokked.group, Checkpoint(1000, state), history)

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
        (gs.MLP(6), None, "which group"),
        (broken, "C6", "NaN"),
        (grokked, "C60", "trained on A5"),
    ]:
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(subject, group=group)
