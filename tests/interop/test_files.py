"""Checkpoint files, and the settings that lie beside them."""

import argparse
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import similarities
from interop.support import EXPECTED, KNOWN
from torch import nn

import grokscope as gs
from grokscope.interop.files import read_file
from grokscope.interop.settings import beside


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
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), ["--group=S5"], "24 elements, but S5"),
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), ["--group=S4"], "fits no group"),
        (lambda p: torch.save(gs.MLP(24).state_dict(), p), [], "No task was recognised"),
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
    assert "inferred from the model's own answers" in result["headline"]
    assert result["headline"].replace("'", "&#39;") in Path("page/report.html").read_text("utf-8")


def test_objects_beside_the_weights_are_skipped_but_their_settings_are_read(cli):
    config = argparse.Namespace(act_fn="Quad")
    torch.save({"model": KNOWN.state_dict(), "config": config, "trap": Trap()}, "saved.pt")
    notes = " ".join(gs.analyze("saved.pt").notes)
    assert "taken to be square" in notes
    assert "not run or loaded: " in notes
    assert "argparse.Namespace" in notes
    assert not Path("sprung").exists()


@pytest.mark.parametrize("save", [torch.save, lambda x, path: path.write_bytes(pickle.dumps(x))])
def test_odd_arrays_beside_the_weights_do_no_harm(save, tmp_path):
    logs = np.array([]), np.fft.fft([1.0, 2.0]), np.array([{}, None]), np.datetime64("2020")
    save(
        {"model": KNOWN.state_dict(), **{f"log{i}": x for i, x in enumerate(logs)}}, tmp_path / "f"
    )
    assert similarities(gs.analyze(tmp_path / "f", activation="square")) == EXPECTED


def test_a_file_without_checksums_is_read_and_one_with_a_wrong_one_is_not(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(KNOWN.state_dict(), path := tmp_path / "saved.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    torch.testing.assert_close(read_file(path), dict(KNOWN.state_dict()), rtol=0, atol=0)
    torch.save({"w": torch.ones(99)}, path)
    path.write_bytes(path.read_bytes().replace(b"\0\0\x80?" * 9, bytes(36), 1))
    with pytest.raises(gs.GrokscopeError, match="damaged"):
        read_file(path)


FIRST, SECOND = torch.cat([KNOWN.W_a, KNOWN.W_b]).numpy(), KNOWN.W_U.numpy()
LAYERS = {"Dense_0": {"kernel": FIRST, "bias": 0 * FIRST[0]}, "Dense_1": {"kernel": SECOND}}


@pytest.mark.parametrize(
    "tree",
    [
        {"params": LAYERS},
        {"state": {"params": LAYERS, "opt_state": {"mu": {"params": LAYERS}}, "step": 9}},
        {"mlp/~/linear_0": {"w": FIRST, "b": 0 * FIRST[0]}, "mlp/~/linear_1": {"w": SECOND}},
        {"params": [(FIRST, 0 * FIRST[0]), (SECOND, 0 * SECOND[0])]},
    ],
)
def test_a_tree_of_layers_is_one_model(tree):
    assert similarities(gs.analyze(tree, activation="square")) == EXPECTED


def test_every_array_of_an_equinox_file_is_read(tmp_path):
    with (tmp_path / "model.eqx").open("wb") as file:
        for leaf in FIRST.T, 0 * FIRST[0], SECOND.T, 24:
            np.save(file, leaf)
    assert similarities(gs.analyze(tmp_path, activation="square")) == EXPECTED


def test_settings_are_found_by_content_and_tied_to_their_checkpoint(tmp_path):
    for name, activation in ("a1", "gelu"), ("b2", "silu"):
        (tmp_path / f"model_{name}.pt").touch()
        (tmp_path / f"{name}.json").write_text(json.dumps({"train": {"act_fn": activation}}))
    (tmp_path / "cfg.json").write_text('{"seed": 1}')
    (tmp_path / "broken.json").write_text("{")

    def found(name):
        path, values = beside(tmp_path / name, KNOWN.state_dict()) or (None, None)
        return path and (path.name, values)

    assert found("model_b2.pt") == ("b2.json", {"activation": "silu"})
    assert found("model_c3.pt") is None
    (tmp_path / "args.json").write_text('{"n_heads": 2, "d_model": 999}')
    assert found("model_c3.pt") is None
    (tmp_path / "args.json").write_text('{"n_heads": 2}', "utf-16")
    assert found("model_c3.pt") == ("args.json", {"heads": 2})


def test_a_folder_with_someone_elses_cfg_json_and_a_split_in_its_file(tmp_path):
    saved = {"model": KNOWN.state_dict(), "train_indices": torch.arange(100)}
    torch.save(saved, tmp_path / "model.pt")
    (tmp_path / "cfg.json").write_text('{"group": "s4", "activation": "square"}')
    result = gs.analyze(tmp_path)
    assert (result.group, result.accuracy.train) == ("S4", 1)
    assert "Its settings are read from cfg.json." in result.notes
    (tmp_path / "cfg.json").write_text('{"activation": "solu"}')
    with pytest.raises(gs.GrokscopeError, match=r"^Could not reconstruct this model.*solu"):
        gs.analyze(tmp_path)
