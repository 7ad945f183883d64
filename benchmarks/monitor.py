"""Time `Monitor.record` against a plain PyTorch training step of the same model, on one thread.

python benchmarks/monitor.py
"""

import time

import numpy as np
import torch
from torch import nn

import grokscope as gs


def own_module(n):
    layers = nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, n)
    return nn.Sequential(nn.Embedding(n, 256), *layers)


def seconds(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def row(name, build):
    table = torch.tensor(gs.group(name).table)
    torch.manual_seed(0)
    model, mask = build(len(table)), torch.rand(table.shape) < 0.4
    pairs, labels = mask.nonzero(), table[mask]
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    monitor = gs.Monitor(model, task=name, train_split=mask)

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pairs), labels).backward()
        optimizer.step()

    times = np.array([(seconds(step), seconds(monitor.record, i)) for i in range(12)])[2:]
    plain, recording = np.median(times, 0) * 1e3
    return (
        f"| {name} | {build.__name__} | {plain:.0f} | {recording:.0f} | {recording / plain:.1f} |"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Task | Model | Step, ms | Record, ms | Ratio |\n" + "|---" * 5 + "|")
    for task in "S5", "C113":
        for model in gs.MLP, own_module:
            print(row(task, model), flush=True)
