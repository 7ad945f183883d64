"""Time one training step of the fused engine beside plain PyTorch and JAX.

    python benchmarks/step.py [--group S5] [--rounds 30]

The contenders take turns, a fraction of a second each, so that a machine whose speed drifts slows
them alike. Only the ratios carry over to another machine.
"""

import argparse
import platform
import time
from pathlib import Path

import numpy as np
import peers
from fma_peak import fma_peak
from rich.console import Console
from rich.table import Table

import grokscope as gs
from grokscope import presets
from grokscope.kernels.host import WIDTH
from grokscope.runs import Checkpoint
from grokscope.tasks.composition import Composition
from grokscope.training.engine import make_engine
from grokscope.training.hardware import Hardware, torch_threads, usable_cores

FUSED, LATE = "fused", "fused, late in training"


def engine(name, spec, task, start, threads):
    """A contender is two functions: one takes steps, and one gives the loss."""
    spec = spec.model_copy(update={"engine": name})
    made = make_engine(spec, task, start, Hardware(name, "cpu", threads))
    return made.advance, lambda: made.evaluate(test=False)[0]


def contenders(group, threads, late_step):
    spec = presets.for_group(group, {"preset": "paper"}, "fused")
    task = Composition.split(group, spec.train_fraction, spec.split_seed)
    weights = {name: w.numpy() for name, w in gs.MLP(group.order).state_dict().items()}
    start = Checkpoint.initial(weights)

    # The quick recipe decays weights 30 times as fast, so it gets through the denormals.
    quick = presets.for_group(group, {"train_fraction": spec.train_fraction}, "fused")
    trained = make_engine(quick, task, start, Hardware("fused", "cpu", threads))
    trained.advance(late_step)
    late = Checkpoint(late_step, trained.state())

    n, d, h, pairs = group.order, spec.d_model, spec.d_mlp, len(task.train.a)
    dense_flop = 6 * pairs * h * n + 12 * n * d * h
    return dense_flop, {
        FUSED: lambda: engine("fused", spec, task, start, threads),
        LATE: lambda: engine("fused", quick, task, late, threads),
        "torch engine": lambda: engine("torch", spec, task, start, threads),
        "JAX, folded and jitted": peers.folded_jax(spec, task, weights),
        "plain PyTorch": lambda: peers.plain_torch(spec, task, weights),
    }


def seconds_a_step(make, steps):
    advance, _ = make()
    time.sleep(0.05)  # lets the last contender's threads stop spinning
    advance(2)
    began = time.perf_counter()
    advance(steps)
    return (time.perf_counter() - began) / steps


def check_agreement(makers):
    losses = {}
    for name, make in makers.items():
        advance, loss = make()
        advance(10)
        losses[name] = loss()
    del losses[LATE]
    if np.ptp(list(losses.values())) > 1e-4:
        raise SystemExit(f"The contenders do not compute the same thing: {losses}")


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--group", default="S5")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--late-step", type=int, default=10_000)
    arguments = parser.parse_args()
    threads = usable_cores()

    with torch_threads(threads):
        dense_flop, makers = contenders(gs.group(arguments.group), threads, arguments.late_step)
        check_agreement(makers)
        steps = {name: max(2, round(0.3 / seconds_a_step(m, 3))) for name, m in makers.items()}
        times, peaks = {name: [] for name in makers}, []
        for _ in range(arguments.rounds):
            peaks.append(fma_peak(threads))
            for name, make in makers.items():
                times[name].append(seconds_a_step(make, steps[name]))

    table = Table("step", "median ms", "best ms", "× fused, median (quartiles)", "× fused, bests")
    for name, seconds in times.items():
        low, ratio, high = np.percentile(np.divide(seconds, times[FUSED]), [25, 50, 75])
        table.add_row(
            name,
            f"{np.median(seconds) * 1e3:.2f}",
            f"{min(seconds) * 1e3:.2f}",
            f"{ratio:.2f} ({low:.2f}-{high:.2f})",
            f"{min(seconds) / min(times[FUSED]):.2f}",
        )
    share = np.median(dense_flop / np.multiply(times[FUSED], peaks))
    print(f"{arguments.group} on {processor()}: {threads} threads, vector width {WIDTH}")
    Console(width=100).print(table)
    print(f"FMA peak: {np.median(peaks) / 1e9:.0f} GFLOP/s, at best {max(peaks) / 1e9:.0f}.")
    print(
        f"Counted as its {dense_flop / 1e6:.0f} dense MFLOP, a fused step is {share:.0%} of that."
    )


if __name__ == "__main__":
    main()
