import os
import subprocess
import sys
import time

import numpy as np
import torch
from hypothesis import strategies as st

import grokscope as gs
from grokscope.tasks.composition import Composition

TINY = {"d_model": 8, "d_mlp": 12, "threads": 2}
ENGINES = ["fused", "torch"]
SEEDS = st.integers(0, 2**32 - 1)


def relabelled(group, seed):
    """The group with its elements shuffled and nameless, and each new element's old index."""
    old = np.random.default_rng(seed).permutation(group.order)
    return gs.Group(np.argsort(old)[group.table[old][:, old]], name="G"), old


def train_tiny(out, task="D5", **settings):
    return gs.train(task, out=out, quiet=True, **TINY | settings)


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
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def authors_model(folder, settings):
    """One of the authors' MLPs, and its task."""
    letter = settings["group"][0]
    group = gs.group(f"{letter}{settings['group_parameter']}")
    saved = torch.load(folder / "model.pt", weights_only=True, map_location="cpu")
    names = {"W_left": "W_x", "W_right": "W_y", "W_in": "W", "W_U": "W_U"}
    model = gs.MLP.from_weights({ours: saved[theirs] for ours, theirs in names.items()})
    return model, Composition.split(group, settings["frac_train"], settings["seed"])
