"""Paths and programs of published transformers: how short, how faithful, and how quickly found.

    python benchmarks/circuits.py FOLDER...

Each folder has a GPT-2 model, `examples.npz` and `longer.npz`. Half of the first file is searched
on, and the rest is checked on. Times are CPU seconds on one thread.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

import grokscope as gs
from grokscope.analyses.base import Known
from grokscope.analyses.paths.analyser import PrunedPaths
from grokscope.analyses.programs.analyser import Programs
from grokscope.analyses.subject import SequenceSubject
from grokscope.interop.hugging_face import read_gpt2
from grokscope.results import percent
from grokscope.tasks.sequences.examples import Samples, SequenceExamples


def examples(path):
    with np.load(path) as file:
        return SequenceExamples(file["tokens"].astype(int), file["targets"])


def row(folder):
    short, longer = (examples(folder / f"{name}.npz") for name in ("examples", "longer"))
    samples = Samples(short[: len(short) // 2], short[len(short) // 2 :], longer)
    subject = SequenceSubject(
        gs.sequences(folder / "examples.npz"), read_gpt2(folder), given=samples
    )
    yield f"`{folder.name}`"
    for analyser, name in ((PrunedPaths(), "paths"), (Programs(), "program")):
        start = time.process_time()
        found = analyser.measure(subject, Known({}, None, deep=False)).fields.get(name)
        seconds = f"{time.process_time() - start:.0f} s"
        if not found:
            yield from ["none", "", *[""] * (name == "program"), seconds]
            continue
        yield f"{len(found.kept)} of {found.total}" if name == "paths" else str(found.lines)
        yield f"{percent(found.agreement)}, {percent(found.agreement_longer)}"
        if name == "program":
            yield ", ".join(
                f"{x.interchange:.0%} ({x.control:.0%})" for x in found.steps if x.swaps
            )
        yield seconds


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Model | Paths | Agreement | Time | Lines | Agreement | Interchange (control) | Time |")
    print("|---" * 8 + "|")
    for name in sys.argv[1:]:
        print(f"| {' | '.join(row(Path(name)))} |", flush=True)
