"""What `import grokscope` offers. Its `__all__` lists these names."""
# ruff: noqa: F401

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
