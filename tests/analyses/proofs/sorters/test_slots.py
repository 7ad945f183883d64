"""The bounds for each slot, against the network in float64 and in float32."""

import numpy as np
import pytest
import torch
from helpers import perturbed

import grokscope as gs
from grokscope.analyses.proofs.sorters.rounding import Rounding, scale
from grokscope.analyses.proofs.sorters.slots import Slots
from grokscope.tasks.sequences.sorting.sorter import Sorter

TOKENS = torch.tensor([5, 3, 0, 4, 6, 0, 3])
PLACES = np.arange(7), TOKENS.numpy()


def network(heads=2, layer_norm=True):
    shape = {"d_model": 6, "d_head": 3, "d_mlp": 0, "layer_norm": layer_norm, "bias": True}
    return perturbed(gs.Transformer(7, n_ctx=7, heads=heads, **shape))


def mixed(pattern, by_slot):
    return np.einsum("hj,hj...->...", pattern, by_slot[:, *PLACES])


@pytest.mark.parametrize("heads", [1, 3])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_without_rounding_the_slots_add_up_to_the_network(heads, layer_norm):
    model = network(heads, layer_norm)
    slots = Slots(Sorter.of_paper(model), 3, Rounding(0))
    logits, cache = model.run_with_cache(TOKENS[None])
    scores, pattern = (
        cache[f"blocks.0.attn.hook_{x}"][0, :, -1] for x in ("attn_scores", "pattern")
    )
    np.testing.assert_allclose(slots.scores(6, 3).low[:, *PLACES], scores, atol=1e-8)
    sigma = scale(cache["blocks.0.hook_resid_post"][0, -1], 1e-5).item() if layer_norm else 1
    total = mixed(pattern, slots.logits.low) + slots.direct.low[6, 3]
    np.testing.assert_allclose(total / sigma + slots.bias.low, logits[0, -1])
    bound = mixed(pattern, slots.scales(6, 3))
    assert sigma < bound < 3 * sigma if layer_norm else bound == pytest.approx(1)


def test_a_slots_scale_is_that_of_the_residual_if_all_heads_wrote_its_output():
    model = network(heads=2)
    slots = Slots(Sorter.of_paper(model), 3, Rounding(0))
    cache, attn = model.run_with_cache(TOKENS[None])[1], model.layers[0].attn
    outputs = torch.einsum("jhe,hed->hjd", cache["blocks.0.attn.hook_v"][0], attn.W_O)
    resid = cache["blocks.0.hook_resid_pre"][0, -1] + attn.b_O + 2 * outputs
    np.testing.assert_allclose(slots.scales(6, 3)[:, *PLACES], scale(resid, 1e-5)[..., 0] / 2)
    assert slots.inputs == slice(1, 4)


@pytest.mark.parametrize("huge", ["b_Q", "b_K", "b_V", "W_E", "W_U", None])
def test_float32_stays_within_the_bounds_when_large_numbers_cancel(huge):
    model = network(layer_norm=False).float()
    attn = model.layers[0].attn
    if huge:
        getattr(model if huge[0] == "W" else attn, huge).add_(1e4)
    attn.b_O -= torch.einsum("he,hed->d", attn.b_V, attn.W_O)
    model.pos_embed["W_pos"].sub_(model.W_E.mean())
    slots = Slots(Sorter.of_paper(model), 3, Rounding.of(torch.float32))
    logits, cache = model.run_with_cache(TOKENS[None])
    scores = cache["blocks.0.attn.hook_attn_scores"][0, :, -1].double()
    low, high = (part[:, *PLACES] for part in slots.scores(6, 3))
    assert ((low < scores.numpy()) & (scores.numpy() < high)).all()
    low, high = (
        mixed(scores.softmax(-1), slots.logits[end]) + slots.direct[end][6, 3] + slots.bias[end]
        for end in (0, 1)
    )
    assert ((low < logits[0, -1].numpy()) & (logits[0, -1].numpy() < high)).all()


def test_every_rounding_of_a_network_of_ones_is_counted():
    """With width 1, each error is a whole number of roundings that can be counted by hand."""
    model = gs.Transformer(3, n_ctx=3, d_model=1, heads=1, d_head=1, d_mlp=0, bias=True)
    for weights in model.requires_grad_(False).parameters():
        weights.fill_(1)
    rounding = Rounding(1e-7)
    slots = Slots(Sorter.of_paper(model), 1, rounding)
    embedded = 2  # the sum 1 + 1, rounded once
    projected = embedded + 2 * 3  # 2 + 1, rounded twice
    output = projected + (2 * 87.34 + 3 + 10 + 3) * 3 + 3 * 3  # softmax and mixing, then W_O
    counts = [
        (slots.scores(2, 0), 2 * 3 * projected + 3 * 9 + 2**-30 / rounding.unit),
        (slots.logits, output + 3 * 3),
        (slots.direct, embedded + 3 * 1 + 3 + 3 * 3),  # b_O, the residual sum, and W_U
        (slots.bias, 2 * 1),
    ]
    for (low, high), count in counts:
        np.testing.assert_allclose((high - low) / 2 / rounding.unit, count, rtol=1e-4)


def test_the_allowances_with_layer_norm_do_not_change_unnoticed():
    """They are too far above real errors for any network to show that one is missing."""
    sorter = Sorter.of_paper(network())
    exact, slots = (Slots(sorter, 3, Rounding(unit)) for unit in (0, 1e-5))
    ranges = slots.scores(6, 3), slots.logits, slots.direct, slots.bias
    found = [(high - low).mean() for low, high in ranges]
    found.append((slots.scales(6, 3) - exact.scales(6, 3)).mean())
    assert found == pytest.approx(
        [0.01678373, 0.02222815, 0.0006790717, 7.452826e-05, 0.03321466], rel=1e-5
    )
