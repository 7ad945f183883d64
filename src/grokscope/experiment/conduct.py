"""Carrying out a plan."""

import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, TypeAlias

from grokscope.errors import DivergenceError
from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import Experiment
from grokscope.experiment.subject import Subject
from grokscope.models.build import initial_model
from grokscope.runs import Checkpoint, Environment, Manifest, Metrics, RunFolder, files
from grokscope.spec import Spec
from grokscope.training.engine import make_engines
from grokscope.training.hardware import Hardware, check_memory, torch_threads
from grokscope.training.loop import Goal, Loop, train
from grokscope.versions import versions

Render: TypeAlias = Callable[[Experiment], str]
"""Makes the report."""


class Watcher(Protocol):
    """Whoever follows a run."""

    def say(self, message: str) -> None: ...

    def show(self, step: int, spec: Spec, latest: Metrics) -> None: ...


def conduct(plan: Plan, watcher: Watcher, render: Render) -> Experiment:
    """Do whatever is left of training, analysis and the report."""
    earlier, outputs = plan.find_earlier(), (plan.folder.report, plan.folder.history)
    if earlier and plan.is_met_by(earlier) and all(path.exists() for path in outputs):
        watcher.say(f"{plan.folder.path} is finished, at step {earlier.checkpoint.step:,}.")
        return earlier
    (outcome,) = conduct_together([plan], watcher, render)
    if isinstance(outcome, DivergenceError):
        raise outcome
    return outcome


def conduct_together(
    plans: Sequence[Plan], watcher: Watcher, render: Render | None, *, keep_snapshots: bool = True
) -> list[Experiment | DivergenceError]:
    """As `conduct`, for plans that differ only in their seeds."""
    subject, threads = plans[0].subject, plans[0].hardware.threads
    check_memory(subject.spec, subject.size, threads)
    subject.describe()  # an impossible task is refused before its folder is made
    with ExitStack() as stack:
        stack.enter_context(torch_threads(threads))
        for plan in plans:
            stack.enter_context(plan.folder.locked())
        divergences = _train(plans, watcher)
        return [
            divergences.get(plan.folder) or _conclude(plan, watcher, render, keep_snapshots)
            for plan in plans
        ]


def _conclude(
    plan: Plan, watcher: Watcher, render: Render | None, keep_snapshots: bool
) -> Experiment:
    watcher.say("Analysing.")
    experiment = Experiment.open(plan.folder, deep=plan.deep)
    plan.folder.write_history(experiment.checkpoint)
    experiment.save_results()
    if render:
        files.write(plan.folder.report, render(experiment))
    if not keep_snapshots:
        plan.folder.keep_only(experiment.checkpoint.step)
    return experiment


def _train(plans: Sequence[Plan], watcher: Watcher) -> dict[RunFolder, DivergenceError]:
    begun = [(plan, *found) for plan in plans if (found := _begin(plan, watcher))]
    if not begun:
        return {}
    (_, subject, hardware, _), spec = plans[0], plans[0].subject.spec
    plans, tasks, starts = zip(*begun, strict=True)
    engines, advance = make_engines(spec, tasks, starts, hardware, watcher.say)
    loops = {
        plan.folder: Loop(
            engine,
            plan.folder,
            start,
            Goal(spec.steps, plan.subject.should_stop, subject.has_small_batches),
        )
        for plan, engine, start in zip(plans, engines, starts, strict=True)
    }
    train([*loops.values()], advance, lambda step, latest: watcher.show(step, spec, latest))
    return {folder: loop.divergence for folder, loop in loops.items() if loop.divergence}


def _begin(plan: Plan, watcher: Watcher) -> tuple[Any, Checkpoint] | None:
    """Make the folder ready. Returns the task and where to start, unless no training is left."""
    folder, subject, hardware, _ = plan
    earlier = plan.find_earlier()  # only now is it sure that no other process is at work on it
    if earlier and earlier.subject.spec == subject.spec and earlier.satisfies(subject):
        return None
    start = earlier.checkpoint if earlier else initial_checkpoint(subject)
    environments = earlier.manifest.environments if earlier else ()
    here = _environment(hardware, start.step)
    notes = earlier.notes if earlier else []
    for message in [*notes, _announcement(plan, start.step), *subject.cautions()]:
        watcher.say(message)
    if not environments or environments[-1].model_copy(update={"from_step": start.step}) != here:
        if environments:
            watcher.say("Threads, device or versions have changed, so rounding may differ.")
        environments = (*environments, here)

    folder.write_manifest(Manifest(settings=subject.spec, environments=environments))
    if not earlier:
        subject.save(folder)
        folder.write_checkpoint(start)
    return (earlier.subject if earlier else subject).task, start


def initial_checkpoint(subject: Subject) -> Checkpoint:
    model = initial_model(subject.spec, subject.size)
    return Checkpoint.initial({name: w.numpy() for name, w in model.state_dict().items()})


def _announcement(plan: Plan, step: int) -> str:
    spec, (engine, device, threads) = plan.subject.spec, plan.hardware
    where = f"{threads} thread{'s' * (threads > 1)}" if device == "cpu" else device
    how = f"{spec.preset} preset, seed {spec.seed}, {engine} engine on {where}"
    if step:
        return f"Resuming {plan.folder.path} from step {step:,} ({how})."
    return f"Training on {plan.subject.describe()} ({how})."


def _environment(hardware: Hardware, step: int) -> Environment:
    return Environment(
        from_step=step,
        device=hardware.device,
        threads=hardware.threads,
        platform=f"{platform.system()} {platform.machine()}",
        versions=versions(),
    )
