"""Time the fused transformers beside their peers, and look for a shape on which they lose.

    python benchmarks/power.py [--rounds 15] [--threads N] [--cpu-time] [--only peers|grid]

The first table has Power et al.'s two-layer transformer and the one-layer transformer on C113,
against plain PyTorch, `torch.compile` (which needs a C++ compiler) and JAX. The second has a grid
of shapes against plain PyTorch. The contenders are checked to agree, and then take turns. Each
ratio is the median over the rounds of a peer's time over ours.
"""

import argparse
import time
from dataclasses import asdict, replace

import numpy as np
import torch
from fma_peak import fma_peak
from power_peers import Shape, fused, jitted_jax, plain_torch

ONE_LAYER = Shape("plain", layers=1, symbols=113, batch=3830, full_batch=True)
MODELS = {
    "2 layers, pre-LN with biases, `a b =`": Shape("pre-LN"),
    "2 layers, Power et al.'s form, `a op b =`": Shape("Power"),
    "1 layer on C113, full batch": ONE_LAYER,
}
CHANGES = [
    {},
    {"batch": 1},
    {"batch": 32},
    {"batch": 4096},
    {"d_model": 16, "d_mlp": 64},
    {"d_model": 512, "d_mlp": 2048, "batch": 128},
    {"d_model": 512, "d_mlp": 2048, "batch": 8},
    {"symbols": 5},
    {"symbols": 997},
    {"symbols": 2000, "batch": 32},
    {"inputs": 1},
    {"inputs": 4, "symbols": 11},
    {"activation": "square"},
]
SORTER = Shape("plain", layers=1, d_model=96, heads=2, d_mlp=0, inputs=11, labels=5, batch=128)
SORTER_CHANGES = [
    {},
    {"inputs": 101, "labels": 50, "batch": 32},
    {"layers": 2, "form": "pre-LN"},
    {"layers": 2, "form": "pre-LN", "d_mlp": 384},
    {"layers": 4, "form": "pre-LN", "d_mlp": 384, "heads": 8, "batch": 32},
    {"layers": 2, "d_model": 512, "heads": 8, "d_mlp": 2048, "batch": 8},
]
GRID = [
    *(
        replace(shape, **change)
        for shape in (Shape("MLP", d_model=256, d_mlp=128), Shape("plain", layers=1), Shape())
        for change in CHANGES
    ),
    *(Shape(**change) for change in ({"layers": 4}, {"heads": 1}, {"heads": 32}, {"d_mlp": 0})),
    *(replace(SORTER, **change) for change in SORTER_CHANGES),
]


def compare(contenders, rounds, seconds, clock):
    """Return our seconds a step, and the ratio for each of the other contenders."""

    def seconds_a_step(advance, steps):
        began = clock()
        advance(steps)
        return (clock() - began) / steps

    losses = [advance(3) for advance in contenders]
    if not np.ptp(losses) < 2e-3 * losses[0]:
        raise SystemExit(f"The contenders do not compute the same thing: {losses}")
    counts = [max(1, round(seconds / seconds_a_step(advance, 1))) for advance in contenders]
    times = np.zeros((len(contenders), rounds))
    for turn in range(rounds):
        for i, (advance, steps) in enumerate(zip(contenders, counts, strict=True)):
            time.sleep(0.05)  # lets the last contender's threads stop spinning
            times[i, turn] = seconds_a_step(advance, steps)
    return np.median(times[0]), np.median(times[1:] / times[0], axis=1)


def needed_flop(shape):
    """Count a step's dense products after the savings, as if no ReLU's zero were skipped."""
    n, d, h, batch = shape.symbols, shape.d_model, shape.d_mlp, shape.batch
    if shape.layers == 1:
        folding = d * d * (h + n) + d * h * n + 3 * n * d * d + 2 * n * d * (h + n)
        return 6 * (batch * (h * n + 2 * shape.heads * (h + n)) + folding)
    early_rows, block = (len(shape.sequence) - 2) * n, d * d + 2 * d * h
    first = 2 * n * 3 * d * d + (early_rows + 2 * batch) * (block + 2 * d * d)
    return 6 * (first + batch * (d * d + block + d * n))


def peak_by(clock, threads):
    """Return the cores' limit in FLOP for each second of this clock."""
    began, wall_began = clock(), time.perf_counter()
    return fma_peak(threads) * (time.perf_counter() - wall_began) / (clock() - began)


def against_peers(rounds, threads, clock):
    fma_peak(threads, 1)  # compiles it
    peak = max(peak_by(clock, threads) for _ in range(3))
    print(f"{threads} threads, with a float32 peak of {peak / 1e9:.0f} GFLOP/s")
    print("| Step | Fused, ms | Plain PyTorch | `torch.compile` | JAX | Share of the peak |")
    print("|---" * 6 + "|")
    for name, shape in MODELS.items():
        peers = plain_torch(shape), plain_torch(shape, compiled=True), jitted_jax(shape)
        ours, ratios = compare([fused(shape, threads), *peers], rounds, 0.25, clock)
        cells = [f"{ours * 1e3:.1f}", *(f"{ratio:.1f}×" for ratio in ratios)]
        share = needed_flop(shape) / ours / peak
        print(f"| {name} | {' | '.join(cells)} | {share:.0%} |", flush=True)


def over_the_grid(rounds, threads, clock):
    print("| Changes to the first model | Fused, ms | Plain PyTorch |\n|---|---|---|")
    ratios = {}
    for shape in GRID:
        changes = asdict(shape).items() - asdict(Shape()).items()
        name = ", ".join(f"{key} {value}" for key, value in sorted(changes)) or "none"
        contenders = [fused(shape, threads), plain_torch(shape)]
        ours, (ratios[name],) = compare(contenders, rounds, 0.05, clock)
        print(f"| {name} | {ours * 1e3:.2f} | {ratios[name]:.1f}× |", flush=True)
    slower, worst = sum(ratio < 1 for ratio in ratios.values()), min(ratios, key=ratios.get)
    print(f"The fused step is slower on {slower} of {len(GRID)} shapes.", end=" ")
    print(f"Its lowest ratio is {ratios[worst]:.1f}×, with {worst}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15, help="a third as many on the grid")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="not for JAX")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--only", choices=["peers", "grid"])
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    torch.set_num_threads(arguments.threads)
    if arguments.only != "grid":
        against_peers(arguments.rounds, arguments.threads, clock)
    if arguments.only != "peers":
        over_the_grid(max(arguments.rounds // 3, 1), arguments.threads, clock)


if __name__ == "__main__":
    main()
