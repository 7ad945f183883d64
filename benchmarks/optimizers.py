"""Time a step of C113's default MLP with each optimiser, as a multiple of AdamW's.

python benchmarks/optimizers.py [--rounds 7]
"""

import argparse

import numpy as np
import torch
from turns import machine, ours, prepared, take_turns

from grokscope.spec import OwnParts
from grokscope.training.hardware import torch_threads
from grokscope.training.machine import usable_cores

CASES = {
    "AdamW": {},
    "SGD": {"optimizer": "sgd", "lr": 0.1, "weight_decay": 1e-4},
    "Muon": {"optimizer": "muon"},
    "Grokfast": {"grokfast": 2},
    "StableMax": {"loss": "stablemax"},
    "Orthogonal gradient": {"orthogonal_gradient": True},
    "Your own (RMSprop)": {"optimizer": lambda weights: torch.optim.RMSprop(weights, 1e-3)},
    "SGD, on the torch engine": {
        "optimizer": "sgd",
        "lr": 0.1,
        "weight_decay": 1e-4,
        "engine": "torch",
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    makers = {
        name: ours(*prepared("C113", settings | {"device": "cpu"}), parts=OwnParts.among(settings))
        for name, settings in CASES.items()
    }
    with torch_threads(usable_cores()):
        times = take_turns(makers, parser.parse_args().rounds)
    print(machine(), "| Optimiser | ms a step | Times AdamW's |", "|---|---|---|", sep="\n")
    for name, own in times.items():
        print(f"| {name} | {np.median(own) * 1e3:.2f} | {np.median(own / times['AdamW']):.2f} |")


if __name__ == "__main__":
    main()
