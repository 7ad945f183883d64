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
    from grokscope.api.monitor import Monitor
    from grokscope.api.reproductions import Reproduction, recipes, reproduce
    from grokscope.api.runs import Run, analyze, load, study, train
    from grokscope.api.studies import Study
    from grokscope.api.sweeps import Sweep, load_sweep, sweep
    from grokscope.models.mlp import MLP
    from grokscope.models.transformer import Transformer
    from grokscope.papers.result import ReproductionAnalysis
    from grokscope.report.figure import Figure, Figures
    from grokscope.sweeps.result import SweepAnalysis
    from grokscope.tasks.group.analysis.ablation import Ablation, keep, remove
    from grokscope.tasks.group.analysis.result import Analysis
    from grokscope.tasks.group.circuit import Circuit
    from grokscope.tasks.group.hand_built import build_mlp
    from grokscope.tasks.running.circuit import RunningCircuit
    from grokscope.tasks.running.result import RunningAnalysis
    from grokscope.tasks.sorting.analysis.result import SortingAnalysis
    from grokscope.tasks.sorting.circuit import SortingCircuit
    from grokscope.tasks.table.analysis.result import TableAnalysis
    from grokscope.tasks.table.circuit import TableCircuit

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

# These need PyTorch, which takes seconds to import, so each is loaded when it is first used.
_LAZY = {
    "api.monitor": ["Monitor"],
    "api.reproductions": ["Reproduction", "recipes", "reproduce"],
    "api.runs": ["Run", "analyze", "load", "study", "train"],
    "api.studies": ["Study"],
    "api.sweeps": ["Sweep", "load_sweep", "sweep"],
    "models.mlp": ["MLP"],
    "models.transformer": ["Transformer"],
    "papers.result": ["ReproductionAnalysis"],
    "report.figure": ["Figure", "Figures"],
    "sweeps.result": ["SweepAnalysis"],
    "tasks.group.analysis.ablation": ["Ablation", "keep", "remove"],
    "tasks.group.analysis.result": ["Analysis"],
    "tasks.group.circuit": ["Circuit"],
    "tasks.group.hand_built": ["build_mlp"],
    "tasks.running.circuit": ["RunningCircuit"],
    "tasks.running.result": ["RunningAnalysis"],
    "tasks.sorting.analysis.result": ["SortingAnalysis"],
    "tasks.sorting.circuit": ["SortingCircuit"],
    "tasks.table.analysis.result": ["TableAnalysis"],
    "tasks.table.circuit": ["TableCircuit"],
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"grokscope.{module}"), name)
    raise AttributeError(f"module 'grokscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
