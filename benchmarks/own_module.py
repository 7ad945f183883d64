"""Time `gs.analyze` of an MLP on C599, as one of our modules and as a user's.

    python benchmarks/own_module.py [--against OTHER/src] [--rounds 5]

`--against` names the sources of another version, which is timed in turns with this one.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
import torch
from torch import nn

import grokscope as gs

ORDER = 599


class Theirs(nn.Module):
    def __init__(self, order):
        super().__init__()
        self.embed = nn.Embedding(order, 128)
        self.hidden, self.unembed = nn.Linear(256, 128), nn.Linear(128, order)

    def forward(self, pairs):
        return self.unembed(self.hidden(self.embed(pairs).flatten(1)).relu())


def seconds(make, order):
    torch.manual_seed(0)
    model, began = make(order), time.perf_counter()
    gs.analyze(model, group=f"C{order}", as_is=True)
    return time.perf_counter() - began


def in_a_new_process(sources):
    environment = os.environ | ({"PYTHONPATH": sources} if sources else {})
    return json.loads(
        subprocess.check_output([sys.executable, __file__, "--once"], env=environment)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        seconds(gs.MLP, 211)  # imports everything, and loads the kernels
        print([seconds(make, ORDER) for make in (gs.MLP, Theirs)])
        return
    versions = [None, arguments.against] if arguments.against else [None]
    times = np.array([[*map(in_a_new_process, versions)] for _ in range(arguments.rounds)])
    for name, (ours, *others) in zip(["gs.MLP", "A user's module"], times.T, strict=True):
        ratios = (f"{np.median(ours / one):.2f} of {np.median(one):.1f} s" for one in others)
        print(f"{name}: {np.median(ours):.1f} s", *ratios, sep=", ")


if __name__ == "__main__":
    main()
