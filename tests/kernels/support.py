"""What the tests of the kernels share."""

import numpy as np
import pytest
import torch
from torch.nn import functional

LOSSES = ["cross_entropy", "squared_error", "stablemax"]


def weights_of(model):
    return {name: weights.numpy() for name, weights in model.state_dict().items()}


def initial_state(model):
    """Stack each of the model's weights on two moments of zero."""
    return {
        name: np.stack([w, *np.zeros((2, *w.shape), w.dtype)])
        for name, w in weights_of(model).items()
    }


def perturbed(model, size):
    """Add noise to every weight, so that no bias is 0 and no gain is 1."""
    generator = torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.data += size * torch.randn(weights.shape, generator=generator)
    return model


def plain_losses(logits, labels, loss):
    """Return each example's loss, by PyTorch's own functions."""
    labels = torch.tensor(labels)
    if loss == "cross_entropy":
        return functional.cross_entropy(logits, labels, reduction="none")
    if loss == "stablemax":
        ramp = torch.where(logits > 0, 1 + logits, 1 / (1 - logits.clamp(max=0)))
        return functional.cross_entropy(ramp.log(), labels, reduction="none")
    one_hot = functional.one_hot(labels, logits.shape[1]).to(logits.dtype)
    return functional.mse_loss(logits, one_hot, reduction="none").mean(1)


def random_columns(sizes, shape, seed=0):
    """Return an array of symbols for each of the sizes."""
    rng = np.random.default_rng(seed)
    return [rng.integers(size, size=shape) for size in sizes]


def check_against_autograd(fused, state, plain_logits, columns, loss):
    """Compare the gradient on the last batch, and the scores on all of them, with float64.

    `fused` must have the optimiser `OBSERVE`. `plain_logits(weights, *inputs)` is the plain model.
    """
    weights = {name: torch.tensor(w[0]).double().requires_grad_() for name, w in state.items()}
    *inputs, labels = columns
    logits = plain_logits(weights, *(torch.tensor(x.ravel()) for x in inputs))
    losses = plain_losses(logits, labels.ravel(), loss).reshape(labels.shape)
    torch.atleast_2d(losses)[-1].mean().backward()

    batches = fused.examples(*columns)
    assert fused.evaluate(batches)[0] == pytest.approx(losses.mean().item(), rel=1e-4, abs=1e-9)
    scores = fused.scores(batches)
    np.testing.assert_allclose(scores.losses, losses.detach(), rtol=2e-4, atol=1e-6)
    np.testing.assert_array_equal(scores.correct, logits.argmax(1).reshape(labels.shape) == labels)
    assert fused.evaluate(batches)[1] == scores.correct.mean()

    # Twice through the batches, so that anything which a step fails to clear would show.
    fused.train(batches, 0, np.zeros(2 * len(np.atleast_2d(labels))))
    after, largest = fused.read(), max(w.grad.abs().max() for w in weights.values())
    assert after.keys() == state.keys()
    for name, w in weights.items():
        np.testing.assert_array_equal(after[name][0], state[name][0])
        error = np.abs(after[name][1] - w.grad.numpy()).max()
        assert error <= 1e-4 * w.grad.abs().max() + 2e-6 * largest, name


def state_after_minibatches(fused, columns, steps_in_a_call):
    """Take a step on each batch, with evaluations between the calls, and return the state."""
    for start in range(0, len(columns[0]), steps_in_a_call):
        batches = fused.examples(*(x[start : start + steps_in_a_call] for x in columns))
        fused.train(batches, start, [0.01] * len(batches.places))
        fused.evaluate(batches)
    return b"".join(stack.tobytes() for stack in fused.read().values())
