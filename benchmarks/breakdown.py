"""Where the time of a fused step goes, on one thread.

    python benchmarks/breakdown.py

A transformer's operations are timed by running its program with one kind left in, on what a whole
step has left in its buffers.
"""

import time

import numpy as np
from step import CASES
from turns import prepared

from grokscope.kernels.program.interpreter import Op
from grokscope.training.engine import make_engine


def milliseconds(function, *arguments):
    def once():
        began = time.perf_counter()
        function(*arguments)
        return (time.perf_counter() - began) * 1e3

    return min(once() for _ in range(15))


def engine_for(case):
    task, settings = CASES[case]
    return make_engine(
        *prepared(task, settings | {"preset": "paper", "threads": 1, "device": "cpu"})
    )


def transformer(case):
    (engine := engine_for(case)).advance(1000)  # at the start, more ReLUs can be skipped
    linked, whole = engine._model._linked, engine._model._linked.training

    def time_of(jobs, tile_jobs):
        linked.training = whole
        engine._model.train(engine._parts["train"], 0, [0.0])
        kept = {"jobs": whole.jobs[jobs], "tile_jobs": whole.tile_jobs[:, tile_jobs].copy()}
        linked.training = whole._replace(**kept, needs=np.zeros(jobs.sum(), np.int64))
        return milliseconds(engine._model.train, engine._parts["train"], 0, [0.0])

    is_tiles, ops = whole.jobs[:, 0, 0] == Op.TILES, whole.tile_jobs[0, :, 0, 0]
    total = time_of(np.ones_like(is_tiles), ops > 0)
    parts = {Op(op).name.lower(): time_of(is_tiles, ops == op) for op in np.unique(ops)}
    parts["weights alone"] = time_of(~is_tiles, ops > 0)
    ranked = sorted(parts.items(), key=lambda part: -part[1])[:7]
    print(f"{case}: {total:.1f} ms.", ", ".join(f"{name} {ms:.1f}" for name, ms in ranked))


def mlp(case):
    engine = engine_for(case)
    forward = milliseconds(engine._model.evaluate, engine._parts["train"])
    step = milliseconds(engine._model.train, engine._parts["train"], 0, [0.0])
    one_pair = engine._model.examples(*np.zeros((3, 1), int))
    fixed = milliseconds(engine._model.train, one_pair, 0, [0.0])
    print(f"{case}: {step:.1f} ms. Forward {forward:.1f}, and weights alone {fixed:.1f}.")


if __name__ == "__main__":
    mlp("S5")
    transformer("S5-transformer")
    transformer("C113-transformer")
