"""Time one training step of the fused engine beside its peers, for every model.

    python benchmarks/step.py [--rounds 15] [CASE ...]

Each ratio is the median over the rounds. Only ratios carry over to another machine.
"""

import argparse

import numpy as np
import peers
from fma_peak import fma_peak
from turns import check_agreement, machine, ours, prepared, take_turns

from grokscope.runs import Checkpoint
from grokscope.training.engine import make_engine
from grokscope.training.hardware import torch_threads
from grokscope.training.machine import usable_cores

CASES = {
    "S5": ("S5", {}),
    "S6": ("S6", {}),
    "C113": ("C113", {}),
    "A5": ("A5", {}),
    "S5-transformer": ("S5", {"model": "transformer"}),
    "C113-transformer": ("C113", {"model": "transformer"}),
    "sort-5": ("sort", {}),
    "sort-50": ("sort", {"length": 50}),
}
LARGE_GROUPS_RECIPE = {"lr": 0.05, "weight_decay": 1, "beta1": 0.7, "beta2": 0.95, "eps": 1e-8}
LARGE_GROUPS_RECIPE |= {"d_model": 256, "d_mlp": 128, "cycle": 800, "train_fraction": 0.4}
FUSED, LATE = "fused", "late in training"
PEERS = ["plain PyTorch", "folded JAX", "TransformerLens", "torch engine", LATE]


def contenders(name):
    task, settings = CASES[name]
    paper = settings | {"preset": "paper", "device": "cpu"}
    spec, data, start, hardware = fused = prepared(task, paper)
    found = {
        FUSED: ours(*fused),
        "torch engine": ours(*prepared(task, paper | {"engine": "torch"})),
    }
    if task == "sort":
        return None, found | {"TransformerLens": peers.transformer_lens(spec, data, start.weights)}
    found["plain PyTorch"] = peers.plain_torch(spec, data, start.weights)
    found["folded JAX"] = peers.folded_jax(spec, data, start.weights)
    if name == "S5":  # the quick recipe decays weights much faster, so it meets the denormals
        quick = prepared(task, {"device": "cpu", **LARGE_GROUPS_RECIPE})
        (engine := make_engine(*quick)).advance(5000)
        found[LATE] = ours(quick[0], data, Checkpoint(5000, engine.state()), hardware)
    n, d, h, pairs = data.classes, spec.d_model, spec.d_mlp, len(data.train.labels)
    return 6 * pairs * h * n + 12 * n * d * h, found


def after_training(name, steps=3000):
    """A new transformer's neurons hardly depend on the input, which makes its steps too fast."""
    task, settings = CASES[name]
    spec, data, start, hardware = prepared(task, settings | {"preset": "paper", "device": "cpu"})
    (engine := make_engine(spec, data, start, hardware)).advance(steps)
    return ours(spec, data, Checkpoint(steps, engine.state()), hardware)


def row(name, rounds):
    dense_flop, makers = contenders(name)
    check_agreement({name: make for name, make in makers.items() if name != LATE})
    if name.endswith("transformer"):
        makers[FUSED] = after_training(name)
    times = take_turns(makers, rounds)
    peak = np.median([fma_peak(usable_cores()) for _ in range(5)])
    ratios = {peer: f"{np.median(np.divide(one, times[FUSED])):.1f}" for peer, one in times.items()}
    share = dense_flop and f"{dense_flop / np.median(times[FUSED]) / peak:.0%}"
    cells = [f"{np.median(times[FUSED]) * 1e3:.2f}", *(ratios.get(peer, "") for peer in PEERS)]
    return f"| {name} | {' | '.join(cells)} | {share or ''} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=15)
    arguments, threads = parser.parse_args(), usable_cores()
    peak = max(fma_peak(threads) for _ in range(3)) / 1e9
    print(f"{machine()}, FMA peak {peak:.0f} GFLOP/s")
    print(
        f"| Step | Fused, ms | {' | '.join(f'{peer}, ×' for peer in PEERS)} | Share of the peak |"
    )
    print("|---" * (len(PEERS) + 3) + "|")
    with torch_threads(threads):
        for name in arguments.cases:
            print(row(name, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
