"""Training a model, and opening one that is trained."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool

from grokscope.api.reported import AnalysisT, Formats, write_page
from grokscope.api.studies import CircuitT, Study
from grokscope.errors import GrokscopeError
from grokscope.experiment.folders import plan_run
from grokscope.experiment.imported import import_model, is_foreign_folder
from grokscope.experiment.plan import Plan
from grokscope.experiment.program_file import write_program
from grokscope.experiment.run import run_experiment
from grokscope.experiment.snapshot import Snapshot
from grokscope.experiment.stored import StoredRun
from grokscope.experiment.timing import choose_engine, has_choice
from grokscope.figures.export import check_formats
from grokscope.report.progress import RunDisplay
from grokscope.runs import RunFolder, files
from grokscope.runs.files import PathLike, as_path
from grokscope.spec import CUSTOM, OwnParts, RunSpec, validate
from grokscope.sweeps.run_summaries import holds_runs
from grokscope.tables import group_specs
from grokscope.tables.group_specs import GroupSpec
from grokscope.tasks.registry import hints_types, parse_task, validate_settings
from grokscope.training.building import load_model
from grokscope.training.data import FixedExamples
from grokscope.training.recognise import other_function

if TYPE_CHECKING:
    from grokscope.tasks.registry import AnyHints, AnySettings


class Run(Study[AnalysisT, CircuitT]):
    """A training run, as `train` and `load` return it."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__(run)
        self._run = run

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self._run.folder.path

    @property
    def settings(self) -> RunSpec:
        """Every setting of the run, with the preset's defaults filled in."""
        return self._run.setup.spec

    @property
    def step(self) -> int:
        """The number of steps that `model` has trained for."""
        return self._run.checkpoint.step

    @property
    def train_mask(self) -> Bool[np.ndarray, "*sizes"]:
        """`train_mask[a, b]` says whether that pair was trained on."""
        if not isinstance(data := self._run.setup.data, FixedExamples):
            raise GrokscopeError("This run draws fresh examples, so it has no train_mask.")
        return np.array(data.train_mask)

    @cached_property
    def model(self) -> Any:
        """The latest model, on the CPU. Changing it changes nothing else about the run."""
        return self.snapshot(self.step)

    @property
    def snapshot_steps(self) -> list[int]:
        """The steps whose weights were kept."""
        return self._run.snapshot_steps

    def snapshot(self, step: int) -> Any:
        """The model at one of `snapshot_steps`."""
        run, weights = self._run, self._run.weights_at(step)
        return load_model(self.settings, run.setup.parts, run.setup.data, weights)

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return self._run.checkpoint.history_table

    def write_report(
        self,
        out: PathLike | None = None,
        *,
        lists: Sequence[Sequence[int]] = (),
        figures: Formats = (),
    ) -> Path:
        """Build `report.html` anew, in the run's folder or in `out`, and return its path."""
        own = self._run.folder
        if self.settings.model == CUSTOM and not (self._run.setup.parts.model or figures):
            return self._copy_report(own.path if out is None else as_path(out))
        if out is not None and as_path(out).resolve() != own.path.resolve():
            return super().write_report(out, lists=lists, figures=figures)
        self.run_on(lists)
        formats = check_formats(figures)
        with own.locked():
            latest = StoredRun.find(own, deep=self._run.deep) or self._run
            latest = self._run if latest.checkpoint.step == self.step else latest
            if latest.is_trained:  # saved results mark a run as finished
                latest.save_results()
            write_program(own.path, latest.analysis)
            return write_page(latest.page(lists), own.path, formats)

    def _copy_report(self, folder: Path) -> Path:
        """Copy the saved page to a folder. Without the user's model it cannot be built again."""
        own, target = self._run.folder, RunFolder(folder)
        if folder.resolve() == own.path.resolve() and own.report.exists():
            return own.report
        page = own.report.read_bytes() if own.report.exists() else self._page().html()
        target.check_report_only()
        files.write(target.report, page)
        write_program(folder, self.analysis)
        return target.report

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self._run.task.name} at step {self.step:,}>"


class EarlierRun(Run[AnalysisT, CircuitT]):
    """A run as it was at an earlier step. It leaves the run's folder as it is."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot.run)
        self.analysed = self._snapshot = snapshot

    @property
    def step(self) -> int:
        return self._snapshot.checkpoint.step

    @property
    def history(self) -> pd.DataFrame:
        return self._snapshot.checkpoint.history_table

    def write_report(
        self,
        out: PathLike | None = None,
        *,
        lists: Sequence[Sequence[int]] = (),
        figures: Formats = (),
    ) -> Path:
        if out is None or as_path(out).resolve() == self.path.resolve():
            raise GrokscopeError(
                f"The page in {self.path} is that of the run's last step. Name another folder for "
                f"that of step {self.step:,}."
            )
        return Study.write_report(self, out, lists=lists, figures=figures)


def train(
    task: Any,
    *,
    out: PathLike | None = None,
    deep: bool = False,
    quiet: bool = False,
    callback: Callable[[dict[str, float]], object] | None = None,
    **settings: "Unpack[AnySettings]",
) -> Run:
    """Train a network on a task, analyse it and write its report.

    Repeating a call resumes its run, or just returns it if it is finished.

    Args:
        task: A task's name, or anything that `group` or `task` takes, such as a formula.
        out: The run's folder. Default: `runs/TASK-MODEL-SEED`, plus any changed settings.
        deep: Include the analyses that can take more than a few seconds.
        quiet: Print nothing. Otherwise progress goes to standard error.
        callback: Called with the step, losses and accuracies at each measurement.
        **settings: preset, model, seed, steps, lr and the others in docs/reference.md. `model`,
            `optimizer` and `loss` also take functions of your own: see docs/experiments.md.
    """
    parsed = parse_task(task)
    chosen = validate_settings({**settings, "callback": callback}, parsed)
    folder = None if out is None else as_path(out)
    with RunDisplay(quiet=quiet) as display:
        plan = plan_run(parsed, chosen, folder, display.say, deep=deep)
        if has_choice(plan, chosen):
            engine, reason = choose_engine(plan)
            display.say(reason)
            plan = Plan.make(parsed, {**chosen, "engine": engine}, plan.folder.path, deep=deep)
        return Run(run_experiment(plan, display))


def load(path: PathLike, *, deep: bool = False, model: Callable[[], Any] | None = None) -> Run:
    """Open a run folder, finished or not. Nothing is written.

    If the run trained a module of your own, its `model`, `circuit` and `figures` need `model`: the
    function that builds it.
    """
    if holds_runs(folder := as_path(path)):
        raise GrokscopeError(
            f"{folder} holds many runs. Name one, or use `grokscope report` or `load_sweep` on it."
        )
    run = StoredRun.open(RunFolder(folder), deep=deep)
    if model and run.setup.spec.model != CUSTOM:
        raise GrokscopeError(f"{folder} holds one of grokscope's own models. Leave out model.")
    setup, parts = run.setup, OwnParts(model)
    if model and (
        edit := other_function(setup.spec, parts, setup.data, run.checkpoint, run.is_on_cpu)
    ):
        raise GrokscopeError(
            f"{folder} was trained with another model: {edit}. Pass the model as it was then."
        )
    setup.parts = parts
    return Run(run)


def study(
    model: Any,
    *,
    task: Any = None,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    step: int | None = None,
    deep: bool = False,
    **hints: "Unpack[AnyHints]",
) -> Study:
    """Open any trained model, to explain it or report on it. See docs/own-model.md.

    Args:
        model: A run, a run folder, a checkpoint file, a state dict, an `nn.Module`, a function or
            an array of logits. It is left as it was.
        task: What it was trained on, as `train` takes it. By default its predictions decide.
        group: The same, where that has to be a group.
        train_split: Its training pairs: an n x n mask, rows of (a, b), indices a n + b, or a file.
        checkpoints: The model across training: a dictionary by step, a list, or a folder of files.
        step: One of a run's `snapshot_steps`, to study the model as it was then.
        deep: Include the analyses that can take more than a few seconds.
        **hints: activation, template, hidden, length and the others in that page.
    """
    if task is not None and group is not None:
        raise GrokscopeError("Give either task or group.")
    task = task if group is None else group_specs.group(group)
    chosen, named = validate(hints, *hints_types()), None if task is None else parse_task(task)
    if isinstance(model, str | os.PathLike):
        model = as_path(model)
        if os.path.isdir(model) and not is_foreign_folder(model):  # noqa: PTH112 (Path may raise)
            model = load(model)
    if step is not None and not isinstance(model, Run):
        raise GrokscopeError(
            "step needs a run, or its folder. Otherwise name that step's own file."
        )
    if not isinstance(model, Study):
        given = {"train_split": train_split, "checkpoints": checkpoints}
        return Study(import_model(model, chosen, task=named, deep=deep, **given))
    trained_on = model.analysed.task
    if named and (type(named), named.digest) != (type(trained_on), trained_on.digest):
        raise GrokscopeError(f"That model was trained on {trained_on.name}, not on {named.name}.")
    if chosen or train_split is not None or checkpoints is not None:
        raise GrokscopeError("A run already knows its model, split and checkpoints. Pass it alone.")
    if deep and not isinstance(model, Run):
        raise GrokscopeError("For a deep study, pass the model itself and not its study.")
    run = model.analysed
    if isinstance(run, Snapshot):
        run, step = run.run, run.checkpoint.step if step is None else step
    if not isinstance(run, StoredRun) or not (deep or step is not None):
        return model
    if step is not None and step != run.checkpoint.step:
        return EarlierRun(Snapshot(run, step, deep=deep))
    return Run(run.deepened() if deep else run)


def analyze(
    model: Any,
    *,
    task: Any = None,
    group: GroupSpec = None,
    train_split: Any = None,
    checkpoints: Any = None,
    step: int | None = None,
    deep: bool = False,
    **hints: "Unpack[AnyHints]",
) -> Any:
    """Explain any model in one call: `study(...).analysis`."""
    return study(
        model,
        task=task,
        group=group,
        train_split=train_split,
        checkpoints=checkpoints,
        step=step,
        deep=deep,
        **hints,
    ).analysis
