"""A mechanism needs evidence from inside the network, wherever in it the answer arises."""

import numpy as np
import pytest
import torch
from analyses.irreps.support import analysed
from torch import nn

import grokscope as gs
from grokscope.interop.black_box import as_network
from grokscope.models.folded import freeze

P = 17
ANGLES = 2 * torch.pi * torch.arange(P)[:, None] * torch.tensor([3, 4, 7]) / P
CIRCLES = torch.cat([ANGLES.cos(), ANGLES.sin()], 1)
SUMS = (torch.arange(P)[:, None] + torch.arange(P)).flatten() % P
USED = ["freq_3", "freq_4", "freq_7"]


def linear(weights):
    layer = nn.Linear(*weights.shape[::-1], bias=False)
    layer.weight.data = weights.clone()
    return layer


class Lookup(nn.Module):
    """Stores the circles of each pair's sum, and reads them out through a hidden layer."""

    def __init__(self, has_decoy):
        super().__init__()
        self.rows = nn.Embedding.from_pretrained(torch.cat([CIRCLES, -CIRCLES], 1)[SUMS])
        self.out = linear(4 * torch.cat([CIRCLES, -CIRCLES], 1))
        self.decoy = nn.Embedding.from_pretrained(CIRCLES) if has_decoy else None

    def forward(self, x):
        unused = 0 if self.decoy is None else 0 * self.decoy(x).sum((1, 2))[:, None]
        return self.out(self.rows(x[:, 0] * P + x[:, 1]).relu()) + unused


class Bypass(nn.Module):
    """Multiplies the circles beside its neurons, which add the share `twin` of the same answer."""

    def __init__(self, twin=0.0):
        super().__init__()
        self.embed, self.out = nn.Embedding.from_pretrained(CIRCLES), linear(4 * CIRCLES)
        noise = torch.randn(12, 12, generator=torch.Generator().manual_seed(0))
        self.up, self.down = linear(noise), linear(0.01 * noise[:6])
        if twin:
            self.up = linear(torch.cat([torch.eye(6), -torch.eye(6)]))
            self.down = linear(twin * self.up.weight.data.T)
        self.twin = twin

    def forward(self, x):
        both = self.embed(x)
        z = torch.complex(both[..., :3], both[..., 3:]).prod(1)
        product = torch.cat([z.real, z.imag], 1)
        side = self.up(product if self.twin else both.flatten(1)).relu()
        return self.out(product + self.down(side))


def boxed(module):
    return as_network(module.requires_grad_(False), (P, P), P)


def one_neuron_for_each_pair():
    eye = torch.eye(P)
    weights = {"W_left": eye.repeat_interleave(P, 1), "W_right": eye.repeat(1, P)}
    weights |= {"W_in": torch.eye(P * P).repeat(2, 1), "b_in": -torch.ones(P * P)}
    return freeze(gs.MLP.from_weights(weights | {"W_U": 4 * CIRCLES[SUMS] @ CIRCLES.T}))


LOOKUPS = [
    (lambda: boxed(Lookup(has_decoy=False)), "opaque"),
    (lambda: boxed(Lookup(has_decoy=True)), "unread"),
    (one_neuron_for_each_pair, "lookup"),
]


@pytest.mark.parametrize(("network", "obstacle"), LOOKUPS)
def test_stored_answers_that_look_like_characters_are_not_explained(network, obstacle):
    result = analysed(network(), "C17")
    assert (result.accuracy.all, result.explained, result.used_irreps) == (1, False, [])
    assert "could not tell how, because" in result.headline
    assert (result.usage.obstacle, result.program) == (obstacle, None)


def test_an_answer_that_arises_beside_the_neurons_is_tested_elsewhere():
    result = analysed(boxed(Bypass()), "C17")
    assert (result.used_irreps, result.usage.place) == (USED, "logits")
    assert result.usage.inputs.removed_accuracy < 0.2 < 0.99 < result.usage.inputs.kept_accuracy
    assert "which a path bypasses" in result.details


def test_an_ablation_says_whether_the_skip_connection_went_too():
    circuit = gs.Circuit(boxed(Bypass(twin=1)), gs.group("C17"))
    result = analysed(boxed(Bypass(twin=1)), "C17")
    alone = circuit.ablate(gs.remove(USED, at="hidden_ab")).all_accuracy.item()
    assert (result.used_irreps, result.usage.removed.accuracy.all, alone) == (USED, 1, 1)
    assert result.usage.removed_and_skip.accuracy.all < 0.5
    assert "removed there, it gets 100%, and" in result.details
    assert "if the skip connection goes too" in result.details


def test_accounts_that_do_not_apply_get_no_score():
    result = analysed(freeze(gs.build_mlp("C13", ["freq_2", "freq_5"])), "C13")
    assert [one.name for one in result.accounts] == ["characters", "neurons", "symmetry"]
    assert "ρ-sets" not in result.details


def test_attention_that_hardly_varies_or_is_untrained_has_no_pattern():
    model = gs.Transformer(P + 1, n_ctx=3, d_vocab_out=P, d_model=16, heads=2).requires_grad_(False)
    model.layers[0].attn.W_K[0] *= 1e-3
    model.layers[0].attn.W_K[1] *= 10
    still, untrained = analysed(freeze(model), "C17").heads
    assert (still.irrep, untrained.irrep, untrained.spread["a"] > 0.01) == (None, None, True)
    model.W_E[:P] = CIRCLES[:, :1]
    assert [head.irrep for head in analysed(freeze(model), "C17").heads] == [None, "freq_3"]


def test_a_frequency_with_no_neuron_and_little_of_an_embedding_is_not_used():
    """One neuron in 65 leans to frequency 6, which the others write as a harmonic."""
    phases = 2 * np.pi * np.arange(8) / 8
    one, other = (np.append(x.ravel(), 0) for x in np.meshgrid(phases, phases))
    angles = 2 * np.pi * 3 * np.arange(13)[:, None] / 13
    left, right = np.cos(angles + one), np.cos(angles + other)
    for side in left, right:
        side[:, -1] = (0.5 * np.cos(angles) + np.cos(2 * angles))[:, 0]
    out = np.cos(angles + one + other) - 0.3 * np.cos(2 * (angles + one + other))
    weights = {"W_left": left, "W_right": right, "W_in": np.vstack([np.eye(65)] * 2)}
    result = analysed(freeze(gs.MLP.from_weights(weights | {"W_U": 5 * out.T})), "C13")
    assert (result.usage.by_products, result.used_irreps) == (["freq_6"], ["freq_3"])
