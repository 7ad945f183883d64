"""Runs whose accuracy jumps from 0 to 1 at chosen steps."""

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.whole.sweep_row import COLUMNS
from grokscope.sweeps.phases import first_steps
from grokscope.sweeps.run_summaries import RunSummary

STEPS = np.arange(0, 5001, 100)
NEVER = 10**9


def history(train, test):
    columns = {"train_accuracy": train <= STEPS, "test_accuracy": test <= STEPS}
    table = pd.DataFrame(columns, pd.Index(STEPS, name="step"), dtype=float)
    return table.assign(train_loss=1.1 - table.train_accuracy, test_loss=1.1 - table.test_accuracy)


def run(train=100, test=200, seed=1, task="G", status="done", **settings):
    settings = {"model": "mlp", "seed": seed, "split_seed": seed} | settings
    name = "-".join(map(str, [task, *settings.values()]))
    row = {"run": name, "path": name, "task": task, "status": status, "error": None}
    row |= {key: settings[key] for key in ("model", "seed", "split_seed")}
    if status != "done":
        return RunSummary(settings, row)
    curves, has_generalised = history(train, test), test != NEVER
    row |= {"generalised": has_generalised, "grok_step": test if has_generalised else None}
    row |= {"steps": 5000, "test_accuracy": float(has_generalised)}
    return RunSummary(settings, row | first_steps(row, curves), (), curves, None, COLUMNS)


def grid():
    """Two seeds at each lr and decay, with every phase, a mixed cell and a failure."""
    ends = {
        (0.001, 0): [(NEVER, NEVER)] * 2,
        (0.001, 1): [(100, 3000), (100, NEVER)],
        (0.01, 0): [(100, NEVER)] * 2,
        (0.01, 1): [(100, 1500), (100, 2500)],
        (0.1, 1): [(100, 200), (100, 400)],
    }
    runs = [
        run(*steps, seed=seed, lr=lr, weight_decay=decay)
        for (lr, decay), both in ends.items()
        for seed, steps in enumerate(both, 1)
    ]
    return [*runs, run(status="failed", lr=0.1, weight_decay=0)]
