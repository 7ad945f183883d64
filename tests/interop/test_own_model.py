"""Models from elsewhere: files, layouts, modules and orders of elements."""

import argparse
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import SEEDS, all_pairs, perturbed, similarities, weights_of
from hypothesis import given
from hypothesis import strategies as st
from sympy.combinatorics import AlternatingGroup, DihedralGroup
from torch import nn

import grokscope as gs
from grokscope.groups.latin import mend
from grokscope.interop.files import read_file

S4 = gs.group("S4")
KNOWN = gs.build_mlp(S4, {"sign": 1, "standard": 2}).float().requires_grad_(False)
EXPECTED = pytest.approx(
    {"trivial": 0, "sign": 0.2**0.5, "[2,2]": 0, "standard": 0.8**0.5, "standard_sign": 0}, abs=2e-3
)


def save_npz(weights, path):
    with path.open("wb") as file:
        np.savez(file, **weights)


def numpy_pickle(protocol):
    return lambda w, path: path.write_bytes(
        pickle.dumps({k: v.numpy() for k, v in w.items()}, protocol)
    )


def as_if_on_a_gpu(weights, path):
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    content = path.read_bytes()
    assert content.count(b"X\x03\0\0\0cpu")
    path.write_bytes(content.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0"))


def with_training_state(weights, path):
    optimizer = {"state": {0: {"exp_avg": torch.ones(2, 2)}}, "param_groups": [{"lr": 0.1}]}
    losses = {"losses": np.arange(3.0), "best": np.float64(0.5), "train_data": torch.ones(4, 2)}
    torch.save({"model": weights, "optimizer": optimizer, "epoch": 7, **losses}, path)


SAVERS = {
    "torch": torch.save,
    "safetensors": lambda w, path: safetensors.torch.save_file(
        {k: v.clone() for k, v in w.items()}, path
    ),
    "npz": save_npz,
    "pickle": lambda w, path: path.write_bytes(pickle.dumps(w)),
    **{f"numpy pickle {protocol}": numpy_pickle(protocol) for protocol in (2, 4, 5)},
    "gpu": as_if_on_a_gpu,
    "nested": with_training_state,
    "half": lambda w, path: torch.save({k: v.half() for k, v in w.items()}, path),
    "bfloat": lambda w, path: torch.save({k: v.bfloat16() for k, v in w.items()}, path),
    "wrapped": lambda w, path: torch.save(
        {"state_dict": {f"model.module._orig_mod.{k}": v for k, v in w.items()}}, path
    ),
}


@pytest.mark.parametrize("form", SAVERS)
def test_file_formats(form, tmp_path):
    SAVERS[form](KNOWN.state_dict(), tmp_path / "saved")
    assert similarities(gs.analyze(tmp_path / "saved", activation="square")) == EXPECTED
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64, torch.bool])
def test_the_old_format_keeps_values_and_views(dtype, tmp_path):
    whole = torch.arange(12).to(dtype).reshape(3, 4)
    saved = {"whole": whole, "view": whole.T[1:], "none": whole[:0].clone()}
    torch.save(saved, tmp_path / "old", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_file(tmp_path / "old"), saved, rtol=0, atol=0)


@pytest.mark.parametrize("form", ["torch", "safetensors", "npz", "pickle", "gpu"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.999])
def test_a_truncated_file(form, share, tmp_path):
    SAVERS[form](KNOWN.state_dict(), path := tmp_path / "saved")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(gs.GrokscopeError, match="truncated"):
        gs.analyze(path)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("write", "arguments", "message"),
    [
        (lambda p: p.touch(), [], "is empty"),
        (
            lambda p: p.write_text("version https://git-lfs.github.com/spec/v1\n"),
            [],
            "git lfs pull",
        ),
        (lambda p: p.write_text("<!DOCTYPE html>"), [], "a web page"),
        (lambda p: torch.save({"model": Trap()}, p), [], "save its weights again"),
        (lambda p: p.write_bytes(pickle.dumps(Trap())), [], "could run code"),
        (lambda p: save_npz({"w": np.array([Trap()])}, p), [], "array of objects"),
        (lambda p: p.write_bytes(pickle.dumps(np.array([1, None]))), [], "array of objects"),
        (lambda p: torch.save({"args": argparse.Namespace()}, p), [], "argparse.Namespace"),
        (lambda p: torch.save(nn.Linear(2, 2), p), [], "torch.nn.modules.linear.Linear"),
        (lambda p: torch.save({"epoch": 3}, p), [], "no weights"),
        (lambda p: torch.save({"a": torch.eye(2), "b": torch.ones(5, 3)}, p), [], "b (5, 3)"),
        (lambda p: torch.save(KNOWN.state_dict() | {"x": torch.ones(3)}, p), [], "no layout"),
        (lambda p: torch.save(KNOWN.state_dict() | {"W_U": KNOWN.W_U / 0}, p), [], "W_U hold NaN"),
        (lambda p: torch.save(KNOWN.state_dict(), p), ["--group=S5"], "of order 24, and not in S5"),
        (lambda p: torch.save(KNOWN.state_dict(), p), ["--group=C24"], "multiplies in S4"),
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), ["--group=S5"], "24 elements, but S5"),
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), ["--group=S4"], "fits no group"),
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), [], "fits no group"),
        (lambda p: torch.save(KNOWN.state_dict(), p), ["--hidden=x"], "nn.Module"),
    ],
)
def test_each_mistake_has_its_message(cli, write, arguments, message):
    write(Path("saved"))
    status, out, errors = cli("analyze", "saved", *arguments)
    assert (status, out) == (2, "")
    assert message in errors
    assert not Path("sprung").exists()


def test_the_command_writes_a_report_and_says_what_it_cannot_know(cli):
    torch.save(KNOWN.state_dict(), "saved.pt")
    result = json.loads(
        cli("analyze", "saved.pt", "--activation=square", "--out=page", "--json")[1]
    )
    assert (result["group"], result["accuracy"]) == (
        "S4",
        {"train": None, "test": None, "all": 1, "unleaked": None},
    )
    assert "recovered table" in result["notes"][0]
    assert result["headline"].replace("'", "&#39;") in Path("page/report.html").read_text("utf-8")


class Concatenated(nn.Module):
    def __init__(self, tables=2, spare=0, d=5):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(6 + spare, d) for _ in range(tables))
        self.rest = nn.Sequential(nn.Linear(2 * d, 7), nn.GELU(), nn.Dropout(), nn.Linear(7, 6))

    def forward(self, a, b):
        return self.rest(torch.cat([self.tables[0](a), self.tables[-1](b)], 1))


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.up, self.down = nn.Embedding(6, 4), nn.Linear(4, 9), nn.Linear(9, 6, False)

    def forward(self, pairs):
        self.kept = self.up(self.table(pairs).sum(1))
        return self.down(self.kept.relu()).log_softmax(-1)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (Concatenated, [*all_pairs(6).T]),
        (lambda: Concatenated(tables=1, spare=1), [*all_pairs(6).T]),
        (Summed, [all_pairs(6)]),
        (
            lambda: nn.Sequential(nn.Linear(12, 6), nn.ReLU(), nn.Linear(6, 6)),
            [nn.functional.one_hot(all_pairs(6)).flatten(1).float()],
        ),
    ],
)
def test_a_users_mlp_is_opened_up_and_left_as_it_was(make, inputs):
    module = make()
    logits = module.eval()(*inputs).detach()
    before = {name: w.clone() for name, w in module.train().state_dict().items()}
    study = gs.study(module, group="S3", as_is=True)
    assert similarities(study.analysis) == pytest.approx(
        similarities(gs.analyze(logits, group="S3", as_is=True)), abs=1e-6
    )
    assert len(study.circuit.ablate(gs.remove("sign", at="embeddings"))) == 1
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(w.requires_grad for w in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize(
    "rename",
    [
        lambda w: {"W_a": KNOWN.W_a, "W_b": KNOWN.W_b, "W_U": w["W_U"]},
        lambda w: {
            "lembed.weight": w["W_left"],
            "rembed.weight": w["W_right"],
            "linear.weight": w["W_in"].T,
            "unembed.weight": w["W_U"].T,
            "unembed.bias": torch.ones(24),
        },
        lambda w: {"out": w["W_U"].T, "emb": w["W_left"], "mix": w["W_in"]},
        lambda w: {"0.weight": torch.cat([KNOWN.W_a, KNOWN.W_b]).T, "2.weight": w["W_U"].T},
    ],
)
def test_layouts_of_bare_weights(rename):
    result = gs.analyze(rename(KNOWN.state_dict()), group=S4, activation="square")
    assert similarities(result) == EXPECTED
    assert result.table().W_a.sum() == pytest.approx(1)


def test_an_activation_is_assumed_aloud_and_given_up_if_it_does_not_fit(grokked):
    assert "taken to be relu" in str(gs.analyze(grokked.model.state_dict(), group="A5"))
    weights = weights_of(gs.build_mlp("C7", "freq_1"))
    # With these, each pair of neurons still makes a product only if they are squares.
    weights["W_in"][:4] *= 9
    weights["W_in"], weights["b_in"] = np.c_[weights["W_in"], -weights["W_in"]], np.full(32, 30.0)
    weights["W_U"] = np.r_[weights["W_U"], weights["W_U"]]
    assert "taken to be square" in str(gs.analyze(weights, group="C7"))


def test_a_transformers_template_and_offsets():
    model = perturbed(gs.Transformer(9, n_ctx=4, d_model=8, d_head=2, d_mlp=5))
    a, b = all_pairs(6).T + 3
    logits = model(torch.stack([a, 0 * a + 2, b, 0 * a], 1))[:, -1, 1:7]
    hints = {"template": "a 2 b 0", "input_offset": 3, "output_offset": 1}
    expected = similarities(gs.analyze(logits, group="S3", as_is=True))
    for form in model.state_dict(), lambda tokens: model(tokens):
        found = gs.analyze(form, group="S3", as_is=True, **hints)
        assert similarities(found) == pytest.approx(expected)


def test_a_two_hidden_layer_mlp_from_scratch():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = [nn.Linear(32, 64), nn.ReLU(inplace=True), nn.Linear(64, 48), nn.ReLU()]
        model = nn.Sequential(nn.Embedding(13, 16), nn.Flatten(), *layers, nn.Linear(48, 13))
    pairs, optimizer = all_pairs(13), torch.optim.AdamW(model.parameters(), 0.01, weight_decay=1)
    checkpoints = {}
    for step in range(400):
        if step % 133 == 0:
            checkpoints[step] = {name: w.clone() for name, w in model.state_dict().items()}
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pairs), pairs.sum(1) % 13).backward()
        optimizer.step()

    study = gs.study(model, checkpoints=checkpoints)
    result = study.analysis
    assert (result.group, result.accuracy.all, result.explained) == ("C13", 1, True)
    assert len(study.circuit.neurons().table()) == 48
    assert result.table().notna().all().all()
    assert study.history.all_accuracy.iloc[0] < 0.2 < study.history.all_accuracy.iloc[-1]
    early = gs.analyze(model, hidden="3")
    assert (early.loss.restricted, sum(len(c.neurons) for c in early.clusters)) == (None, 64)
    assert "not linear in the hidden layer" in str(early)
    with pytest.raises(gs.GrokscopeError, match="It has: 0, 1, 2"):
        gs.analyze(model, hidden="mlp")


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs: KNOWN(pairs),
        lambda a, b: KNOWN(torch.stack([a, b], 1)).numpy(),
        KNOWN(all_pairs(24)),
        KNOWN(all_pairs(24)).reshape(24, 24, 24).numpy(),
    ],
)
def test_callables_and_logits(form, tmp_path):
    study = gs.study(form)
    assert similarities(study.analysis) == EXPECTED
    assert study.analysis.explained
    assert "No hidden layer is known" in study.write_report(tmp_path).read_text("utf-8")
    with pytest.raises(gs.GrokscopeError, match="cannot be ablated"):
        study.circuit.ablate(gs.remove(neurons=[0]))


def test_a_callable_that_takes_none_of_the_forms():
    with pytest.raises(gs.GrokscopeError, match="Wrap it"):
        gs.analyze(lambda: None)


def logits_of(table):
    return np.eye(len(table))[table]


def table_of(permutations):
    index = {p: i for i, p in enumerate(permutations)}
    return np.array([[index[tuple(b[i] for i in a)] for b in permutations] for a in permutations])


LEXICOGRAPHIC = [*itertools.permutations(range(4))]
EVEN_FIRST = sorted(LEXICOGRAPHIC, key=lambda p: np.linalg.det(np.eye(4)[[*p]]) < 0)


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("S4", table_of(LEXICOGRAPHIC), "in lexicographic order."),
        ("S4", table_of(LEXICOGRAPHIC).T, "lexicographic order, with the product transposed"),
        ("S4", table_of(EVEN_FIRST), "even permutations first"),
        ("S4", S4.table.T, "own order, with the product transposed"),
        ("A5", table_of([*map(tuple, AlternatingGroup(5).generate(af=True))]), "SymPy's order"),
        ("D11", table_of([*map(tuple, DihedralGroup(11).generate(af=True))]), "It fits in"),
    ],
)
def test_a_memoriser_fits_in_a_known_order(name, table, words):
    rng = np.random.default_rng(0)
    seen = rng.random(table.shape) < 0.5
    logits = logits_of(np.where(seen, table, rng.integers(len(table), size=table.shape)))
    alone, with_split = (gs.analyze(logits, group=name, train_split=s) for s in (None, seen))
    assert (alone.outcome, with_split.outcome) == ("memorised", "memorised")
    assert words in alone.notes[0]
    assert with_split.accuracy.train == 1


@pytest.mark.parametrize("operation", [np.add, np.subtract, lambda a, b: b - a + 3])
def test_natural_labels_keep_their_frequencies(operation):
    a, b, c = np.ogrid[:17, :17, :17]
    result = gs.analyze(np.cos(2 * np.pi * 5 * (operation(a, b) - c) / 17))
    assert (result.group, result.key_irreps) == ("C17", ["freq_5"])
    assert "automorphisms" not in str(result)
    assert ("subtraction" in str(result)) == (operation is not np.add)


@given(st.sampled_from(["S4", "SL(2,3)", "C5xC5", "D17", "A5"]), SEEDS, st.sampled_from([0, 0.03]))
def test_any_shuffled_table_is_mended(name, seed, noise):
    table, rng = gs.group(name).table, np.random.default_rng(seed)
    left, right, out = (rng.permutation(len(table)) for _ in range(3))
    latin = out[table[left][:, right]]
    wrong = np.where(
        rng.random(table.shape) < noise, rng.integers(len(table), size=table.shape), latin
    )
    assert np.array_equal(mend(wrong), latin)


def test_separate_vocabularies():
    left, right, out = (np.random.default_rng(seed).permutation(24) for seed in range(3))
    weights = {"W_a": KNOWN.W_a[left], "W_b": KNOWN.W_b[right], "W_U": KNOWN.W_U[:, out]}
    study = gs.study(weights, activation="square")
    assert similarities(study.analysis) == EXPECTED
    assert study.analysis.table().hidden_ab.to_numpy() == pytest.approx(
        gs.analyze(KNOWN).table().hidden_ab.to_numpy()
    )
    assert study.circuit.ablate(gs.keep("standard", at="embeddings")).all_accuracy.item() == 1


def test_an_unnamed_group_is_analysed_and_a_quasigroup_is_not():
    group = gs.group("(1 2 3), (4 5 6), (1 2)(4 5)")
    result = gs.analyze(logits_of(group.table))
    assert (result.order, result.accuracy.all) == (18, 1)
    assert "no familiar name" in str(result)
    loop = np.array(
        [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]]
    )
    with pytest.raises(gs.GrokscopeError, match="fits no group"):
        gs.analyze(logits_of(loop))


def test_forms_of_a_train_split(tmp_path):
    mask = np.random.default_rng(0).random((24, 24)) < 0.3
    pairs, logits = np.argwhere(mask), logits_of(np.where(mask, S4.table, 0))
    np.save(tmp_path / "mask.npy", mask)
    np.savetxt(tmp_path / "pairs.csv", pairs, "%d", ",", header="a,b", comments="")
    np.savetxt(tmp_path / "swapped.csv", pairs[:, ::-1], "%d", ",", header="b,a", comments="")
    (tmp_path / "indices.json").write_text(json.dumps(np.flatnonzero(mask).tolist()))
    expected = gs.analyze(logits, group=S4, train_split=mask).accuracy
    assert expected.test < 0.1 < expected.train == 1
    for split in pairs, torch.tensor(mask).flatten(), {*map(tuple, pairs)}, *tmp_path.iterdir():
        assert gs.analyze(logits, group=S4, train_split=split).accuracy == expected
    for text, message in ("a,b\nn/a,0\n1,2", "row 2"), ("a,b\n0,\n1,", "fewer columns"):
        (tmp_path / "bad.csv").write_text(text)
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(logits, group=S4, train_split=tmp_path / "bad.csv")
    for split, message in [(mask[1:], "does not fit"), (pairs + 1, "holds 24"), ([0.5], "whole")]:
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(logits, group=S4, train_split=split)


def test_a_runs_snapshots_as_foreign_checkpoints_give_its_curves(grokked, tmp_path):
    steps = grokked.snapshot_steps[::8]
    for step in steps:
        torch.save(grokked.snapshot(step).state_dict(), tmp_path / f"seed1_step{step}.pt")
    study = gs.study(
        grokked.model, group="A5", train_split=grokked.train_mask, checkpoints=tmp_path
    )
    assert np.allclose(study.progress, grokked.progress.query("step in @steps"))
    assert np.allclose(study.history, grokked.history.query("step in @steps"), rtol=1e-3)

    states = [grokked.snapshot(step).state_dict() for step in steps]
    bundle = {
        "model": grokked.model.state_dict(),
        "checkpoints": states,
        "checkpoint_epochs": steps,
    }
    assert gs.study(bundle).progress.step.tolist() == steps
    with pytest.raises(gs.GrokscopeError, match="checkpoint of step 0"):
        gs.analyze(grokked.model, checkpoints=[gs.MLP(7)])
