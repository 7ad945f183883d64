"""Compare optimisers by how soon S5 reaches 99% test accuracy, and by the irreps that they learn.

    python benchmarks/recipes.py [--group S5] [--seeds 10] [RECIPE ...]

A recipe is changes to the paper preset, such as lr=0.03,cycle=800, perhaps with grokfast=LAMBDA
(Lee et al., 2024) or orthogonal=1 (Prieto et al., 2025). Those two take the kernel's gradient and
do their own update. Their seconds are steps times the plain kernel's step, as if that were free.
"""

import argparse
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch

import grokscope as gs
from grokscope.kernels.adamw import AdamW
from grokscope.kernels.mlp import FusedMLP
from grokscope.runs import Checkpoint
from grokscope.tasks.fixed.split import random_split
from grokscope.tasks.group import presets
from grokscope.training.data import FixedExamples
from grokscope.training.machine import usable_cores
from grokscope.training.rates import Rate

RECIPES = [
    "preset=quick",
    "lr=0.01,orthogonal=1,weight_decay=0",
    "lr=0.03,weight_decay=2",
    "lr=0.03",
    "lr=0.03,grokfast=2",
]
EVERY = 50


def start(name, seed, settings, threads=1, *, observe=False):
    group = gs.group(name)
    fraction = presets.complete(group, {}, "fused").train_fraction
    settings = {"preset": "paper", "train_fraction": fraction} | settings
    spec, task = (
        presets.complete(group, settings, "fused"),
        FixedExamples(group.table, group.order, random_split(group.table, fraction, seed)),
    )
    adamw = AdamW(spec.weight_decay, 0 if observe else spec.beta1, spec.beta2, spec.eps)
    weights = {name: w.numpy() for name, w in gs.MLP(group.order, seed=seed).state_dict().items()}
    mlp = FusedMLP(Checkpoint.initial(weights).state, "relu", adamw, threads)
    return (
        spec,
        mlp,
        *(mlp.examples(*one.inputs, one.labels) for one in (task.train, task.part("test"))),
    )


def filtered_steps(mlp, pairs, spec, grokfast=0, orthogonal=0):
    """With lr and beta1 at 0, the kernel leaves its gradient in Adam's first moment."""
    state = mlp.read()
    weights = {name: torch.from_numpy(stack[0]) for name, stack in state.items()}
    betas, slow = (spec.beta1, spec.beta2), {}
    optimizer = torch.optim.AdamW(
        weights.values(), spec.lr, betas, spec.eps, spec.weight_decay, fused=True
    )
    while True:
        mlp.train(pairs, 0, [0])
        for name, stack in mlp.read().items():
            w, g = weights[name], torch.from_numpy(stack[1])
            if orthogonal:
                across = g - w * (w * g).sum() / w.square().sum()
                g = across * g.norm() / (across.norm() + 1e-30)
            slow[name] = 0.98 * slow.get(name, g) + 0.02 * g
            w.grad = g + grokfast * slow[name]
        optimizer.step()
        mlp._write(state)
        yield


def trial(group, recipe, limit, seed):
    """The step at which it grokked, or None, and the key irreps 300 steps later."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    given = dict(one.split("=") for one in recipe.split(","))
    filters = {key: float(given.pop(key)) for key in ("grokfast", "orthogonal") if key in given}
    spec, mlp, train, test = start(group, seed, given, observe=bool(filters))
    steps, step, grokked = filtered_steps(mlp, train, spec, **filters), 0, None
    while step < (grokked + 300 if grokked else limit):
        if filters:
            for _ in range(EVERY):
                next(steps)
        else:
            mlp.train(train, step, Rate(spec, {}).ahead(step, EVERY))
        step += EVERY
        grokked = grokked or (step if mlp.evaluate(test)[1] >= 0.99 else None)
    if not grokked:
        return None, []
    model = gs.MLP.from_weights({name: stack[0] for name, stack in mlp.read().items()})
    return grokked, gs.analyze(model, group=group, as_is=True).key_irreps


def seconds_a_step(group):
    _, mlp, train, _ = start(group, 1, {}, usable_cores())
    mlp.train(train, 0, [1e-3] * 10)
    began = time.perf_counter()
    mlp.train(train, 10, [1e-3] * 500)
    return (time.perf_counter() - began) / 500


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--group", default="S5")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--limit", type=int, default=3000)
    arguments = parser.parse_args()
    pace = seconds_a_step(arguments.group)
    print(f"A step takes {pace * 1e3:.2f} ms.")
    print("| Recipe | Grokked | Median steps | Slowest | Median seconds | Seeds with each irrep |")
    print("|---" * 6 + "|")
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        for recipe in arguments.recipes:
            seeds = range(1, arguments.seeds + 1)
            results = list(
                pool.map(partial(trial, arguments.group, recipe, arguments.limit), seeds)
            )
            steps = np.array([step or np.inf for step, _ in results])
            irreps = Counter(name for _, names in results for name in names).most_common(6)
            cells = [
                recipe,
                f"{np.isfinite(steps).sum()} of {len(steps)}",
                f"{np.median(steps):,.0f}",
                f"{steps.max():,.0f}",
                f"{np.median(steps) * pace:.1f}",
                ", ".join(f"{name} {count}" for name, count in irreps),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
