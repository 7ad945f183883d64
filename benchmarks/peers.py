"""The same training steps as others would write them.

Each returns a function that makes a fresh contender: one function that takes steps, and one that
gives the training loss.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch

from grokscope.spec import OwnParts
from grokscope.training.building import load_model

jax.config.update("jax_platforms", "cpu")


def plain_torch(spec, data, weights):
    """The model as the paper describes it, with the authors' float64 loss."""
    a, b, labels = map(torch.tensor, (*data.train.inputs, data.train.labels))
    order = torch.randperm(len(a), generator=torch.Generator().manual_seed(0))  # as they have it
    tokens, labels = torch.stack([a, b, 0 * a + data.classes], dim=1)[order], labels[order]

    def make():
        model = load_model(spec, OwnParts(), data, weights)

        def loss(_step=0):
            logits = model(tokens[:, :2]) if spec.model == "mlp" else model(tokens)[:, -1]
            return torch.nn.functional.cross_entropy(logits.double(), labels)

        return torch_steps(model, loss, spec), lambda: loss().item()

    return make


def transformer_lens(spec, data, weights):
    """As the sorting paper's authors have it, with the lists drawn beforehand."""
    drawn = [*map(data.draw, range(25)), data.sample(False)[0]]
    batches = [(torch.tensor(tokens), torch.tensor(labels).flatten()) for tokens, labels in drawn]
    model = load_model(spec, OwnParts(), data, weights).to_transformer_lens()
    initial = [w.detach().clone() for w in model.parameters()]

    def loss(index):
        tokens, answers = batches[index]
        logits = model(tokens)[:, -spec.length :]
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), answers)

    def make():
        for w, values in zip(model.parameters(), initial, strict=True):
            w.data.copy_(values)
        return torch_steps(model, lambda step: loss(step % 25), spec), lambda: loss(-1).item()

    return make


def torch_steps(model, loss, spec):
    betas = spec.beta1, spec.beta2
    optimizer = torch.optim.AdamW(model.parameters(), spec.lr, betas, spec.eps, spec.weight_decay)

    def advance(steps):
        for step in range(steps):
            optimizer.zero_grad()
            loss(step).backward()
            optimizer.step()

    return advance


def folded_jax(spec, data, weights):
    """Folded weights, a float32 loss, and the whole loop under `jit`. Compiled once."""
    a, b, labels = map(jnp.asarray, (*data.train.inputs, data.train.labels))
    forward = _mlp if spec.model == "mlp" else _transformer

    def loss(w):
        logits = forward(w, a, b)
        right = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(logits, axis=1) - right)

    return jax_steps(lambda w, _step: loss(w), lambda w: float(loss(w)), spec, weights)


def jax_steps(loss, measure, spec, weights):
    """AdamW on `loss(weights, step)`, with the whole loop under `jit`."""

    def step(number, state):
        t, w, m, v = state
        t, g = t + 1, jax.grad(loss)(w, number)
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

        return advance, lambda: measure(state[1])

    return make


def _mlp(w, a, b):
    top, bottom = jnp.split(w["W_in"], 2)
    w_a, w_b = w["W_left"] @ top, w["W_right"] @ bottom
    return jax.nn.relu(w_a.at[a].get(indices_are_sorted=True) + w_b[b]) @ w["W_U"]


def _transformer(w, a, b):
    """Scores and values are tables, and W_O and W_out are folded into what reads them."""
    w_e, w_pos, w_u = w["embed.W_E"], w["pos_embed.W_pos"], w["unembed.W_U"]
    w_q, w_k, w_v, w_o = (w[f"blocks.0.attn.W_{name}"] for name in "QKVO")
    w_in, w_out = w["blocks.0.mlp.W_in"], w["blocks.0.mlp.W_out"]
    sides, last = w_e[:-1] + w_pos[:2, None], w_e[-1] + w_pos[2]
    probe = jnp.einsum("hmd,hd->mh", w_k, last @ w_q) / np.sqrt(w_q.shape[-1])
    scores, values = (sides - last) @ probe, jnp.einsum("snm,hmd->snhd", sides - last, w_v)
    to_a, to_b, _ = jax.nn.softmax(jnp.stack([scores[0][a], scores[1][b], 0 * scores[0][a]]), 0)
    z = (to_a[..., None] * values[0][a] + to_b[..., None] * values[1][b]).reshape(len(a), -1)
    w_o = w_o.reshape(-1, len(last))
    fixed = last + (last @ w_v).ravel() @ w_o
    hidden = jax.nn.relu(z @ (w_o @ w_in) + fixed @ w_in)
    return hidden @ (w_out @ w_u) + z @ (w_o @ w_u) + fixed @ w_u
