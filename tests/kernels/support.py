"""What the tests of the kernels share."""

import os
import subprocess
import sys

import numpy as np
import torch

from grokscope.kernels.adamw import AdamW

# With no learning and no memory, Adam's first moment is the gradient.
OBSERVE = AdamW(weight_decay=0, beta1=0, beta2=0, eps=1e-8)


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


def python(*arguments, **environment):
    """Run Python afresh with these variables set, and return what it prints."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
