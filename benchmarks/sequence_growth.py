"""How a step on `copy` and its memory grow with the length, the vocabulary and the batch.

python benchmarks/sequence_growth.py
"""

import tracemalloc

import numpy as np
from turns import machine, ours, prepared, take_turns

SETTINGS = {
    "min_length": 1,
    "length": 10,
    "values": 100,
    "batch_size": 64,
    "device": "cpu",
    "layers": 2,
    "d_model": 64,
    "heads": 4,
    "d_head": 16,
    "d_mlp": 256,
}
CASES = {
    "Lengths to 10, 100 values, batches of 64": {},
    "Lengths to 100": {"length": 100, "values": 200},
    "1,000 values": {"values": 1000},
    "Batches of 640": {"batch_size": 640},
}


def megabytes(make):
    """The most that NumPy's arrays take, from building the engine to measuring it."""
    tracemalloc.start()
    advance, loss = make()
    advance(3), loss()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    runs = {name: prepared("copy", SETTINGS | change) for name, change in CASES.items()}
    makers = {name: ours(*arguments) for name, arguments in runs.items()}
    times = take_turns(makers, rounds=6)
    print(machine(), "| Task | Tokens a step | ms a step | µs a token | MB |", sep="\n")
    print("|---" * 5 + "|")
    for name, (_, data, *_) in runs.items():
        tokens = np.mean([data.draw(step).lengths.sum() for step in range(20)])
        step = np.median(times[name])
        cells = f"{tokens:,.0f} | {step * 1e3:.1f} | {step * 1e6 / tokens:.1f}"
        print(f"| {name} | {cells} | {megabytes(makers[name]):.0f} |")


if __name__ == "__main__":
    main()
