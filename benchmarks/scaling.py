"""How the MLP's step, its memory and its certificate grow with the order of the group.

python benchmarks/scaling.py
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
from turns import prepared

import grokscope as gs
from grokscope.analyses.proofs.groups.proof import prove
from grokscope.training.engine import make_engine


def best_of(function, rounds):
    def once():
        began = time.perf_counter()
        function()
        return time.perf_counter() - began

    return min(once() for _ in range(rounds))


def measure(name):
    group = gs.group(name)
    settings = {"preset": "paper", "train_fraction": 0.25, "device": "cpu"}
    spec, data, start, hardware = prepared(group, settings)
    engine = make_engine(spec, data, start, hardware)
    engine.evaluate("test")
    step = best_of(lambda: engine.advance(3), 7) / 3
    memory = psutil.Process().memory_info().rss

    cyclic = gs.group(f"C{group.order}")
    model = gs.build_mlp(cyclic, [f"freq_{k}" for k in (1, 2, 3, 5, 7, 11, 13, 17)])
    circuit = gs.study(model, group=cyclic, as_is=True).circuit
    proof = best_of(lambda: prove(circuit.network.mlp(), circuit.means), 2)
    return [
        name,
        group.order,
        f"{step * 1e3:.1f}",
        f"{memory / 1e9:.2f}",
        f"{proof / group.order**2 * 1e6:.1f}",
    ]


def main():
    print(
        "| Group | Order | Step, ms | Process, GB | Certificate, µs a pair |\n" + "|---" * 5 + "|"
    )
    for name in "A5", "S5", "C2xS5", "A6", "S6":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            cells = process.submit(measure, name).result()
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
