"""The same training step as others would write it."""

import os

import torch

import grokscope as gs

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp


def plain_torch(spec, task, weights):
    """The model as the paper describes it, with the authors' float64 loss."""
    model = gs.MLP.from_weights(weights)
    a, b, labels = map(torch.tensor, task.train)
    order = torch.randperm(len(a), generator=torch.Generator().manual_seed(0))  # as they have it
    pairs, labels = torch.stack([a, b], dim=1)[order], labels[order]
    betas = spec.beta1, spec.beta2
    optimizer = torch.optim.AdamW(model.parameters(), spec.lr, betas, spec.eps, spec.weight_decay)

    def loss():
        return torch.nn.functional.cross_entropy(model(pairs).double(), labels)

    def advance(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

    return advance, lambda: loss().item()


def folded_jax(spec, task, weights):
    """Folded embeddings, a float32 loss, and the whole loop under `jit`. Compiled once."""
    a, b, labels = map(jnp.asarray, task.train)

    def loss(w):
        w_a, w_b = w["W_left"] @ w["W_in"][: spec.d_model], w["W_right"] @ w["W_in"][spec.d_model :]
        logits = jax.nn.relu(w_a.at[a].get(indices_are_sorted=True) + w_b[b]) @ w["W_U"]
        right = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(logits, axis=1) - right)

    def step(_, state):
        t, w, m, v = state
        t, g = t + 1, jax.grad(loss)(w)
        m = {k: spec.beta1 * m[k] + (1 - spec.beta1) * g[k] for k in w}
        v = {k: spec.beta2 * v[k] + (1 - spec.beta2) * g[k] ** 2 for k in w}
        size, unbias = spec.lr / (1 - spec.beta1**t), 1 / jnp.sqrt(1 - spec.beta2**t)
        decay = 1 - spec.lr * spec.weight_decay
        w = {k: decay * w[k] - size * m[k] / (jnp.sqrt(v[k]) * unbias + spec.eps) for k in w}
        return t, w, m, v

    run = jax.jit(lambda state, steps: jax.lax.fori_loop(0, steps, step, state))

    def make():
        zeros = {name: jnp.zeros(w.shape) for name, w in weights.items()}
        state = jnp.float32(0), jax.tree.map(jnp.asarray, weights), zeros, zeros

        def advance(steps):
            nonlocal state
            state = jax.block_until_ready(run(state, steps))

        return advance, lambda: float(loss(state[1]))

    return make
