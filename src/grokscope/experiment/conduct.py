"""Carrying out a plan."""

import platform
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Protocol

from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import Experiment
from grokscope.experiment.subject import Subject
from grokscope.models.build import initial_model
from grokscope.runs import Checkpoint, Environment, Manifest, Metrics, files
from grokscope.spec import Spec
from grokscope.training.engine import make_engine
from grokscope.training.hardware import Hardware, check_memory, torch_threads
from grokscope.training.loop import Loop


class Watcher(Protocol):
    """Whoever follows a run."""

    def say(self, message: str) -> None: ...

    def show(self, step: int, spec: Spec, latest: Metrics) -> None: ...


def conduct(plan: Plan, watcher: Watcher, render: Callable[[Experiment], str]) -> Experiment:
    """Do whatever is left of training, analysis and the report, which `render` makes."""
    folder, subject = plan.folder, plan.subject
    earlier = plan.find_earlier()
    if earlier and earlier.satisfies(subject) and earlier.has_results and folder.report.exists():
        watcher.say(f"{folder.path} is finished, at step {earlier.checkpoint.step:,}.")
        return earlier

    check_memory(subject.spec, subject.size, plan.hardware.threads)
    subject.describe()  # an impossible task is refused before its folder is made
    with folder.locked(), torch_threads(plan.hardware.threads):
        earlier = plan.find_earlier()  # another process may have held the lock in between
        if not (earlier and earlier.subject.spec == subject.spec and earlier.satisfies(subject)):
            _train(plan, earlier, watcher)
        watcher.say("Analysing.")
        experiment = Experiment.open(folder, deep=plan.deep)
        publish(experiment, render)
    return experiment


def publish(experiment: Experiment, render: Callable[[Experiment], str]) -> None:
    """Save the results and the report. The caller holds the folder's lock."""
    experiment.save_results()
    files.write(experiment.folder.report, render(experiment))


def _train(plan: Plan, earlier: Experiment | None, watcher: Watcher) -> None:
    folder, subject, hardware, _ = plan
    spec, task = subject.spec, (earlier.subject if earlier else subject).task
    start = earlier.checkpoint if earlier else _initial_checkpoint(subject)
    environments = earlier.manifest.environments if earlier else ()
    here = _environment(hardware, start.step)
    notes = earlier.notes if earlier else []
    for message in [*notes, _announcement(plan, start.step), *subject.cautions()]:
        watcher.say(message)
    if not environments or environments[-1].model_copy(update={"from_step": start.step}) != here:
        if environments:
            watcher.say("Threads, device or versions have changed, so rounding may differ.")
        environments = (*environments, here)

    folder.write_manifest(Manifest(settings=spec, environments=environments))
    if not earlier:
        subject.save(folder)
        folder.write_checkpoint(start)
    engine = make_engine(spec, task, start, hardware, watcher.say)
    Loop(engine, folder, start, sparse=subject.has_small_batches).run(
        spec.steps,
        stop=subject.should_stop,
        show=lambda step, latest: watcher.show(step, spec, latest),
    )


def _initial_checkpoint(subject: Subject) -> Checkpoint:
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
        versions=_versions(),
    )


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("grokscope", "torch", "numba", "numpy")}
    return {"python": platform.python_version(), **packages}
