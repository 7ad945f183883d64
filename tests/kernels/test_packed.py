"""The fused step on packed sequences, against float64 autograd on the plain model."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernels.support import LOSSES, initial_state, perturbed

from grokscope import Transformer
from grokscope.kernels.adamw import OBSERVE, AdamW
from grokscope.kernels.sequences import SequenceTransformer
from grokscope.models.layers import rotary_angles
from grokscope.training import losses

SHAPES = st.fixed_dictionaries(
    {
        "layers": st.sampled_from([2, 1, 0, 3]),
        "d_model": st.sampled_from([16, 5, 70]),
        "heads": st.integers(1, 3),
        "d_head": st.sampled_from([16, 1, 7, 20, 64]),
        "d_mlp": st.sampled_from([7, 0, 130]),
        "activation": st.sampled_from(["relu", "gelu", "gelu_new", "square"]),
        "layer_norm": st.booleans(),
        "bias": st.booleans(),
        "tied_embeddings": st.booleans(),
    }
)


def random_batches(shape, classes, sets=False):
    """Return tokens and labels. Each sequence ends anywhere, and has labels at some positions."""
    rng = np.random.default_rng(0)
    tokens, labels = rng.integers(classes, size=(2, *shape))
    asked = (np.arange(shape[2]) < rng.integers(shape[2] + 1, size=(*shape[:2], 1))) & (
        rng.random(shape) < 0.8
    )
    asked[:, 0, -1] = True
    if sets:
        members = (rng.random((*shape, classes)) < 0.3) | np.eye(classes, dtype=bool)[labels]
        return tokens, members & asked[..., None], asked
    return tokens, np.where(asked, labels, -100), asked


@given(
    shape=SHAPES,
    positions=st.sampled_from(["learned", "shifted", "none", "rotary"]),
    size=st.sampled_from([(40, 11), (1, 1), (9, 3), (5, 90)]),
    classes=st.sampled_from([3, 67]),
    loss=st.sampled_from(LOSSES),
    sets=st.booleans(),
    threads=st.integers(1, 3),
)
def test_gradient_and_scores(shape, positions, size, classes, loss, sets, threads):
    (examples, width), pairs = size, shape["d_head"] // 2 * (positions == "rotary")
    n_ctx = width + 4 if positions in ("learned", "shifted") else None
    model = perturbed(Transformer(classes, n_ctx=n_ctx, rotary=pairs > 0, **shape), 0.05)
    tokens, labels, asked = random_batches((2, *size), classes, sets)
    starts = np.arange(2 * examples).reshape(2, -1) % 5 * (positions == "shifted")
    fused = SequenceTransformer(
        *(initial_state(model), model.activation, OBSERVE, threads),
        width=width,
        batch_size=examples,
        loss=loss,
        sets=sets,
        angles=rotary_angles(width, pairs).numpy() if pairs else None,
    )
    batches = fused.batches(tokens, labels, starts)
    fused.train(batches, 0, np.zeros(4))  # so that anything which a step fails to clear would show

    table = model.double().positions(width + 4)
    shifted = table[starts.reshape(-1, 1) + np.arange(width)]
    logits = model.run_with_hooks(
        torch.tensor(tokens).flatten(0, 1), fwd_hooks=[("hook_pos_embed", lambda _, hook: shifted)]
    )[asked.reshape(-1, width)]
    plain = getattr(losses, loss)(logits, torch.tensor(labels[asked]))
    by_batch = [one.mean() for one in plain.split(asked.sum((1, 2)).tolist())]
    by_batch[-1].backward()
    largest = max(w.grad.abs().max() for w in model.parameters())
    for name, weights in model.named_parameters():
        error = np.abs(fused.first_moments()[name] - weights.grad.numpy()).max()
        assert error <= 2e-4 * weights.grad.abs().max() + 5e-6 * largest, name
    np.testing.assert_allclose(fused.batch_losses(batches), torch.stack(by_batch).detach(), 1e-4)

    batches.results[:] = 0
    fused.forward(batches)
    scores = fused.scores(batches)
    np.testing.assert_allclose(scores.losses, plain.detach(), rtol=1e-3, atol=1e-5)
    assert (scores.correct == losses.is_right(logits, torch.tensor(labels[asked])).numpy()).all()


@pytest.mark.parametrize("activation", ["gelu", "gelu_new"])
def test_gelu_holds_far_from_zero(activation):
    model = Transformer(40, n_ctx=None, d_model=8, d_mlp=50, activation=activation, bias=True)
    model.layers[0].mlp.b_in.data = torch.linspace(-25, 25, 50) ** 3 / 500
    tokens, labels, asked = random_batches((1, 30, 1), 40)
    fused = SequenceTransformer(initial_state(model), activation, OBSERVE, 1, width=1, batch_size=1)
    fused.train(fused.batches(tokens, labels), 0, [0])
    logits = model.double()(torch.tensor(tokens[0]))[asked[0]]
    losses.cross_entropy(logits, torch.tensor(labels[asked])).mean().backward()
    for name, weights in model.layers[0].mlp.named_parameters():
        gradient = fused.first_moments()[f"blocks.0.mlp.{name}"]
        np.testing.assert_allclose(gradient, weights.grad, atol=2e-5 * weights.grad.abs().max())


def test_results_do_not_depend_on_which_batches_are_packed_together():
    model = Transformer(9, n_ctx=30, layers=2, d_model=20, d_mlp=70, layer_norm=True)
    (tokens, labels, _), states = random_batches((6, 60, 30), 9), set()
    labels[::2, 10:] = -100  # these need fewer tiles
    for count in 1, 4, 6:
        fused = SequenceTransformer(
            initial_state(model), "relu", AdamW(1, 0.9, 0.98, 1e-8), 2, width=30, batch_size=60
        )
        for start in range(0, 6, count):
            batches = fused.batches(tokens[start:][:count], labels[start:][:count])
            fused.train(batches, start, [0.01] * len(batches.inputs))
            fused.forward(batches)
        states.add(b"".join(stack.tobytes() for stack in fused.read().values()))
    assert len(states) == 1


@pytest.mark.parametrize(
    ("token", "label", "start", "message"),
    [(8, 0, 0, r"0\.\.7"), (0, 8, 0, r"0\.\.7"), (0, 0, 3, r"0\.\.2"), (0, -100, 0, "a label")],
)
def test_numbers_out_of_range_never_reach_the_kernel(token, label, start, message):
    state = initial_state(Transformer(8, n_ctx=3, d_model=4, d_mlp=4))
    fused = SequenceTransformer(state, "relu", OBSERVE, 1, width=1, batch_size=1)
    with pytest.raises(ValueError, match=message):
        fused.batches(np.array([[[token]]]), np.array([[[label]]]), np.array([[start]]))
