"""What `import grokscope` offers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Literal, TypeAlias, Unpack, overload

import numpy as np
import pandas as pd
from jaxtyping import Bool
from typing_extensions import TypeVar

from grokscope import groups
from grokscope.analysis.composition.ablation import Ablation, keep, remove
from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Case
from grokscope.experiment.conduct import conduct, publish
from grokscope.experiment.foreign import take_up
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
from grokscope.spec import CompositionSpec, Hints, Settings, SortingSpec, parse_task, validate

__all__ = [
    "MLP",
    "Ablation",
    "Analysis",
    "Circuit",
    "Run",
    "SortingAnalysis",
    "SortingCircuit",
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
_Analysis = TypeVar("_Analysis", default=Any)
_Circuit = TypeVar("_Circuit", default=Any)


class Study(Generic[_Analysis, _Circuit]):
    """A model under analysis, as `study` returns it. Each part is computed when first used."""

    def __init__(self, case: Case[_Analysis, _Circuit, Any]) -> None:
        self._case = case

    @property
    def analysis(self) -> _Analysis:
        """The verdict and every figure behind it: an `Analysis` or a `SortingAnalysis`."""
        return self._case.analysis

    @property
    def circuit(self) -> _Circuit:
        """The model's parts, to look at and to change: a `Circuit` or a `SortingCircuit`."""
        return self._case.circuit

    @property
    def group(self) -> Group:
        if not isinstance(self.circuit, Circuit):
            raise GrokscopeError("This model sorts lists, so it has no group.")
        return self.circuit.group

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return self._curve("history")

    @property
    def progress(self) -> pd.DataFrame:
        """A group network's progress measures, by snapshot."""
        return self._curve("progress")

    @property
    def irrep_history(self) -> pd.DataFrame:
        """Logit similarity, fractions of variance and progress measures, by snapshot and irrep."""
        return self._curve("irrep_history")

    @property
    def head_history(self) -> pd.DataFrame:
        """A sorter's ordering scores, by snapshot and head."""
        return self._curve("head_history")

    def write_report(self, out: PathLike, *, lists: Sequence[Sequence[int]] = ()) -> Path:
        """Write `report.html` in the folder `out`, and return its path.

        A sorter's report also shows its attention on `lists`.
        """
        self._check(lists)
        folder = RunFolder(_path(out))
        folder.check_report_only()
        files.write(folder.report, render(self._case, lists))
        return folder.report

    def _check(self, lists: Sequence[Sequence[int]]) -> None:
        for values in lists:
            if not isinstance(self.circuit, SortingCircuit):
                raise GrokscopeError("This model multiplies in a group, so it takes no list.")
            self.circuit.sort(values)

    def _curve(self, name: str) -> pd.DataFrame:
        if not (curves := self._case.curves):
            raise GrokscopeError("Curves over training need the model's `checkpoints`.")
        if name not in curves._fields:
            raise GrokscopeError(f"This model has {', '.join(curves._fields)}, but no {name}.")
        table: pd.DataFrame = getattr(curves, name)
        return table.copy()

    def __repr__(self) -> str:
        return f"<Study of {self.circuit!r}>"

    def _repr_html_(self) -> str:
        verdict: Any = self.analysis
        return str(verdict._repr_html_())


class Run(Study[_Analysis, _Circuit]):
    """A training run, as `train` and `load` return it."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._experiment = experiment

    @property
    def path(self) -> Path:
        return self._experiment.folder.path

    @property
    def settings(self) -> CompositionSpec | SortingSpec:
        return self._experiment.manifest.settings

    @property
    def step(self) -> int:
        """The number of steps that `model` has trained for."""
        return self._experiment.checkpoint.step

    @property
    def train_mask(self) -> Bool[np.ndarray, "n n"]:
        """`train_mask[a, b]` says whether that pair was trained on."""
        if isinstance(self.settings, SortingSpec):
            raise GrokscopeError("A sorter trains on fresh lists, so it has no train_mask.")
        return np.array(self._experiment.subject.task.train_mask)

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

    def write_report(
        self, out: PathLike | None = None, *, lists: Sequence[Sequence[int]] = ()
    ) -> Path:
        """Build `report.html` anew, in the run's folder or in `out`, and return its path."""
        own = self._experiment.folder
        if out is not None and _path(out).resolve() != own.path.resolve():
            return super().write_report(out, lists=lists)
        self._check(lists)
        with own.locked():
            latest = Experiment.open(own, deep=self._experiment.deep)
            is_same = latest.checkpoint.step == self.step
            publish(self._experiment if is_same else latest, partial(render, examples=lists))
        return own.report

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self._experiment.subject.name} at step {self.step:,}>"


@overload
def train(
    task: Literal["sort"],
    *,
    out: PathLike | None = None,
    deep: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Run[SortingAnalysis, SortingCircuit]: ...
@overload
def train(
    task: GroupSpec,
    *,
    out: PathLike | None = None,
    deep: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Run[Analysis, Circuit]: ...
def train(
    task: GroupSpec,
    *,
    out: PathLike | None = None,
    deep: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Run:
    """Train a network to multiply in a group or to sort, analyse it and write its report.

    Repeating a call resumes its run, or just returns it if it is finished.

    Args:
        task: `"sort"`, a group, or anything that `group` makes one from.
        out: The run's folder. Default: `runs/TASK-MODEL-SEED`, plus `-paper` for that preset.
        deep: Include the analyses that can take more than a few seconds.
        quiet: Print nothing. Otherwise progress goes to standard error.
        **settings: preset, model, seed, steps, lr and the others in docs/reference.md.
    """
    chosen = validate(settings, Settings)
    plan = Plan.make(parse_task(task), chosen, None if out is None else _path(out), deep=deep)
    with ProgressDisplay(quiet=quiet) as display:
        return Run(conduct(plan, display, render))


def load(path: PathLike, *, deep: bool = False) -> Run:
    """Open a run folder, finished or not. Nothing is written."""
    return Run(Experiment.open(RunFolder(_path(path)), deep=deep))


def study(
    model: Any,
    *,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    deep: bool = False,
    **hints: Unpack[Hints],
) -> Study:
    """Take up any sorter or model of a group, to explain or report on. See docs/own-model.md.

    Args:
        model: A run, a run folder, a checkpoint file, a state dict, an `nn.Module`, a function or
            an array of logits. It is left as it was.
        group: What it multiplies in. Without one, the table is read off its predictions.
        train_split: Its training pairs: an n x n mask, rows of (a, b), indices a n + b, or a file.
        checkpoints: The model across training: a dictionary by step, a list, or a folder of files.
        deep: Include the analyses that can take more than a few seconds.
        **hints: activation, template, hidden, length and the others in that page.
    """
    chosen, named = validate(hints, Hints), None if group is None else groups.group(group)
    if isinstance(model, str | os.PathLike):
        model = _path(model)
        if os.path.isdir(model) and not is_authors_folder(model):  # noqa: PTH112 (Path may raise)
            model = load(model)
    if not isinstance(model, Study):
        return Study(take_up(model, named, train_split, checkpoints, chosen, deep=deep))
    if named and not np.array_equal(named.table, model.group.table):
        raise GrokscopeError(f"That model was trained on {model.group.name}, not that group.")
    if chosen or train_split is not None or checkpoints is not None:
        raise GrokscopeError("A run already knows its model, split and checkpoints. Pass it alone.")
    if deep and not isinstance(model, Run):
        raise GrokscopeError("For a deep study, pass the model itself and not its study.")
    return Run(replace(model._experiment, deep=True)) if deep and isinstance(model, Run) else model


def analyze(
    model: Any,
    *,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    deep: bool = False,
    **hints: Unpack[Hints],
) -> Any:
    """Explain any model in one call: `study(...).analysis`."""
    return study(
        model, group=group, train_split=train_split, checkpoints=checkpoints, deep=deep, **hints
    ).analysis


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()
