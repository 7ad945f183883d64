"""Train small networks on algorithmic tasks, and explain the algorithm that each one learned.

import grokscope as gs

run = gs.train("S5", seed=1)
print(run.analysis)
"""

import importlib
import importlib.metadata
from typing import TYPE_CHECKING, Any

from grokscope.errors import DivergenceError, GrokscopeError
from grokscope.groups import Group, Irrep, Subgroup, group
from grokscope.tasks.table.read import task
from grokscope.tasks.table.table import Table

if TYPE_CHECKING:
    from grokscope.api import (
        MLP,
        Ablation,
        Analysis,
        Circuit,
        Figure,
        Figures,
        Monitor,
        Reproduction,
        ReproductionAnalysis,
        Run,
        RunningAnalysis,
        RunningCircuit,
        SortingAnalysis,
        SortingCircuit,
        Study,
        Sweep,
        SweepAnalysis,
        TableAnalysis,
        TableCircuit,
        Transformer,
        analyze,
        build_mlp,
        keep,
        load,
        load_sweep,
        recipes,
        remove,
        reproduce,
        study,
        sweep,
        train,
    )

__version__ = importlib.metadata.version("grokscope")

__all__ = [
    "MLP",
    "Ablation",
    "Analysis",
    "Circuit",
    "DivergenceError",
    "Figure",
    "Figures",
    "GrokscopeError",
    "Group",
    "Irrep",
    "Monitor",
    "Reproduction",
    "ReproductionAnalysis",
    "Run",
    "RunningAnalysis",
    "RunningCircuit",
    "SortingAnalysis",
    "SortingCircuit",
    "Study",
    "Subgroup",
    "Sweep",
    "SweepAnalysis",
    "Table",
    "TableAnalysis",
    "TableCircuit",
    "Transformer",
    "analyze",
    "build_mlp",
    "group",
    "keep",
    "load",
    "load_sweep",
    "recipes",
    "remove",
    "reproduce",
    "study",
    "sweep",
    "task",
    "train",
]


def __getattr__(name: str) -> Any:
    # These need PyTorch, which takes seconds to import.
    if name in __all__:
        return getattr(importlib.import_module("grokscope.api"), name)
    raise AttributeError(f"module 'grokscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
