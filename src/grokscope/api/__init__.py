"""What `import grokscope` offers. Its `__all__` lists these names."""
# ruff: noqa: F401

from grokscope.analysis.composition.ablation import Ablation, keep, remove
from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.api.reproductions import Reproduction, recipes, reproduce
from grokscope.api.runs import Run, analyze, load, study, train
from grokscope.api.studies import Study
from grokscope.api.sweeps import Sweep, load_sweep, sweep
from grokscope.models.by_hand import build_mlp
from grokscope.models.mlp import MLP
from grokscope.models.transformer import Transformer
from grokscope.papers.result import ReproductionAnalysis
from grokscope.report.figure import Figure, Figures
from grokscope.sweeps.result import SweepAnalysis
