"""The fused transformer's gradient against float64 autograd on the plain model."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernels.support import OBSERVE, initial_state, perturbed, weights_of

from grokscope import Transformer
from grokscope.kernels.softmax import losses
from grokscope.kernels.transformer import PairTransformer, SequenceTransformer

SHAPES = st.fixed_dictionaries(
    {
        "d_model": st.sampled_from([5, 16, 37, 70]),
        "heads": st.integers(1, 3),
        "d_head": st.sampled_from([1, 16, 20]),
        "d_mlp": st.sampled_from([0, 7, 64, 130]),
        "activation": st.sampled_from(["relu", "square"]),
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
    fused.forward(batches)
    margins, wrong_sums = np.moveaxis(fused.results(batches, len(tokens))[0], -1, 0)
    assert losses(margins, wrong_sums)[labels >= 0].mean() == pytest.approx(loss.item(), rel=1e-4)


@given(SHAPES, st.sampled_from([2, 7, 70]), st.sampled_from([1, 150, 700]), st.integers(1, 3))
def test_one_layer_on_pairs(shape, order, count, threads):
    model = perturbed(Transformer(order + 1, n_ctx=3, d_vocab_out=order, **shape), 0.1)
    a, b, labels = np.random.default_rng(0).integers(order, size=(3, count))
    fused = PairTransformer(*arguments(model, threads))
    tokens = np.stack([a, b, 0 * a + order], 1)
    check(fused, fused.batches(a, b, labels), model, tokens, labels[:, None])


@given(
    SHAPES,
    st.integers(0, 2),
    st.sampled_from([(1, 1), (3, 1), (11, 5), (70, 35)]),
    st.sampled_from([1, 9, 40]),
    st.booleans(),
)
def test_any_depth_on_sequences(shape, layers, sizes, examples, positional):
    (width, count), rng = sizes, np.random.default_rng(0)
    model = Transformer(67, n_ctx=width + 1 if positional else None, layers=layers, **shape)
    model = perturbed(model, 0.05)
    tokens, labels = (rng.integers(67, size=(examples, n)) for n in sizes)
    labels[1::3, 0] = -1
    fused = SequenceTransformer(*arguments(model, 2), width=width, count=count, batch_size=examples)
    check(fused, fused.batches(tokens[None], labels[None]), model, tokens, labels)


def test_tokens_out_of_range_never_reach_the_kernel():
    model = Transformer(8, n_ctx=3, d_vocab_out=7, d_model=4, d_mlp=4)
    with pytest.raises(ValueError, match=r"0\.\.6"):
        PairTransformer(*arguments(model, 1)).batches(*np.array([[0], [7], [0]]))
    fused = SequenceTransformer(*arguments(model, 1), width=1, count=1, batch_size=1)
    with pytest.raises(ValueError, match=r"0\.\.7"):
        fused.batches(np.array([[[8]]]), np.array([[[0]]]))
