"""Folders and state dicts give their model's accuracy, or a question."""

import json
import sys

import numpy as np
import pytest
import torch
from gpts import GPT, TOKENS, built, examples
from safetensors.torch import save_file

import grokscope as gs


def accuracy(model, given, **hints):
    return gs.analyze(model, task=gs.sequences(**given), **hints).accuracy.all


def save_as_gpt2(model, folder, **config):
    """GPT-2 stores the matrices of its blocks as (inputs, outputs)."""
    weights = {
        name: (w.T if ".h." in name and w.ndim == 2 else w).contiguous()
        for name, w in model.state_dict().items()
    }
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "gpt2", "n_head": 3, "tie_word_embeddings": False} | config
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_gpt2_folder_needs_no_library(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    model = built(GPT, is_nano=False)
    folder = save_as_gpt2(model, tmp_path / "gpt2")
    (folder / "training_args.bin").write_bytes(b"never read")
    np.savez(tmp_path / "examples.npz", **examples(model.logits, wrong=30))
    for path in folder, folder / "model.safetensors":
        status, output, _ = cli("analyze", str(path), "--task", "examples.npz", "--json")
        assert (status, json.loads(output)["accuracy"]["all"]) == (0, 0.85)
    status, _, error = cli("analyze", str(folder))
    assert (status, "--task examples.npz" in error) == (2, True)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"activation_function": "mish"}, "pip install transformers"),
        ({"model_type": "llama", "architectures": ["LlamaForCausalLM"]}, "pip install"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
    ],
)
def test_a_folder_is_never_approximated(config, words, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    model = built(GPT, is_nano=False)
    with pytest.raises(gs.GrokscopeError, match=words):
        accuracy(save_as_gpt2(model, tmp_path, **config), examples(model.logits))


def test_checkpoints_in_a_trainers_folders(tmp_path):
    model = built(GPT, is_nano=False)
    task, final = gs.sequences(**examples(model.logits)), save_as_gpt2(model, tmp_path)
    save_as_gpt2(model, tmp_path / "checkpoint-1000")
    model.lm_head.weight.neg_()
    save_as_gpt2(model, tmp_path / "checkpoint-500")
    history = gs.study(final, task=task, checkpoints=final).history
    assert history[["step", "all_accuracy"]].to_numpy().tolist() == [[500, 0], [1000, 1]]


@pytest.mark.parametrize("is_nano", [False, True])
def test_the_heads_are_asked_for_unless_they_are_recorded(is_nano, tmp_path):
    model = built(GPT, is_nano=is_nano)
    given, weights = examples(model.logits, wrong=30), model.state_dict()
    with pytest.raises(gs.GrokscopeError, match=r"(?s)--heads 1: .*--heads 3: 85\.0% right"):
        accuracy(weights, given)
    given = examples(model.logits)
    compiled = {f"_orig_mod.{name}": w for name, w in weights.items()}
    torch.save({"model": compiled, "model_args": {"n_head": 3}}, tmp_path / "ckpt.pt")
    assert accuracy(tmp_path / "ckpt.pt", given) == 1
    assert accuracy(weights, given, heads=3) == 1


def test_weights_with_no_mask_are_read_so():
    sizes = {"n_ctx": 9, "d_model": 12, "heads": 2, "d_head": 6, "d_mlp": 0, "layer_norm": True}
    model = built(gs.Transformer, TOKENS, causal=False, **sizes)
    result = gs.analyze(model.state_dict(), task=gs.sequences(**examples(model)))
    assert (result.accuracy.all, "no mask" in result.details) == (1, True)


def test_unknown_weights_are_refused():
    weights = {"a.weight": torch.ones(TOKENS, 4), "b.weight": torch.ones(4, TOKENS)}
    with pytest.raises(gs.GrokscopeError, match="pass the module itself"):
        accuracy(weights, examples(lambda x: torch.eye(TOKENS)[x]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("copy_half_trained", 0.35), ("binary_majority", 1), ("dyck_depth_2", 1), ("abcde", 1)],
)
def test_published_models(name, expected, published):
    folder = published / "sequences" / name
    assert gs.analyze(folder, task=folder / "examples.npz").accuracy.all == expected


_SMALL = {"vocab_size": TOKENS, "hidden_size": 16, "num_hidden_layers": 2}
_SMALL |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
_ATTENTION = {"num_attention_heads": 2, "intermediate_size": 24}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "config", "is_ours"),
    [
        ("gpt2", {"n_head": 2, "n_inner": 16, "activation_function": "relu"}, True),
        ("gpt2", {"n_head": 4, "scale_attn_by_inverse_layer_idx": True}, True),
        ("gpt2", {"n_head": 1, "scale_attn_weights": False, "layer_norm_epsilon": 0.1}, True),
        ("gpt2", {"n_head": 2, "activation_function": "mish"}, False),
        ("llama", _ATTENTION, False),
        ("gpt_neox", _ATTENTION, False),
        ("mamba", {"state_size": 4}, False),
    ],
)
def test_against_transformers(kind, config, is_ours, tmp_path, capsys):
    transformers = pytest.importorskip("transformers")
    settings = transformers.AutoConfig.for_model(kind, **_SMALL, **config)
    model = built(transformers.AutoModelForCausalLM.from_config, settings)
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    given = examples(lambda tokens: model(tokens).logits, wrong=30)
    tokens = torch.from_numpy(given["tokens"])
    capsys.readouterr()
    for source in tmp_path, model:
        study = gs.study(source, task=gs.sequences(**given))
        read = study.analysed.subject.model
        assert (study.analysis.accuracy.all, type(read) is gs.Transformer) == (0.85, is_ours)
        torch.testing.assert_close(read(tokens), model(tokens).logits, atol=1e-3, rtol=1e-3)
    assert capsys.readouterr().out == ""


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["causal", "bidirectional"])
def test_against_transformer_lens(direction, monkeypatch):
    pytest.importorskip("transformer_lens")
    from grokscope.models import transformer

    def build(config, weights, plain=transformer.lens_transformer):
        return plain(config | {"attention_dir": direction}, weights)

    monkeypatch.setattr(transformer, "lens_transformer", build)
    sizes = {"n_ctx": 9, "d_model": 12, "heads": 2, "d_head": 6, "d_mlp": 0, "layer_norm": True}
    model = built(gs.Transformer, TOKENS, layers=2, bias=True, **sizes).to_transformer_lens()
    study = gs.study(model, task=gs.sequences(**examples(model, wrong=30)))
    assert study.analysis.accuracy.all == 0.85
    assert study.analysed.subject.model.variant.causal == (direction == "causal")
    assert accuracy(model.state_dict(), examples(model)) == 1
