"""Models for `power.py`, each as a fused step and as others would write it.

A contender is a function that takes a number of steps, each on the next batch, and returns the
last step's loss. All start from the same weights, and train on the same random labels.
"""

import os
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import grokscope as gs
from grokscope.kernels.adamw import AdamW
from grokscope.kernels.mlp import EMBEDDINGS, table_mlp
from grokscope.kernels.sequences import SequenceTransformer
from grokscope.kernels.transformer import table_transformer

LR, ADAMW = 1e-3, AdamW(weight_decay=1, beta1=0.9, beta2=0.98, eps=1e-8)
BATCHES = 16


@dataclass(frozen=True)
class Shape:
    """`form` is "plain", "pre-LN" (with biases), "Power" (see `torch_logits`) or "MLP"."""

    form: str = "pre-LN"
    layers: int = 2
    d_model: int = 128
    heads: int = 4
    d_mlp: int = 512
    symbols: int = 97
    inputs: int = 2
    batch: int = 512
    activation: str = "relu"
    full_batch: bool = False
    labels: int = 1
    """With more than one, the inputs are a sequence with no `=`, as a sorter's are."""

    @property
    def sequence(self):
        inputs = [range(self.symbols)] * self.inputs
        if self.form == "MLP" or self.labels > 1:
            return inputs
        operator = [self.symbols + 1] if self.form == "Power" else []
        return [inputs[0], *operator, *inputs[1:], self.symbols]

    @property
    def positions(self):
        """Power et al.'s fixed sinusoids."""
        frequencies = 1e4 ** -(np.arange(0, self.d_model, 2) / self.d_model)
        angles = np.outer(range(len(self.sequence)), frequencies)
        return np.stack([np.sin(angles), np.cos(angles)], 2).reshape(len(angles), -1).astype("f")

    def weights(self):
        n, d, h = self.symbols, self.d_model, self.d_mlp
        if self.form == "MLP":
            shapes = dict.fromkeys(EMBEDDINGS[: self.inputs], (n, d))
            shapes |= {"W_in": (self.inputs * d, h), "W_U": (h, n)}
            normal = np.random.default_rng(0).normal
            return {name: normal(0, d**-0.5, shape).astype("f") for name, shape in shapes.items()}
        model = gs.Transformer(
            n + 2,
            n_ctx=None if self.form == "Power" else len(self.sequence),
            d_vocab_out=n,
            d_model=d,
            layers=self.layers,
            heads=self.heads,
            d_head=d // self.heads,
            d_mlp=h,
            layer_norm=self.form != "plain",
            bias=self.form == "pre-LN",
        )
        weights = {name: w.numpy() for name, w in model.state_dict().items()}
        if self.form == "Power":
            del weights["ln_final.w"], weights["ln_final.b"]
        return weights

    def data(self):
        """Return the inputs [input, batch, example], the tokens and the labels."""
        rng, size = np.random.default_rng(0), (1 if self.full_batch else BATCHES, self.batch)
        inputs = rng.integers(self.symbols, size=(self.inputs, *size))
        columns = iter(inputs)
        tokens = [next(columns) if np.ndim(one) else np.full(size, one) for one in self.sequence]
        return inputs, np.stack(tokens, -1), rng.integers(self.symbols, size=(*size, self.labels))


def fused(shape, threads):
    """Minibatches are laid out within the timed call, as they are in training."""
    state = {name: np.stack([w, 0 * w, 0 * w]) for name, w in shape.weights().items()}
    arguments, (inputs, tokens, labels) = (state, shape.activation, ADAMW, threads), shape.data()
    if shape.form == "MLP":
        model = table_mlp(*arguments, batch_size=shape.batch)
    elif shape.labels > 1:
        sizes = {"width": shape.inputs, "batch_size": shape.batch}
        model = SequenceTransformer(*arguments, **sizes)
    else:
        power = {"norm_after": True, "fixed_positions": shape.positions}
        options = power if shape.form == "Power" else {}
        model = table_transformer(
            *arguments, sequence=shape.sequence, batch_size=shape.batch, **options
        )

    def lay_out(chosen):
        if shape.labels > 1:
            before = [(0, 0), (0, 0), (shape.inputs - shape.labels, 0)]
            return model.batches(tokens[chosen], np.pad(labels[chosen], before, constant_values=-1))
        return model.examples(*inputs[:, chosen], labels[chosen, :, 0])

    done, whole = 0, lay_out([0])

    def advance(steps):
        nonlocal done
        batches = whole if shape.full_batch else lay_out((done + np.arange(steps)) % BATCHES)
        model.train(batches, done, [LR] * steps)
        done += steps
        losses = model.scores(batches).losses
        return losses.reshape(1 if shape.full_batch else steps, -1)[-1].mean()

    return advance


def as_matrices(weights):
    """Put each layer's Q, K and V side by side, as one linear layer has them."""
    merged = {name: w for name, w in weights.items() if name[-2:] not in ("_Q", "_K", "_V")}
    for name, w in weights.items():
        if name.endswith("_Q"):
            stacked = np.concatenate([weights[name[:-1] + letter] for letter in "QKV"])
            merged[f"{name}KV"] = np.concatenate(list(stacked), -1)
        elif name.endswith("W_O"):
            merged[name] = w.reshape(-1, w.shape[-1])
    return merged


def torch_logits(shape, positions, w, tokens):
    """Power et al. have LayerNorm after each residual sum, fixed positions and no biases."""
    activate = torch.relu if shape.activation == "relu" else torch.square

    def linear(x, owner, name):
        return functional.linear(x, w[f"{owner}.W_{name}"].T, w.get(f"{owner}.b_{name}"))

    def norm(x, name, wanted=True):
        if not wanted or f"{name}.w" not in w:
            return x
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.w"], w[f"{name}.b"])

    if shape.form == "MLP":
        x = torch.cat([w[name][x] for name, x in zip(EMBEDDINGS, tokens.T, strict=False)], 1)
        return activate(x @ w["W_in"]) @ w["W_U"]
    after = shape.form == "Power"
    x = functional.embedding(tokens, w["embed.W_E"]) + w.get("pos_embed.W_pos", positions)
    for block in (f"blocks.{layer}" for layer in range(shape.layers)):
        qkv = linear(norm(x, f"{block}.ln1", not after), f"{block}.attn", "QKV")
        q, k, v = qkv.unflatten(-1, (3, shape.heads, -1)).permute(2, 0, 3, 1, 4)
        z = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(z.transpose(1, 2).flatten(2), f"{block}.attn", "O")
        x = norm(x, f"{block}.ln1", after)
        if shape.d_mlp:
            pre = linear(norm(x, f"{block}.ln2", not after), f"{block}.mlp", "in")
            x = norm(x + linear(activate(pre), f"{block}.mlp", "out"), f"{block}.ln2", after)
    return linear(norm(x[:, -shape.labels :], "ln_final"), "unembed", "U").flatten(0, 1)


def plain_torch(shape, *, compiled=False):
    """With `compiled`, under `torch.compile` and with PyTorch's fused AdamW."""
    w = {name: torch.tensor(x).requires_grad_() for name, x in as_matrices(shape.weights()).items()}
    _, tokens, labels = map(torch.tensor, shape.data())
    betas, logits = ADAMW[1:3], partial(torch_logits, shape, torch.tensor(shape.positions), w)
    optimizer = torch.optim.AdamW(
        w.values(), LR, betas, ADAMW.eps, ADAMW.weight_decay, fused=compiled or None
    )

    def loss_of(tokens, labels):
        return functional.cross_entropy(logits(tokens), labels.flatten())

    loss_of, done = torch.compile(loss_of, dynamic=False) if compiled else loss_of, 0

    def advance(steps):
        nonlocal done
        for _ in range(steps):
            optimizer.zero_grad()
            loss = loss_of(tokens[done % len(tokens)], labels[done % len(tokens)])
            loss.backward()
            optimizer.step()
            done += 1
        return loss.item()

    return advance


def jitted_jax(shape):
    """The whole loop under `jit`, with the last layer's MLP at the last position only."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import jax.numpy as jnp

    _, tokens, labels = map(jnp.asarray, shape.data())
    after = shape.form == "Power"

    def loss_of(w, tokens, labels):
        def linear(x, owner, name):
            return x @ w[f"{owner}.W_{name}"] + w.get(f"{owner}.b_{name}", 0)

        def norm(x, name, wanted=True):
            if not wanted or f"{name}.w" not in w:
                return x
            return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.w"] + w[f"{name}.b"]

        x = w["embed.W_E"][tokens] + w.get("pos_embed.W_pos", shape.positions)
        for layer in range(shape.layers):
            block = f"blocks.{layer}"
            qkv = linear(norm(x, f"{block}.ln1", not after), f"{block}.attn", "QKV")
            q, k, v = jnp.split(qkv.reshape(*x.shape[:2], 3 * shape.heads, -1), 3, axis=2)
            z = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
            if layer == shape.layers - 1:
                x, z = x[:, -1], z[:, -1]
            x = norm(x + linear(z, f"{block}.attn", "O"), f"{block}.ln1", after)
            pre = linear(norm(x, f"{block}.ln2", not after), f"{block}.mlp", "in")
            x = norm(x + linear(jax.nn.relu(pre), f"{block}.mlp", "out"), f"{block}.ln2", after)
        log_probs = jax.nn.log_softmax(linear(norm(x, "ln_final"), "unembed", "U"))
        return -jnp.take_along_axis(log_probs, labels, axis=1).mean()

    def step(_, state):
        (done, _, w, m, v), (decay, beta1, beta2, eps) = state, ADAMW
        batch, t = done % len(tokens), done + 1
        loss, g = jax.value_and_grad(loss_of)(w, tokens[batch], labels[batch])
        m = {k: beta1 * m[k] + (1 - beta1) * g[k] for k in w}
        v = {k: beta2 * v[k] + (1 - beta2) * g[k] ** 2 for k in w}
        size, unbias = LR / (1 - beta1**t), 1 / jnp.sqrt(1 - beta2**t)
        w = {k: (1 - LR * decay) * w[k] - size * m[k] / (jnp.sqrt(v[k]) * unbias + eps) for k in w}
        return t, loss, w, m, v

    run = jax.jit(lambda state, steps: jax.lax.fori_loop(0, steps, step, state))
    weights = jax.tree.map(jnp.asarray, as_matrices(shape.weights()))
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = jnp.int32(0), jnp.float32(0), weights, zeros, zeros

    def advance(steps):
        nonlocal state
        state = run(state, steps)
        return float(state[1])

    return advance
