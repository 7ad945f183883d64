"""Time a training step on `copy` beside plain PyTorch, `torch.compile` and JAX on padded batches.

    python benchmarks/sequences.py [--rounds 7] [--no-compile] [--heads 4]

Two layers of width 64, lengths 1 to 10, batches of 64. Our time includes drawing the examples, and
the peers' does not. `torch.compile` needs a C++ compiler, and a minute on its first run.
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from peers import jax_steps
from power_peers import as_matrices
from torch.nn import functional
from turns import check_agreement, machine, ours, prepared, take_turns

from grokscope.models.layers import rotary_angles
from grokscope.training.hardware import torch_threads
from grokscope.training.machine import usable_cores

SETTINGS = {
    "min_length": 1,
    "length": 10,
    "values": 64,
    "batch_size": 64,
    "device": "cpu",
    "layers": 2,
    "d_model": 64,
    "d_mlp": 256,
    "layer_norm": True,
    "bias": True,
    "activation": "relu",
    "positions": "learned",
    "tied_embeddings": False,
    "lr": 1e-3,
    "warmup": 1,
}
CASES = {
    "ReLU, learned positions": {},
    "GELU, learned positions": {"activation": "gelu"},
    "ReLU, shifted positions": {"positions": "shifted"},
    "ReLU, rotary positions": {"positions": "rotary"},
    "ReLU, no positions": {"positions": "none"},
    "GELU, shifted and tied": {
        "activation": "gelu",
        "positions": "shifted",
        "tied_embeddings": True,
    },
}
BATCHES = 25


def padded_batches(spec, data):
    """Return tokens, labels and positions for `BATCHES` steps, and last for measuring."""
    drawn = [*map(data.draw, range(BATCHES)), *data.sample(False)]
    found = []
    for step, batch in enumerate(drawn):
        tokens, labels = np.zeros((2, len(batch.tokens), data.width), np.int64)
        end, count = batch.tokens.shape[1], batch.labels.shape[1]
        labels[:] = -100
        tokens[:, :end], labels[:, end - count : end] = batch
        positions = np.arange(data.width) + 0 * tokens
        if spec.positions == "shifted" and step < BATCHES:
            positions += data.random_starts(batch, step)[:, None]
        found.append((tokens, labels, positions.clip(max=data.width + data.spare_positions - 1)))
    return found


def measured(loss, batches):
    """Weight the batches as the engines do."""
    losses = [float(loss(*batch)) for batch in batches[BATCHES:]]
    return np.average(losses, weights=[len(tokens) for tokens, *_ in batches[BATCHES:]])


def torch_loss(spec, turns, w, tokens, labels, positions):
    def linear(x, owner, name):
        return functional.linear(x, w[f"{owner}.W_{name}"].T, w[f"{owner}.b_{name}"])

    def norm(x, name):
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.w"], w[f"{name}.b"])

    def rotate(x):
        (first, second), (cos, sin) = x.chunk(2, -1), turns
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    x = functional.embedding(tokens, w["embed.W_E"])
    if "pos_embed.W_pos" in w:
        is_shifted, table = spec.positions == "shifted", w["pos_embed.W_pos"]
        x = x + (functional.embedding(positions, table) if is_shifted else table[: x.shape[1]])
    for block in "blocks.0", "blocks.1":
        qkv = linear(norm(x, f"{block}.ln1"), f"{block}.attn", "QKV")
        q, k, v = qkv.unflatten(-1, (3, spec.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = (rotate(q), rotate(k)) if spec.positions == "rotary" else (q, k)
        z = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(z.transpose(1, 2).flatten(2), f"{block}.attn", "O")
        pre = linear(norm(x, f"{block}.ln2"), f"{block}.mlp", "in")
        x = x + linear(getattr(functional, spec.activation)(pre), f"{block}.mlp", "out")
    w_u = w["embed.W_E"] if spec.tied_embeddings else w["unembed.W_U"].T
    logits = functional.linear(norm(x, "ln_final"), w_u, w["unembed.b_U"])
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def plain_torch(spec, data, weights, *, compiled=False):
    """With `compiled`, under `torch.compile` and with PyTorch's fused AdamW."""
    batches = [[*map(torch.tensor, batch)] for batch in padded_batches(spec, data)]
    angles = rotary_angles(data.width, spec.d_head // 2).float()
    loss = partial(torch_loss, spec, (angles.cos(), angles.sin()))
    fast = torch.compile(loss, dynamic=False) if compiled else loss

    def make():
        w = {name: torch.tensor(x).requires_grad_() for name, x in as_matrices(weights).items()}
        adamw = spec.lr, (spec.beta1, spec.beta2), spec.eps, spec.weight_decay
        optimizer = torch.optim.AdamW(w.values(), *adamw, fused=compiled or None)

        def advance(steps):
            for step in range(steps):
                optimizer.zero_grad()
                fast(w, *batches[step % BATCHES]).backward()
                optimizer.step()

        return advance, lambda: measured(torch.no_grad()(partial(loss, w)), batches)

    return make


def jax_loss(spec, w, tokens, labels, _positions):
    """Only for a ReLU and learned positions."""

    def linear(x, owner, name):
        return x @ w[f"{owner}.W_{name}"] + w[f"{owner}.b_{name}"]

    def norm(x, name):
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.w"] + w[f"{name}.b"]

    x = w["embed.W_E"][tokens] + w["pos_embed.W_pos"][: tokens.shape[1]]
    for block in "blocks.0", "blocks.1":
        qkv = linear(norm(x, f"{block}.ln1"), f"{block}.attn", "QKV")
        q, k, v = jnp.split(qkv.reshape(*x.shape[:2], 3 * spec.heads, -1), 3, axis=2)
        z = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        x = x + linear(z, f"{block}.attn", "O")
        pre = linear(norm(x, f"{block}.ln2"), f"{block}.mlp", "in")
        x = x + linear(jax.nn.relu(pre), f"{block}.mlp", "out")
    log_probs = jax.nn.log_softmax(linear(norm(x, "ln_final"), "unembed", "U"))
    right = jnp.take_along_axis(log_probs, labels.clip(0)[..., None], -1)[..., 0]
    return -(right * (labels >= 0)).sum() / (labels >= 0).sum()


def jitted_jax(spec, data, weights):
    batches, loss = padded_batches(spec, data), partial(jax_loss, spec)
    stacked = jnp.asarray(batches[:BATCHES])
    return jax_steps(
        lambda w, step: loss(w, *stacked[step % BATCHES]),
        lambda w: measured(partial(jax.jit(loss), w), batches),
        spec,
        as_matrices(weights),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    peers, first = ["plain PyTorch", "torch.compile", "JAX"], "the first row"
    columns = " | ".join(["Step", "Fused, ms", "Times the first row's", *peers])
    print(machine(), f"| {columns} |", "|---" * 6 + "|", sep="\n")
    usual = SETTINGS | {"heads": options.heads, "d_head": 64 // options.heads}
    for name, change in CASES.items():
        spec, data, start, _ = fused = prepared("copy", usual | change)
        makers = {"fused": ours(*fused), "plain PyTorch": plain_torch(spec, data, start.weights)}
        if not change:
            makers["JAX"] = jitted_jax(spec, data, start.weights)
        if not (change or options.no_compile):
            makers["torch.compile"] = plain_torch(spec, data, start.weights, compiled=True)
        check_agreement(makers)
        times = take_turns(makers | {first: ours(*prepared("copy", usual))}, options.rounds)
        ratios = {peer: f"{np.median(one / times['fused']):.1f}×" for peer, one in times.items()}
        own = np.median(times["fused"]) * 1e3, np.median(times["fused"] / times[first])
        cells = *(f"{one:.2f}" for one in own), *(ratios.get(peer, "") for peer in peers)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with torch_threads(usable_cores()):
        main()
