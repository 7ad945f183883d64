"""What `import grokscope` offers."""

import os
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool

from grokscope import groups
from grokscope.analysis.composition.ablation import Ablation, keep, remove
from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.curves import Curves
from grokscope.analysis.composition.result import Analysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Case
from grokscope.experiment.conduct import conduct, publish
from grokscope.experiment.imported import Imported
from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import Experiment
from grokscope.groups import Group, GroupSpec
from grokscope.interop.authors import is_authors_folder
from grokscope.models.build import model_with
from grokscope.models.by_hand import build_mlp
from grokscope.models.folded import Model
from grokscope.models.mlp import MLP
from grokscope.models.transformer import Transformer
from grokscope.report.page import render
from grokscope.report.progress import ProgressDisplay
from grokscope.runs import Metrics, RunFolder, files
from grokscope.spec import Hints, Settings, Spec, validate

__all__ = [
    "MLP",
    "Ablation",
    "Analysis",
    "Circuit",
    "Run",
    "Study",
    "Transformer",
    "analyze",
    "build_mlp",
    "keep",
    "load",
    "remove",
    "study",
    "train",
]

PathLike: TypeAlias = str | os.PathLike[str]


class Study:
    """A model under analysis, as `study` returns it. Each part is computed when first used."""

    def __init__(self, case: Case) -> None:
        self._case = case

    @property
    def analysis(self) -> Analysis:
        """The verdict and every figure behind it."""
        return self._case.analysis

    @property
    def circuit(self) -> Circuit:
        """Ablations, neurons, recovered matrices, embeddings and attention."""
        return self._case.circuit

    @property
    def group(self) -> Group:
        return self.circuit.group

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return self._curves().history.copy()

    @property
    def progress(self) -> pd.DataFrame:
        """The progress measures, by snapshot."""
        return self._curves().progress.copy()

    @property
    def irrep_history(self) -> pd.DataFrame:
        """Logit similarity, fractions of variance and progress measures, by snapshot and irrep."""
        return self._curves().irrep_history.copy()

    def write_report(self, out: PathLike, *, deep: bool = False) -> Path:
        """Write `report.html` in the folder `out`, and return its path. `deep` adds t-SNE."""
        folder = RunFolder(_path(out))
        folder.check_report_only()
        files.write(folder.report, render(self._case, deep=deep))
        return folder.report

    def _curves(self) -> Curves:
        if not self._case.curves:
            raise GrokscopeError("Curves over training need the model's `checkpoints`.")
        return self._case.curves

    def __repr__(self) -> str:
        return f"<Study of a model on {self.group.name}>"

    def _repr_html_(self) -> str:
        return self.analysis._repr_html_()


class Run(Study):
    """A training run, as `train` and `load` return it."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._experiment = experiment

    @property
    def path(self) -> Path:
        return self._experiment.folder.path

    @property
    def settings(self) -> Spec:
        return self._experiment.manifest.settings

    @property
    def step(self) -> int:
        """The number of steps that `model` has trained for."""
        return self._experiment.checkpoint.step

    @property
    def train_mask(self) -> Bool[np.ndarray, "n n"]:
        """`train_mask[a, b]` says whether that pair was trained on."""
        return self._experiment.task.train_mask.copy()

    @cached_property
    def model(self) -> Model:
        """The latest model, on the CPU. Changing it changes nothing else about the run."""
        return self.snapshot(self.step)

    @property
    def snapshot_steps(self) -> list[int]:
        """The steps whose weights were kept."""
        return [*self._experiment.folder.snapshot_steps(self.step - 1), self.step]

    def snapshot(self, step: int) -> Model:
        """The model at one of `snapshot_steps`."""
        if step not in (steps := self.snapshot_steps):
            raise GrokscopeError(f"There is no snapshot of step {step}. The run has {steps}.")
        if step == self.step:
            return model_with(self.settings, self._experiment.checkpoint.weights)
        return model_with(self.settings, self._experiment.folder.read_snapshot(int(step)))

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return pd.DataFrame(self._experiment.history, columns=list(Metrics._fields))

    def write_report(self, out: PathLike | None = None, *, deep: bool = False) -> Path:
        """Build `report.html` anew, in the run's folder or in `out`, and return its path."""
        own = self._experiment.folder
        if out is not None and _path(out).resolve() != own.path.resolve():
            return super().write_report(out, deep=deep)
        with own.locked():
            publish(Experiment.open(own), partial(render, deep=deep))
        return own.report

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.group.name} at step {self.step:,}>"


def train(
    task: GroupSpec,
    *,
    out: PathLike | None = None,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Run:
    """Train a network to multiply in a group, analyse it and write its report.

    Repeating a call resumes its run, or just returns it if it is finished.

    Args:
        task: A group, or anything that `group` makes one from.
        out: The run's folder. Default: `runs/GROUP-MODEL-SEED`, plus `-paper` for that preset.
        quiet: Print nothing. Otherwise progress goes to standard error.
        **settings: preset, model, seed, steps, lr and the others in docs/reference.md.
    """
    chosen = validate(settings, Settings)
    plan = Plan.make(groups.group(task), chosen, None if out is None else _path(out))
    with ProgressDisplay(quiet=quiet) as display:
        return Run(conduct(plan, display, render))


def load(path: PathLike) -> Run:
    """Open a run folder, finished or not. Nothing is written."""
    return Run(Experiment.open(RunFolder(_path(path))))


def study(
    model: Any,
    *,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    **hints: Unpack[Hints],
) -> Study:
    """Take up any model of a group, to explain, ablate or report on. See docs/own-model.md.

    Args:
        model: A run, a run folder, a checkpoint file, a state dict, an `nn.Module`, a function or
            an array of logits. It is left as it was.
        group: What it multiplies in. Without one, the table is read off its predictions.
        train_split: Its training pairs: an n x n mask, rows of (a, b), indices a n + b, or a file.
        checkpoints: The model across training: a dictionary by step, a list, or a folder of files.
        **hints: activation, template, hidden, as_is and the others in that page.
    """
    chosen, named = validate(hints, Hints), None if group is None else groups.group(group)
    if isinstance(model, str | os.PathLike):
        model = _path(model)
        if os.path.isdir(model) and not is_authors_folder(model):  # noqa: PTH112 (Path may raise)
            model = load(model)
    if not isinstance(model, Study):
        return Study(Imported(model, named, train_split, checkpoints, chosen))
    if named and not np.array_equal(named.table, model.group.table):
        raise GrokscopeError(f"That model was trained on {model.group.name}, not that group.")
    if chosen or train_split is not None or checkpoints is not None:
        raise GrokscopeError("A run already knows its model, split and checkpoints. Pass it alone.")
    return model


def analyze(
    model: Any,
    *,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    **hints: Unpack[Hints],
) -> Analysis:
    """Explain any model of a group in one call: `study(...).analysis`."""
    return study(
        model, group=group, train_split=train_split, checkpoints=checkpoints, **hints
    ).analysis


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()
