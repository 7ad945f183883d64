"""Carrying out a plan."""

import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Protocol

from grokscope.analysis.composition.verdict import SMALL_ORDER
from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import Experiment, should_stop
from grokscope.groups import Group
from grokscope.models.build import initial_model
from grokscope.runs import Checkpoint, Environment, Manifest, Metrics, files
from grokscope.spec import Spec
from grokscope.tasks.composition import Composition
from grokscope.training.engine import make_engine
from grokscope.training.hardware import Hardware, check_memory, torch_threads
from grokscope.training.loop import Loop


class Watcher(Protocol):
    """Whoever follows a run."""

    def say(self, message: str) -> None: ...

    def show(self, step: int, spec: Spec, latest: Metrics) -> None: ...


def conduct(plan: Plan, watcher: Watcher, render: Callable[[Experiment], str]) -> Experiment:
    """Do whatever is left of training, analysis and the report, which `render` makes."""
    folder, spec = plan.folder, plan.spec
    earlier = plan.find_earlier()
    if earlier and earlier.satisfies(spec) and earlier.stored_results and folder.report.exists():
        watcher.say(f"{folder.path} is finished, at step {earlier.checkpoint.step:,}.")
        return earlier

    check_memory(spec, plan.group.order, plan.hardware.threads)
    task = (
        earlier.task
        if earlier
        else Composition.split(plan.group, spec.train_fraction, spec.split_seed)
    )
    with folder.locked(), torch_threads(plan.hardware.threads):
        earlier = plan.find_earlier()  # another process may have held the lock in between
        if not (earlier and earlier.manifest.settings == spec and earlier.satisfies(spec)):
            _train(plan, task, earlier, watcher)
        watcher.say("Analysing.")
        experiment = Experiment.open(folder)
        publish(experiment, render)
    return experiment


def publish(experiment: Experiment, render: Callable[[Experiment], str]) -> None:
    """Save the results and the report. The caller holds the folder's lock."""
    experiment.save_results()
    files.write(experiment.folder.report, render(experiment))


def _train(plan: Plan, task: Composition, earlier: Experiment | None, watcher: Watcher) -> None:
    folder, group, spec, hardware = plan
    start = earlier.checkpoint if earlier else _initial_checkpoint(spec, group)
    environments = earlier.manifest.environments if earlier else ()
    here = _environment(hardware, start.step)
    for note in earlier.notes if earlier else ():
        watcher.say(note)
    watcher.say(_announcement(plan, task, start.step))
    if group.order < SMALL_ORDER and task.test:
        watcher.say("A group this small may never grok. With train_fraction 1 it learns its table.")
    if not environments or environments[-1].model_copy(update={"from_step": start.step}) != here:
        if environments:
            watcher.say("Threads, device or versions have changed, so rounding may differ.")
        environments = (*environments, here)

    folder.write_manifest(Manifest(settings=spec, environments=environments))
    if not earlier:
        folder.write_task(group, task.train_mask)
        folder.write_checkpoint(start)
    Loop(make_engine(spec, task, start, hardware, watcher.say), folder, start).run(
        spec.steps,
        stop=partial(should_stop, spec, group),
        show=lambda step, latest: watcher.show(step, spec, latest),
    )


def _initial_checkpoint(spec: Spec, group: Group) -> Checkpoint:
    model = initial_model(spec, group.order)
    return Checkpoint.initial({name: w.numpy() for name, w in model.state_dict().items()})


def _announcement(plan: Plan, task: Composition, step: int) -> str:
    folder, group, spec, (engine, device, threads) = plan
    where = f"{threads} thread{'s' * (threads > 1)}" if device == "cpu" else device
    how = f"{spec.preset} preset, seed {spec.seed}, {engine} engine on {where}"
    if step:
        return f"Resuming {folder.path} from step {step:,} ({how})."
    pairs = f"{task.train_mask.sum():,} of {group.order**2:,} pairs"
    return f"Training on {pairs} of {group.name}, order {group.order} ({how})."


def _environment(hardware: Hardware, step: int) -> Environment:
    packages = {name: version(name) for name in ("grokscope", "torch", "numba", "numpy")}
    return Environment(
        from_step=step,
        device=hardware.device,
        threads=hardware.threads,
        platform=f"{platform.system()} {platform.machine()}",
        versions={"python": platform.python_version(), **packages},
    )
