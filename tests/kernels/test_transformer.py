"""The fused transformer's gradient against float64 autograd on the plain model."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernels.support import (
    LOSSES,
    check_against_autograd,
    initial_state,
    perturbed,
    random_columns,
    state_after_minibatches,
    weights_of,
)
from torch.nn import functional

from grokscope import Transformer
from grokscope.kernels.adamw import OBSERVE, AdamW
from grokscope.kernels.transformer import table_transformer

SHAPES = st.fixed_dictionaries(
    {
        "d_model": st.sampled_from([5, 16, 37, 70]),
        "heads": st.integers(1, 6),
        "d_head": st.sampled_from([1, 16, 20]),
        "d_mlp": st.sampled_from([0, 7, 64, 130]),
        "activation": st.sampled_from(["relu", "square", "gelu"]),
        "layer_norm": st.booleans(),
        "bias": st.booleans(),
    }
)


def arguments(model, threads):
    return initial_state(model), model.activation, OBSERVE, threads


def check(fused, batches, model, tokens, labels):
    # Twice, so that anything which a step fails to clear would show.
    fused.train(batches, 0, np.zeros(2))
    exact = copy.deepcopy(model).double().requires_grad_()
    logits = exact(torch.tensor(tokens))[:, -labels.shape[1] :].flatten(0, 1)
    loss = torch.nn.functional.cross_entropy(
        logits, torch.tensor(labels).flatten(), ignore_index=-1
    )
    loss.backward()
    state, largest = fused.read(), max(w.grad.abs().max().item() for w in exact.parameters())
    for name, weights in exact.named_parameters():
        np.testing.assert_array_equal(state[name][0], weights_of(model)[name])
        error = np.abs(state[name][1] - weights.grad.numpy()).max()
        assert error <= 1e-4 * weights.grad.abs().max() + 2e-6 * largest, name
    batches.results[:] = 0
    assert fused.evaluate(batches)[0] == pytest.approx(loss.item(), rel=1e-4)
    losses = fused.scores(batches).losses.ravel()[labels.ravel() >= 0]
    assert losses.mean() == pytest.approx(loss.item(), rel=1e-4)
    correct = (logits.argmax(1).numpy() == labels.ravel())[labels.ravel() >= 0]
    np.testing.assert_array_equal(
        fused.scores(batches).correct.ravel()[labels.ravel() >= 0], correct
    )


@given(SHAPES, st.sampled_from([2, 7, 70]), st.sampled_from([1, 150, 700]), st.integers(1, 3))
def test_one_layer_on_pairs(shape, order, count, threads):
    model = perturbed(Transformer(order + 1, n_ctx=3, d_vocab_out=order, **shape), 0.1)
    a, b, labels = np.random.default_rng(0).integers(order, size=(3, count))
    sequence = range(order), range(order), order
    fused = table_transformer(*arguments(model, threads), sequence=sequence, batch_size=order**2)
    tokens = np.stack([a, b, 0 * a + order], 1)
    check(fused, fused.examples(a, b, labels), model, tokens, labels[:, None])


@pytest.mark.parametrize("classes", [65, 97, 113, 120, 128, 150])
@pytest.mark.parametrize("options", [{}, {"bias": True}, {"layer_norm": True, "d_model": 100}])
def test_one_layer_on_many_pairs_and_wide_rows(classes, options):
    """Neurons are flipped in large batches, and rows of about 120 have kernels of their own."""
    shape = {"d_model": 24, "heads": 2, "d_head": 8, "d_mlp": 150} | options
    model = perturbed(Transformer(31, n_ctx=3, d_vocab_out=classes, **shape), 0.1)
    a, b, labels = random_columns([30, 30, classes], 500)
    sequence = range(30), range(30), 30
    fused = table_transformer(*arguments(model, 2), sequence=sequence, batch_size=500)
    check(
        fused, fused.examples(a, b, labels), model, np.stack([a, b, 0 * a + 30], 1), labels[:, None]
    )


SEQUENCES = [
    [range(9), 20],
    [range(9), range(9), 20],
    [range(9), 19, range(1, 9), 20],
    [18, range(3), range(3, 18), [7], 20],
    [range(5), range(4), [9, 2, 6], range(2), 20],
    [range(9), range(9)],
]


def tokens_of(sequence, inputs):
    columns, count = iter(inputs), len(inputs[0])
    by_position = [
        torch.tensor(one)[next(columns)] if np.ndim(one) else torch.full([count], one)
        for one in sequence
    ]
    return torch.stack(by_position, 1)


def sizes_of(sequence, classes):
    return [*(len(one) for one in sequence if np.ndim(one)), classes]


@given(
    shape=SHAPES,
    layers=st.sampled_from([1, 1, 2, 2, 3, 0]),
    sequence=st.sampled_from(SEQUENCES),
    classes=st.sampled_from([2, 21, 70]),
    batches=st.sampled_from([(1,), (300,), (3, 5), (2, 140)]),
    threads=st.integers(1, 3),
    loss=st.sampled_from(LOSSES),
)
def test_tables(shape, layers, sequence, classes, batches, threads, loss):
    model = Transformer(21, n_ctx=5, d_vocab_out=classes, layers=layers, **shape)
    perturbed(model, 0.05)

    def plain_logits(weights, *inputs):
        return torch.func.functional_call(model, weights, tokens_of(sequence, inputs))[:, -1]

    options = {"sequence": sequence, "batch_size": batches[-1], "loss": loss}
    fused = table_transformer(*arguments(model, threads), **options)
    columns = random_columns(sizes_of(sequence, classes), batches)
    check_against_autograd(fused, initial_state(model), plain_logits, columns, loss)


def power_logits(weights, positions, tokens, layers):
    """Power et al.'s model: LayerNorm after each residual sum, fixed positions and no biases."""
    x = weights["embed.W_E"][tokens] + positions[: tokens.shape[1]]
    for layer in range(layers):
        w = {name.removeprefix(f"blocks.{layer}."): value for name, value in weights.items()}
        q, k, v = (torch.einsum("bpm,hmd->bhpd", x, w[f"attn.W_{name}"]) for name in "QKV")
        z = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + torch.einsum("bhpd,hdm->bpm", z, w["attn.W_O"])
        x = functional.layer_norm(x, x.shape[-1:], w["ln1.w"], w["ln1.b"])
        x = x + (x @ w["mlp.W_in"]).relu() @ w["mlp.W_out"]
        x = functional.layer_norm(x, x.shape[-1:], w["ln2.w"], w["ln2.b"])
    return x[:, -1] @ weights["unembed.W_U"]


@pytest.mark.parametrize(
    ("layers", "d_model", "heads", "d_mlp", "batches"),
    [
        (2, 128, 4, 512, (2, 40)),
        (1, 20, 5, 70, (100,)),
        (3, 36, 2, 30, (2, 3)),
        (2, 200, 17, 9, (30,)),
    ],
)
def test_norm_after_and_fixed_positions(layers, d_model, heads, d_mlp, batches):
    shape = {"d_model": d_model, "heads": heads, "d_head": d_model // heads, "d_mlp": d_mlp}
    model = perturbed(Transformer(21, n_ctx=None, layers=layers, layer_norm=True, **shape), 0.05)
    state = {name: w for name, w in initial_state(model).items() if "ln_final" not in name}
    angles = torch.arange(4)[:, None] / 1e4 ** (torch.arange(0, d_model, 2) / d_model)
    positions, sequence = torch.stack([angles.sin(), angles.cos()], 2).flatten(1), SEQUENCES[2]

    def plain_logits(weights, *inputs):
        return power_logits(weights, positions, tokens_of(sequence, inputs), layers)

    fused = table_transformer(
        *(state, "relu", OBSERVE, 2),
        sequence=sequence,
        batch_size=batches[-1],
        norm_after=True,
        fixed_positions=positions.numpy(),
    )
    columns = random_columns(sizes_of(sequence, 21), batches)
    check_against_autograd(fused, state, plain_logits, columns, "cross_entropy")


@pytest.mark.parametrize("layers", [1, 2])
def test_minibatches_do_not_depend_on_grouping(layers):
    model = Transformer(21, n_ctx=3, layers=layers, d_model=20, d_mlp=70, layer_norm=True)
    columns, states = random_columns([9, 9, 21], (12, 150)), set()
    for steps_in_a_call in 1, 5, 12:
        fused = table_transformer(
            *(initial_state(model), "relu", AdamW(1, 0.9, 0.98, 1e-8), 2),
            sequence=SEQUENCES[1],
            batch_size=150,
        )
        states.add(state_after_minibatches(fused, columns, steps_in_a_call))
    assert len(states) == 1


def test_tokens_out_of_range_never_reach_the_kernel():
    model = Transformer(8, n_ctx=3, d_vocab_out=7, d_model=4, d_mlp=4)
    fused = table_transformer(*arguments(model, 1), sequence=(range(7), range(7), 7), batch_size=1)
    with pytest.raises(ValueError, match=r"0\.\.6"):
        fused.examples(*np.array([[0], [7], [0]]))
    with pytest.raises(ValueError, match=r"0\.\.7"):
        table_transformer(*arguments(model, 1), sequence=[range(3), 8], batch_size=1)
    with pytest.raises(ValueError, match="at most 3 positions"):
        table_transformer(*arguments(model, 1), sequence=[range(3), 1, 2, 3], batch_size=1)
