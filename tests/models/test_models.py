"""Hooks, the folded fast paths, and TransformerLens."""

import pytest
import torch
from helpers import all_pairs, perturbed, python, similarities
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.models.folded import Prompt, fold, freeze, random_inputs

SMALL = {"d_model": 12, "heads": 2, "d_head": 4}
TOKENS = torch.randint(9, (5, 4), generator=torch.Generator().manual_seed(0))


@given(
    layers=st.integers(0, 2),
    d_mlp=st.sampled_from([0, 7]),
    layer_norm=st.booleans(),
    bias=st.booleans(),
    n_ctx=st.sampled_from([None, 4]),
    tokens=st.sampled_from([("a", "b", 0), ("b", 1, "a", 0), ("a", "b")]),
)
def test_a_folded_transformer_has_the_plain_logits_and_gradients(tokens, **settings):
    model = perturbed(gs.Transformer(9, **SMALL, **settings)).requires_grad_()
    a, b = all_pairs(6).T
    columns = [{"a": a + 2, "b": b + 2}.get(token, token) + 0 * a for token in tokens]
    plain = model(torch.stack(columns, 1))[:, -1, 1:7]
    fast = fold(model, Prompt((6, 6), 6, tokens, input_offset=2, output_offset=1)).run(a, b).logits
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sin().sum(), [*model.parameters()]) for x in (fast, plain))
    )


def test_a_transformer_cannot_see_the_future():
    model = gs.Transformer(9, n_ctx=4, layers=2)
    torch.testing.assert_close(model(TOKENS)[:, :2], model(TOKENS[:, :2]))


def test_hooks_read_and_edit_and_leave_nothing_behind():
    model, pairs = gs.MLP(5), all_pairs(5)
    logits, cache = model.run_with_cache(pairs)
    assert [*cache] == ["hook_embed", "hook_pre", "hook_post"]
    torch.testing.assert_close(cache["hook_post"] @ model.W_U, logits)
    doubled = model.run_with_hooks(pairs, fwd_hooks=[("hook_pre", lambda x, hook: 2 * x)])
    torch.testing.assert_close(doubled, 2 * logits)
    with pytest.raises(gs.GrokscopeError, match="hook_embed, hook_pre"):
        model.run_with_hooks(
            pairs, fwd_hooks=[("hook_pre", lambda x, hook: 0 * x), ("post", print)]
        )
    assert torch.equal(model(pairs), logits)


def test_without_transformer_lens_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("grokscope.models.lens.version", lambda _: "2.18.0")
    with pytest.raises(gs.GrokscopeError, match="pip install"):
        gs.MLP(5).to_transformer_lens()


LENS = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::(?!grokscope)")]


class TestTransformerLens:
    pytestmark = LENS

    @pytest.mark.parametrize("layer_norm", [False, True])
    @pytest.mark.parametrize(
        "settings",
        [
            {"d_mlp": 7, "n_ctx": 4},
            {"d_mlp": 0, "n_ctx": None, "bias": True},
            {"d_mlp": 7, "n_ctx": 4, "layers": 2, "bias": True, "activation": "gelu"},
            {"n_ctx": 4, "layers": 0},
        ],
    )
    def test_an_exported_transformer_is_equal(self, layer_norm, settings):
        model = perturbed(
            gs.Transformer(9, layer_norm=layer_norm, **SMALL, **settings), 0.1
        ).float()
        before = torch.get_rng_state()
        exported = model.to_transformer_lens()
        assert torch.equal(torch.get_rng_state(), before)
        (logits, cache), (theirs, their_cache) = (
            m.run_with_cache(TOKENS) for m in (model, exported)
        )
        torch.testing.assert_close(theirs, logits, atol=1e-5, rtol=0)
        for name in cache:
            if not name.endswith("attn_scores"):  # version 4.5 holds the pattern there
                torch.testing.assert_close(
                    their_cache[name], cache[name], atol=1e-5, rtol=0, msg=name
                )

    def test_an_exported_mlp_is_equal(self):
        model = perturbed(gs.MLP(5, bias=True, activation="square")).float()
        logits, cache = model.to_transformer_lens().run_with_cache(all_pairs(5))
        torch.testing.assert_close((logits, cache), model.run_with_cache(all_pairs(5)))

    @pytest.mark.parametrize("layer_norm", [False, True])
    def test_their_models_and_files_are_accepted(self, layer_norm, tmp_path):
        sizes = {"n_ctx": 3, "d_vocab_out": 6, "d_mlp": 7, "bias": True, "layer_norm": layer_norm}
        model = perturbed(gs.Transformer(7, **SMALL, **sizes)).float()
        exported = model.to_transformer_lens()
        torch.save(exported.state_dict(), tmp_path / "theirs.pt")
        ours = gs.analyze(model, group="S3", as_is=True)
        for theirs, hints in (exported, {}), (tmp_path / "theirs.pt", {"heads": 2}):
            result = gs.analyze(theirs, group="S3", as_is=True, **hints)
            # A module's logits are its own, with its own rounding.
            assert similarities(result) == pytest.approx(similarities(ours), abs=1e-6)
            assert [one.fve for one in result.irreps] == [one.fve for one in ours.irreps]
            assert result.heads == ours.heads


@pytest.mark.slow
def test_the_same_on_transformer_lens_3(tmp_path):
    python(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        tmp_path,
        "transformer-lens==3.9.0",
        "better-abc",
    )
    check = "from transformer_lens import HookedTransformer"
    python("-c", check, PYTHONPATH=tmp_path)
    done = python(
        "-m", "pytest", "-q", "-m", "slow", f"{__file__}::TestTransformerLens", PYTHONPATH=tmp_path
    )
    assert "11 passed" in done.stdout


@pytest.mark.parametrize("sizes", [(4,), (3, 5), (3, 4, 2, 5)])
@pytest.mark.parametrize("shape", [{}, {"layers": 3, "bias": True}, {"shared_embedding": True}])
def test_any_mlp_folds_and_is_rebuilt_from_its_weights(sizes, shape):
    model = perturbed(gs.MLP(6, sizes=sizes, d_model=3, d_mlp=7, **shape))
    inputs, prompt = random_inputs(sizes, 20), Prompt.usual(sizes, 6)
    logits, cache = model.run_with_cache(torch.stack(inputs, 1))
    found = freeze(model, prompt).run(*inputs)
    torch.testing.assert_close(found.logits, logits)
    torch.testing.assert_close(found.hidden, cache.get("hook_post_2", cache["hook_post"]))
    assert len(found.layers) == shape.get("layers", 1)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(
    "variant",
    [
        {"norm_first": False, "sinusoidal": True},
        {"norm_first": False, "final_norm": True, "mlp_bias": True},
        {"causal": False, "attention_rate": 0.3},
        {"attention_rate": 0.3},
        {"attention_scale": 2.0},
    ],
)
def test_any_transformer_folds(variant, layers):
    sizes = {"d_model": 6, "d_head": 2, "d_mlp": 5, "layers": layers, "layer_norm": True}
    model = perturbed(gs.Transformer(7, n_ctx=6, d_vocab_out=4, **sizes, **variant))
    a, b, c = inputs = random_inputs((3, 5, 2), 20)
    tokens = torch.stack([a, 0 * a + 6, b, 0 * a + 6, c, 0 * a + 5], 1)
    found = freeze(model, Prompt.usual((3, 5, 2), 4, operator=True)).run(*inputs)
    torch.testing.assert_close(found.logits, model(tokens)[:, -1])
    plain = gs.Transformer.from_weights(model.state_dict())
    assert not torch.allclose(plain(tokens), model(tokens))


def test_a_frozen_transformer_runs_each_input_once_and_answers_as_if_it_had_not():
    model = perturbed(gs.Transformer(7, n_ctx=3, d_vocab_out=6, layers=2, d_model=8, d_mlp=5))
    cached, plain, counts = freeze(model), fold(model), []
    cached.model.layers[0].mlp.register_forward_hook(lambda _, x, __: counts.append(len(x[0])))
    a, b = random_inputs((6, 6), 300)
    for batch in slice(5), slice(3, 20), slice(None), slice(7):
        ours, theirs = (one.run(a[batch], b[batch]) for one in (cached, plain))
        torch.testing.assert_close(ours, theirs)
        ours.pattern.zero_()
    assert sum(counts[2::3]) == 36
    assert max(counts[::3]) <= 6  # the first position depends on a alone


def test_layer_norm_after_each_sum_is_as_in_pytorch():
    sizes = {"d_model": 6, "heads": 1, "d_head": 6, "d_mlp": 5, "layer_norm": True}
    model = perturbed(gs.Transformer(7, n_ctx=3, norm_first=False, causal=False, **sizes))
    (block,), theirs = model.layers, torch.nn.TransformerEncoderLayer(6, 1, 5, 0, batch_first=True)
    attn, weights = block.attn, {name: 0 * w for name, w in theirs.double().state_dict().items()}
    weights["self_attn.in_proj_weight"] = torch.cat([attn.W_Q, attn.W_K, attn.W_V], 2)[0].T
    weights["self_attn.out_proj.weight"] = attn.W_O[0].T
    weights |= {"linear1.weight": block.mlp.W_in.T, "linear2.weight": block.mlp.W_out.T}
    for i, norm in (1, block.ln1), (2, block.ln2):
        weights |= {f"norm{i}.weight": norm.w, f"norm{i}.bias": norm.b}
    theirs.load_state_dict(weights)
    torch.testing.assert_close(block(model.W_E[None]), theirs(model.W_E[None]))
