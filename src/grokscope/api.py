"""What `import grokscope` offers."""

import os
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool

from grokscope import groups
from grokscope.analysis.composition.explain import explain
from grokscope.analysis.composition.result import Analysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.conduct import conduct, publish
from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import Experiment
from grokscope.groups import Group, GroupSpec
from grokscope.models.mlp import MLP
from grokscope.report.page import render
from grokscope.report.progress import ProgressDisplay
from grokscope.runs import Metrics, RunFolder, files
from grokscope.spec import Settings, Spec, validate

__all__ = ["MLP", "Analysis", "Run", "analyze", "load", "train"]

PathLike: TypeAlias = str | os.PathLike[str]


class Run:
    """A training run, as `train` and `load` return it."""

    def __init__(self, experiment: Experiment) -> None:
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
    def group(self) -> Group:
        return self._experiment.task.group

    @property
    def train_mask(self) -> Bool[np.ndarray, "n n"]:
        """`train_mask[a, b]` says whether that pair was trained on."""
        return self._experiment.task.train_mask.copy()

    @cached_property
    def model(self) -> MLP:
        """The latest model, on the CPU. Changing it changes nothing else about the run."""
        return MLP.from_weights(self._experiment.checkpoint.weights)

    @property
    def snapshot_steps(self) -> list[int]:
        """The steps whose weights were kept."""
        return [*self._experiment.folder.snapshot_steps(self.step - 1), self.step]

    def snapshot(self, step: int) -> MLP:
        """The model at one of `snapshot_steps`."""
        if step not in (steps := self.snapshot_steps):
            raise GrokscopeError(f"There is no snapshot of step {step}. The run has {steps}.")
        if step == self.step:
            return MLP.from_weights(self._experiment.checkpoint.weights)
        return MLP.from_weights(self._experiment.folder.read_snapshot(int(step)))

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return pd.DataFrame(self._experiment.history, columns=list(Metrics._fields))

    @property
    def progress(self) -> pd.DataFrame:
        """Restricted loss, excluded loss and the sum of squared weights, by snapshot."""
        return self._experiment.results.progress.copy()

    @property
    def irrep_history(self) -> pd.DataFrame:
        """Logit similarity and fractions of variance, by snapshot and irrep."""
        return self._experiment.results.irrep_history.copy()

    @property
    def analysis(self) -> Analysis:
        """The analysis of the latest model."""
        return self._experiment.analysis

    def write_report(self, out: PathLike | None = None) -> Path:
        """Build `report.html` anew, in the run's folder or in `out`, and return its path."""
        own = self._experiment.folder
        if out is None or _path(out).resolve() == own.path.resolve():
            with own.locked():
                publish(Experiment.open(own), render)
            return own.report
        other = RunFolder(_path(out))
        other.check_report_only()
        files.write(other.report, render(self._experiment))
        return other.report

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.group.name} at step {self.step:,}>"

    def _repr_html_(self) -> str:
        return self.analysis._repr_html_()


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
        **settings: preset, seed, split_seed, steps, train_fraction, model, d_model, d_mlp, lr,
            weight_decay, beta1, beta2, eps, engine, device, threads. See docs/reference.md.
    """
    plan = Plan.make(groups.group(task), validate(settings), None if out is None else _path(out))
    with ProgressDisplay(quiet=quiet) as display:
        return Run(conduct(plan, display, render))


def load(path: PathLike) -> Run:
    """Open a run folder, finished or not. Nothing is written."""
    return Run(Experiment.open(RunFolder(_path(path))))


def analyze(subject: Run | PathLike | MLP, *, group: GroupSpec = None) -> Analysis:
    """Explain a run, a run folder, or an `MLP` together with its `group`."""
    if isinstance(subject, str | os.PathLike):
        subject = load(subject)
    if isinstance(subject, Run):
        if group is not None and not np.array_equal(groups.group(group).table, subject.group.table):
            raise GrokscopeError(
                f"{subject.path} was trained on {subject.group.name}, not that group."
            )
        return subject.analysis
    if not isinstance(subject, MLP):
        raise GrokscopeError(
            f"Cannot analyse a {type(subject).__name__}. Pass a run, its folder or a grokscope.MLP."
        )
    if group is None:
        raise GrokscopeError('Say which group the model multiplies in, such as group="S5".')
    return explain(subject, groups.group(group))


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()
