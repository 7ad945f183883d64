"""The fused step against float64 autograd. The last test repeats the others at the other width."""

import copy

import numpy as np
import pytest
import torch
from helpers import python
from hypothesis import given
from hypothesis import strategies as st
from kernels.support import (
    LOSSES,
    check_against_autograd,
    initial_state,
    random_columns,
    state_after_minibatches,
    weights_of,
)

from grokscope import MLP
from grokscope.kernels.adamw import OBSERVE, AdamW
from grokscope.kernels.host import IS_X86, WIDTH
from grokscope.kernels.mlp import EMBEDDINGS, FusedMLP, table_mlp


def fuse(model, adamw=OBSERVE, threads=2):
    return FusedMLP(initial_state(model), model.activation, adamw, threads)


def random_examples(order, count, seed=0):
    return np.random.default_rng(seed).integers(order, size=(3, count))


def plain_loss(model, examples):
    a, b, labels = torch.tensor(examples)
    logits = model(torch.stack([a, b], dim=1))
    return torch.nn.functional.cross_entropy(logits, labels), logits


def check_gradient(model, examples, threads=2, tolerance=2e-5):
    fused = fuse(model, threads=threads)
    pairs = fused.examples(*examples)
    fused.train(pairs, 0, [0])
    exact = copy.deepcopy(model).double()
    loss, logits = plain_loss(exact, examples)
    loss.backward()
    for name, weights in exact.named_parameters():
        expected = weights.grad.numpy()
        error = np.abs(fused.read()[name][1] - expected).max()
        assert error <= tolerance * np.abs(expected).max(), name
    measured_loss, accuracy = fused.evaluate(pairs)
    assert measured_loss == pytest.approx(loss.item(), rel=tolerance, abs=0)
    return accuracy, logits.detach().numpy()


@pytest.mark.parametrize("order", [1, 7, 64, 113])
@pytest.mark.parametrize("d_mlp", [5, 64, 130])
@pytest.mark.parametrize("count", [1, 61, 1500])
def test_gradient_on_awkward_shapes(order, d_mlp, count):
    examples = random_examples(order, count)
    accuracy, logits = check_gradient(MLP(order, d_model=11, d_mlp=d_mlp), examples)
    right = logits[np.arange(count), examples[2]]
    assert accuracy == np.mean((logits >= right[:, None]).sum(1) == 1)


@given(
    order=st.integers(1, 300),
    d_model=st.integers(1, 20),
    d_mlp=st.integers(1, 70),
    count=st.integers(1, 2000),
    threads=st.sampled_from([1, 2, 3, 16]),
    activation=st.sampled_from(["relu", "square"]),
    bias=st.booleans(),
)
def test_gradient_on_any_shape(order, d_model, d_mlp, count, threads, activation, bias):
    model = MLP(order, d_model=d_model, d_mlp=d_mlp, activation=activation, bias=bias)
    if bias:
        model.b_in.data = torch.linspace(-0.1, 0.2, d_mlp)
    check_gradient(model, random_examples(order, count), threads, tolerance=1e-4)


def test_gradient_on_a_whole_table_of_several_patches():
    a, b = np.divmod(np.arange(130**2), 130)
    check_gradient(MLP(130, d_model=6, d_mlp=20), np.stack([a, b, (a + b) % 130]), threads=3)


@pytest.mark.parametrize("margin", [25, -100])
@pytest.mark.parametrize("order", [7, 113])
def test_gradient_at_extreme_margins(order, margin):
    model, examples = MLP(order, d_model=9, d_mlp=40), np.array([[2], [5], [3]])
    with torch.no_grad():
        hidden = (model.W_a[2] + model.W_b[5]).relu()
        logits = hidden @ model.W_U
        lift = margin - logits[3] + logits[torch.arange(order) != 3].max()
        model.W_U[:, 3] += lift * hidden / hidden.square().sum()
    # At 25 the reference itself has only five digits left: its 1 - p is about 1e-10.
    _, logits = check_gradient(model, examples, tolerance=1e-4)
    assert logits[0, 3] - np.delete(logits[0], 3).max() == pytest.approx(margin, abs=1e-3)


@pytest.mark.parametrize("variation", [{}, {"bias": True}, {"activation": "square"}])
def test_steps_match_torch_adamw(variation):
    model, examples = MLP(13, d_model=10, d_mlp=21, **variation), random_examples(13, 90)
    fused = fuse(model, AdamW(weight_decay=0.7, beta1=0.8, beta2=0.95, eps=1e-4))
    pairs = fused.examples(*examples)
    fused.train(pairs, 0, [0.01] * 7)
    fused.train(pairs, 7, [0.01] * 13)
    optimizer = torch.optim.AdamW(model.double().parameters(), 0.01, (0.8, 0.95), 1e-4, 0.7)
    for _ in range(20):
        optimizer.zero_grad()
        plain_loss(model, examples)[0].backward()
        optimizer.step()
    for name, expected in weights_of(model).items():
        np.testing.assert_allclose(fused.read()[name][0], expected, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_depend_on_neither_timing_nor_grouping(threads):
    model, examples = MLP(30, d_model=16, d_mlp=32), random_examples(30, 500)
    states = []
    for size in 120, 1, 40:
        fused = fuse(model, AdamW(1, 0.9, 0.98, 1e-8), threads)
        pairs = fused.examples(*examples)
        for step in range(0, 120, size):
            fused.train(pairs, step, [0.03] * size)
            fused.evaluate(pairs)
        states.append(b"".join(stack.tobytes() for stack in fused.read().values()))
    assert states[0] == states[1] == states[2]


def random_state(symbols, classes, d_model, d_mlp, bias):
    shapes = {name: (n, d_model) for name, n in zip(EMBEDDINGS, symbols, strict=False)}
    shapes |= {"W_in": (len(symbols) * d_model, d_mlp), "W_U": (d_mlp, classes)}
    if bias:
        shapes["b_in"] = (d_mlp,)
    rng, state = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        state[name] = np.zeros((3, *shape), np.float32)
        state[name][0] = rng.normal(size=shape) / np.sqrt(shape[-1] + d_model)
    return state


@given(
    symbols=st.lists(st.sampled_from([1, 2, 7, 65, 300]), min_size=1, max_size=4),
    classes=st.sampled_from([1, 2, 16, 70, 130]),
    d_mlp=st.sampled_from([30, 64, 70]),
    shape=st.sampled_from([(1,), (3000,), (3, 1), (4, 200)]),
    threads=st.integers(1, 3),
    activation=st.sampled_from(["relu", "square"]),
    bias=st.booleans(),
    loss=st.sampled_from(LOSSES),
)
def test_any_inputs_batches_and_loss(
    symbols, classes, d_mlp, shape, threads, activation, bias, loss
):
    def plain_logits(w, *inputs):
        embedded = torch.cat([w[name][x] for name, x in zip(EMBEDDINGS, inputs, strict=False)], 1)
        pre = embedded @ w["W_in"] + w.get("b_in", 0)
        return (pre.relu() if activation == "relu" else pre**2) @ w["W_U"]

    state = random_state(symbols, classes, 9, d_mlp, bias)
    columns = random_columns([*symbols, classes], shape)
    for batch_size in shape[-1], 10**6:  # which choose different models if there are many symbols
        fused = table_mlp(state, activation, OBSERVE, threads, batch_size=batch_size, loss=loss)
        check_against_autograd(fused, state, plain_logits, columns, loss)


@pytest.mark.parametrize(
    ("symbols", "batch_size", "kind"),
    [
        ([30, 30], 20, "FusedMLP"),
        ([600, 3, 300], 10**6, "FusedMLP"),  # whose batches leave different patches empty
        ([600, 3, 300], 20, "SmallBatchMLP"),
    ],
)
def test_minibatches_do_not_depend_on_grouping(symbols, batch_size, kind):
    state, columns = (
        random_state(symbols, 11, 8, 20, True),
        random_columns([*symbols, 11], (12, 20)),
    )
    adamw = AdamW(1, 0.9, 0.98, 1e-8)
    models = [table_mlp(state, "relu", adamw, 2, batch_size=batch_size) for _ in range(3)]
    assert type(models[0]).__name__ == kind
    assert len(set(map(state_after_minibatches, models, [columns] * 3, [1, 5, 12]))) == 1


def test_dead_weights_decay_to_zero_and_the_float_mode_is_restored():
    model = MLP(5, d_model=4, d_mlp=6)
    fused = fuse(model, AdamW(1, 0.9, 0.9, 1e-8), threads=1)
    fused.train(fused.examples(*random_examples(4, 10)), 0, [0.1] * 1000)  # element 4 never appears
    assert np.float32(1e-38) / np.float32(100) > 0
    if IS_X86:
        assert not fused.read()["W_left"][:, 4].any()


@pytest.mark.parametrize("loss", LOSSES)
def test_nan_is_not_hidden_by_the_relu(loss):
    model = MLP(7, d_model=4, d_mlp=6)
    model.W_in.data[0, 0] = torch.nan
    fused = FusedMLP(initial_state(model), "relu", OBSERVE, 2, loss=loss)
    assert np.isnan(fused.evaluate(fused.examples(*random_examples(7, 9)))[0])


def test_elements_out_of_range_never_reach_the_kernel():
    with pytest.raises(ValueError, match=r"0\.\.6"):
        fuse(MLP(7)).examples(*np.array([[0], [7], [0]]))
    with pytest.raises(ValueError, match="Expected 3 arrays"):
        fuse(MLP(7)).examples(*np.zeros((4, 5), int))
    with pytest.raises(ValueError, match="Expected 3 arrays"):
        fuse(MLP(7)).examples(np.zeros(5, int), np.zeros(5, int), np.zeros(4, int))


@pytest.mark.slow
def test_the_other_vector_width():
    other = {16: 64, 64: 16}[WIDTH]
    files = [
        __file__.replace("test_mlp", f"test_{one}") for one in ("mlp", "transformer", "scoring")
    ]
    printed = python("-m", "pytest", *files, "-q", GROKSCOPE_VECTOR_WIDTH=other).stdout
    assert "1 deselected" in printed
