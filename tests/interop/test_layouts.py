"""Networks rebuilt from their weights alone."""

import pytest
import torch
from helpers import all_pairs, perturbed, similarities
from interop.support import EXPECTED, KNOWN, S4, logits_on
from torch import nn

import grokscope as gs
from grokscope.interop.prompts import Shape
from grokscope.interop.reading import Reader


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


def test_a_transformers_template_and_offsets():
    model = perturbed(gs.Transformer(9, n_ctx=4, d_model=8, d_head=2, d_mlp=5))
    a, b = all_pairs(6).T + 3
    logits = model(torch.stack([a, 0 * a + 2, b, 0 * a], 1))[:, -1, 1:7]
    hints = {"template": "a 2 b 0", "input_offset": 3, "output_offset": 1}
    expected = similarities(gs.analyze(logits, group="S3", as_is=True))
    for form in model.state_dict(), lambda tokens: model(tokens):
        found = gs.analyze(form, group="S3", as_is=True, **hints)
        assert similarities(found) == pytest.approx(expected)


def distance(network, logits):
    expected = logits.double() - logits.double().mean(1, keepdim=True)
    return float((logits_on(network, network.classes) - expected).norm() / expected.norm())


def has_exact_reading(weights, logits, order, **details):
    """Whether some layout of these weights gives the logits, with these details chosen."""
    for layout in Reader(weights, {})._layouts(Shape((order, order), order)):
        usual = {name: values[0] for name, values in layout.options.items()} | details
        for tokens in layout.options["tokens"]:
            if distance(layout.build(layout.source, usual | {"tokens": tokens}), logits) < 1e-5:
                return True
    return False


class PowersBlock(nn.Module):
    def __init__(self):
        super().__init__()
        heads = [{f"W{x}": nn.Linear(8, 4, False) for x in "qkv"} for _ in range(2)]
        parts = {
            "attn_heads": nn.ModuleList(map(nn.ModuleDict, heads)),
            "Wo": nn.Linear(8, 8, False),
        }
        self.self_attn = nn.ModuleDict(parts)
        ffn = nn.Sequential(nn.Linear(8, 12, False), nn.ReLU(), nn.Linear(12, 8, False))
        self.ffn = nn.ModuleDict({"ffn": ffn})
        self.self_attn_norm, self.ffn_norm = nn.LayerNorm(8), nn.LayerNorm(8)

    def forward(self, x):
        attend = nn.functional.scaled_dot_product_attention
        z = [attend(h.Wq(x), h.Wk(x), h.Wv(x), is_causal=True) for h in self.self_attn.attn_heads]
        x = self.self_attn_norm(x + self.self_attn.Wo(torch.cat(z, -1)))
        return self.ffn_norm(x + self.ffn.ffn(x))


@pytest.mark.slow
def test_the_layout_and_tokens_of_power_et_al():
    model = nn.ModuleDict({"embedding": nn.Embedding(239, 8), "linear": nn.Linear(8, 239, False)})
    model["decoder"] = nn.ModuleDict({"blocks": nn.Sequential(PowersBlock(), PowersBlock())})
    model.register_buffer("position_encoding", torch.randn(50, 8))
    model.register_buffer("self_attn_mask", torch.ones(50, 50).tril())
    a, b = all_pairs(97).T + 22
    x = perturbed(model).embedding(torch.stack([0 * a, a, 0 * a + 2, b, 0 * a + 1], 1))
    logits = model.linear(model.decoder.blocks(x + model.position_encoding[:5]))[:, -1, 22:119]
    saved = {"state_dict": {f"transformer.{k}": w for k, w in model.state_dict().items()}}
    assert has_exact_reading(saved, logits, 97)


def test_numbered_blocks_of_multihead_attention_with_a_final_norm_among_them():
    def block():
        ffn = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8))
        norms = {name: nn.LayerNorm(8) for name in ("self_attn_norm", "ffn_norm")}
        return nn.ModuleDict({"self_attn": nn.MultiheadAttention(8, 2), "ffn": ffn, **norms})

    model = nn.ModuleDict(
        {"model": nn.Sequential(block(), block(), nn.LayerNorm(8), nn.Linear(8, 9))}
    )
    model.update(
        {"token_embeddings": nn.Embedding(9, 8), "position_embeddings": nn.Embedding(5, 8)}
    )
    a, b = all_pairs(7).T
    x = perturbed(model).token_embeddings(torch.stack([a, 0 * a + 8, b, 0 * a + 7]))
    x = x + model.position_embeddings.weight[:4, None]
    for one in model.model[:2]:
        mask = torch.ones(4, 4, dtype=torch.bool).triu(1)
        x = one.self_attn_norm(x + one.self_attn(x, x, x, attn_mask=mask)[0])
        x = one.ffn_norm(x + one.ffn(x))
    logits = model.model[2:](x)[-1, :, :7]
    assert has_exact_reading(
        model.state_dict(), logits, 7, heads=2, activation="gelu", norm_first=False
    )
    assert not has_exact_reading(model.state_dict(), logits, 7, heads=2, activation="gelu")


def test_blended_attention_and_a_vocabulary_for_each_input():
    variant = {"causal": False, "attention_rate": 0.3}
    model = gs.Transformer(14, n_ctx=2, d_vocab_out=7, layers=2, d_model=8, d_mlp=6, **variant)
    logits = perturbed(model)(all_pairs(7) + torch.tensor([0, 7]))[:, -1]
    assert has_exact_reading(model.state_dict(), logits, 7, **variant)


def test_a_buffer_is_named_as_ignored_but_a_learned_tensor_is_never_left_out():
    weights = {"mlp.first": torch.cat([KNOWN.W_a, KNOWN.W_b]), "mlp.second": KNOWN.W_U}
    noise = torch.randn(24, 24, generator=torch.Generator().manual_seed(0))
    mask = torch.full((3, 3), -torch.inf).triu(1)
    result = gs.analyze(
        weights | {"mlp.basis": torch.linalg.qr(noise).Q, "mlp.future": mask}, activation="square"
    )
    assert similarities(result) == EXPECTED
    assert "are ignored: basis, future." in result.details
    for extra in noise, noise[0, :5], torch.tensor(0.37):
        with pytest.raises(gs.GrokscopeError, match=r"^Could not reconstruct this model\."):
            gs.analyze(weights | {"mlp.extra": extra}, group="S4", activation="square")


def test_a_wrong_forward_pass_is_never_a_verdict_on_the_network():
    """Half of its answers are right, which a memoriser's are too, but not by level margins."""
    weights = {"W_a": KNOWN.W_a, "W_b": KNOWN.W_b, "W_U": KNOWN.W_U}
    noise = torch.randn(KNOWN.W_U.shape, generator=torch.Generator().manual_seed(0))
    weights["W_U"] = KNOWN.W_U + 1.2 * KNOWN.W_U.std() * noise
    accuracy = gs.analyze(weights, group="S4", activation="square").accuracy.all
    assert 0.3 < accuracy < 0.9
    with pytest.raises(gs.GrokscopeError, match=r"(?s)^Could not reconstruct.*analyze\(model\)"):
        gs.analyze(weights, group="S4")


def test_weights_of_several_networks_ask_which():
    one, blank = KNOWN.state_dict(), {k: 0 * w for k, w in KNOWN.state_dict().items()}
    stacked = {name: torch.stack([blank[name], w]) for name, w in one.items()}
    listed = {f"nets.{i}.{k}": w for i, net in enumerate([blank, one]) for k, w in net.items()}
    for weights in stacked, listed:
        with pytest.raises(gs.GrokscopeError, match="instance=0 to instance=1"):
            gs.analyze(weights)
        assert similarities(gs.analyze(weights, instance=1, activation="square")) == EXPECTED
    alone = {name: w[None] for name, w in one.items()}
    assert similarities(gs.analyze(alone, activation="square")) == EXPECTED


def test_three_inputs_of_different_sizes():
    model = perturbed(gs.MLP(5, sizes=(3, 4, 6), d_model=4, d_mlp=7, layers=2, bias=True))
    inputs = torch.cartesian_prod(*map(torch.arange, (3, 4, 6)))
    table = model(inputs).argmax(1).reshape(3, 4, 6).numpy()
    table[0, 0, 0] = 4  # so that the table has all five classes
    for form in model, model.state_dict():
        reader = Reader(form, {"as_is": True})
        network = reader.settle(reader.likeliest(Shape(table.shape, 5)), table, None).network
        torch.testing.assert_close(network.run(*inputs.T).logits, model(inputs))
