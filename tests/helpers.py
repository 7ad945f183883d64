import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st

import grokscope as gs

FIXTURES = Path(__file__).parent / "fixtures"
TINY = {"d_model": 8, "d_mlp": 12, "threads": 1}
ENGINES = ["fused", "torch"]
SEEDS = st.integers(0, 2**32 - 1)


def relabelled(group, seed):
    """The group with its elements shuffled and nameless, and each new element's old index."""
    old = np.random.default_rng(seed).permutation(group.order)
    return gs.Group(np.argsort(old)[group.table[old][:, old]], name="G"), old


def train_tiny(out, task="D5", **settings):
    return gs.train(task, out=out, quiet=True, **TINY | settings)


def upgrade(monkeypatch):
    """Make every stored run look like that of an earlier release."""
    monkeypatch.setattr("grokscope.experiment.stored.versions", lambda: {"grokscope": "later"})


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def weights_of(model):
    return {name: weights.numpy() for name, weights in model.state_dict().items()}


def same_weights(one, other):
    return all(np.array_equal(w, weights_of(other)[name]) for name, w in weights_of(one).items())


def contents(folder):
    """Every file's bytes and time of change."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns) for path in files
    }


def python(*arguments, **environment):
    """Run Python afresh, with these variables set."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def all_pairs(order):
    return torch.cartesian_prod(torch.arange(order), torch.arange(order))


def perturbed(model, size=0.3):
    """In float64, with noise on every weight, so that no bias is 0 and no gain is 1."""
    generator = torch.Generator().manual_seed(0)
    for weights in model.double().requires_grad_(False).parameters():
        weights += size * torch.randn(weights.shape, generator=generator)
    return model


def ordering_head(length, values, sharpness=8.0):
    """A sorter by hand: it attends to the least value above the last one, and copies it."""
    size = values + 2
    model = gs.Transformer(
        size, n_ctx=2 * length + 2, d_model=2 * size, heads=1, d_head=size, d_mlp=0
    )
    last, key = torch.arange(size)[:, None], torch.arange(size)
    last = torch.where(last == values + 1, -1, last)
    scores = torch.where((key > last) & (key < values), last - key, -2 * size) * float(sharpness)
    tokens, outputs = torch.eye(2 * size).chunk(2)
    weights = {"embed.W_E": tokens, "pos_embed.W_pos": torch.zeros(2 * length + 2, 2 * size)}
    weights |= {"unembed.W_U": outputs.T * (10 + 1e-3 * key)}  # a tie must not favour the least
    attention = {"Q": tokens.T @ scores * size**0.5, "K": tokens.T, "V": tokens.T, "O": outputs}
    model.load_state_dict(weights | {f"blocks.0.attn.W_{k}": w[None] for k, w in attention.items()})
    return model.requires_grad_(False)


def similarities(analysis):
    return {irrep.name: irrep.logit_similarity for irrep in analysis.irreps}
