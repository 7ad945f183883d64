"""Train small networks on algorithmic tasks, and explain the algorithm that each one learned.

import grokscope as gs

run = gs.train("S5", seed=1)
print(run.analysis)
"""

import importlib
import importlib.metadata
from typing import TYPE_CHECKING, Any

from grokscope.errors import DivergenceError, GrokscopeError
from grokscope.groups import Group, Irrep, Subgroup
from grokscope.progress import stage as _stage
from grokscope.tables.group_specs import group
from grokscope.tables.read import task
from grokscope.tables.table import Table

if TYPE_CHECKING:
    from grokscope.analyses.behaviour.running import RunningAnalysis
    from grokscope.analyses.behaviour.table_circuit import TableCircuit
    from grokscope.analyses.causal.ablation import Ablation, keep, remove
    from grokscope.analyses.irreps.circuit import Circuit
    from grokscope.analyses.irreps.results.parts import TableAnalysis
    from grokscope.analyses.irreps.results.whole import Analysis
    from grokscope.analyses.irreps.states.circuit import RunningCircuit
    from grokscope.analyses.sorting.circuit import SortingCircuit
    from grokscope.analyses.sorting.result import SortingAnalysis
    from grokscope.api.monitor import Monitor
    from grokscope.api.reproductions import Reproduction, recipes, reproduce
    from grokscope.api.runs import Run, analyze, load, study, train
    from grokscope.api.studies import Study
    from grokscope.api.sweeps import Sweep, load_sweep, sweep
    from grokscope.figures.figure import Figure, Figures
    from grokscope.models.hand_built import build_mlp
    from grokscope.models.mlp import MLP
    from grokscope.models.transformer import Transformer
    from grokscope.papers.result import ReproductionAnalysis
    from grokscope.sweeps.result import SweepAnalysis
    from grokscope.tasks.sequences.given.define import sequences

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
    "sequences",
    "study",
    "sweep",
    "task",
    "train",
]

# Most of these need PyTorch, which takes seconds to import, so each is loaded at its first use.
_LAZY = {
    "api.monitor": ["Monitor"],
    "api.reproductions": ["Reproduction", "recipes", "reproduce"],
    "api.runs": ["Run", "analyze", "load", "study", "train"],
    "api.studies": ["Study"],
    "api.sweeps": ["Sweep", "load_sweep", "sweep"],
    "tasks.sequences.given.define": ["sequences"],
    "models.mlp": ["MLP"],
    "models.transformer": ["Transformer"],
    "papers.result": ["ReproductionAnalysis"],
    "figures.figure": ["Figure", "Figures"],
    "sweeps.result": ["SweepAnalysis"],
    "analyses.causal.ablation": ["Ablation", "keep", "remove"],
    "analyses.irreps.results.whole": ["Analysis"],
    "analyses.irreps.circuit": ["Circuit"],
    "models.hand_built": ["build_mlp"],
    "analyses.behaviour.running": ["RunningAnalysis"],
    "analyses.irreps.states.circuit": ["RunningCircuit"],
    "analyses.sorting.result": ["SortingAnalysis"],
    "analyses.sorting.circuit": ["SortingCircuit"],
    "analyses.irreps.results.parts": ["TableAnalysis"],
    "analyses.behaviour.table_circuit": ["TableCircuit"],
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            with _stage("Loading libraries"):
                return getattr(importlib.import_module(f"grokscope.{module}"), name)
    raise AttributeError(f"module 'grokscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
