"""Train, analyse and save a run. Repeating it does only what is left."""

import platform
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from torch.backends.cpu import get_cpu_capability

from grokscope.errors import DivergenceError
from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.experiment.program_file import write_program
from grokscope.experiment.resume import find_earlier, find_finished
from grokscope.experiment.stored import StoredRun
from grokscope.experiment.subjects import has_ended
from grokscope.runs import Checkpoint, Environment, Manifest, Metrics, RunFolder, files
from grokscope.spec import RunSpec
from grokscope.training.data import Data, FixedExamples, has_cheap_steps
from grokscope.training.engine import (
    Advance,
    Engine,
    fused_obstacle,
    is_plain_adamw,
    make_engine,
    make_engines,
)
from grokscope.training.hardware import Hardware, check_memory, torch_threads
from grokscope.training.loop import Goal, Loop, train
from grokscope.versions import versions


class Progress(Protocol):
    """Receives a run's messages and its latest measurements."""

    def say(self, message: str) -> None: ...

    def show(self, step: int, spec: RunSpec, latest: Metrics) -> None: ...


def run_experiment(plan: Plan, progress: Progress) -> StoredRun:
    """Do whatever is left of training, analysis and the report."""
    folder, finished = plan.folder, find_finished(plan)
    if finished and folder.report.exists() and folder.history.exists():
        progress.say(f"{folder.path} is finished, at step {finished.checkpoint.step:,}.")
        return finished
    (outcome,) = run_experiments([plan], progress)
    if isinstance(outcome, DivergenceError):
        raise outcome
    return outcome


def run_experiments(plans: Sequence[Plan], progress: Progress) -> list[StoredRun | DivergenceError]:
    """Train plans that differ only in their seeds as one batched model, and analyse each."""
    setup, threads = plans[0].setup, plans[0].hardware.threads
    check_memory(setup.spec, setup.data, threads)  # before any folder is made
    with ExitStack() as stack:
        stack.enter_context(torch_threads(threads))
        for plan in plans:
            stack.enter_context(plan.folder.locked())
        divergences = _train(plans, progress)
        return [divergences.get(plan.folder) or _analyse(plan, progress) for plan in plans]


def _analyse(plan: Plan, progress: Progress) -> StoredRun:
    progress.say("Analysing.")
    run = StoredRun.open(plan.folder, deep=plan.deep)
    run.setup.parts, run.is_trained = plan.setup.parts, True  # the stopping rule takes a while
    plan.folder.write_history(run.checkpoint)
    run.save_results()
    write_program(plan.folder.path, run.analysis)
    files.write(plan.folder.report, run.page().html())
    return run


def _train(plans: Sequence[Plan], progress: Progress) -> dict[RunFolder, DivergenceError]:
    begun = [(plan, *found) for plan in plans if (found := _prepare_folder(plan, progress))]
    if not begun:
        return {}
    plans, datasets, starts = zip(*begun, strict=True)
    engines, advance = _make_engines(plans, datasets, starts, progress)
    spec, loops = plans[0].setup.spec, {}
    for (folder, setup, *_), data, start, engine in zip(
        plans, datasets, starts, engines, strict=True
    ):
        stop, sparse = partial(has_ended, setup), has_cheap_steps(data)
        goal = Goal(spec.steps, stop, sparse, data.subsets, setup.parts.callback)
        loops[folder] = Loop(engine, folder, start, goal)
    train([*loops.values()], advance, lambda step, latest: progress.show(step, spec, latest))
    return {folder: loop.divergence for folder, loop in loops.items() if loop.divergence}


def _make_engines(
    plans: Sequence[Plan],
    datasets: Sequence[Data],
    starts: Sequence[Checkpoint],
    progress: Progress,
) -> tuple[list[Engine], Advance]:
    """Several seeds become one batched model if their optimiser and data allow it."""
    spec, hardware = plans[0].setup.spec, plans[0].hardware
    counts = {data.train_mask.sum() for data in datasets if isinstance(data, FixedExamples)}
    if len(plans) > 1 and is_plain_adamw(spec) and len(counts) <= 1:
        return make_engines(spec, datasets, starts, hardware)
    engines = [
        make_engine(plan.setup.spec, data, start, hardware, progress.say, plan.setup.parts)
        for plan, data, start in zip(plans, datasets, starts, strict=True)
    ]

    def advance(members: Sequence[int], steps: int) -> None:
        for member in members:
            engines[member].advance(steps)

    return engines, advance


def _prepare_folder(plan: Plan, progress: Progress) -> tuple[Data, Checkpoint] | None:
    """Record the settings. Return the data and where to start, or None if no training is left."""
    folder, setup, hardware, *_ = plan
    earlier = find_earlier(plan)  # only now is it sure that no other process is at work on it
    if earlier and earlier.setup.spec == setup.spec and earlier.is_trained:
        return None
    start = earlier.checkpoint if earlier else initial_checkpoint(setup)
    environments = earlier.environments if earlier else ()
    here = _environment(hardware, start.step)
    problems = earlier.problems if earlier else []
    for message in [*problems, _announcement(plan, start.step), *setup.warnings()]:
        progress.say(message)
    if not environments or environments[-1].model_copy(update={"from_step": start.step}) != here:
        if environments:
            progress.say("Threads, hardware or versions have changed, so rounding may differ.")
        environments = (*environments, here)

    folder.write_manifest(Manifest(settings=setup.spec.model_dump(), environments=environments))
    if earlier:
        return earlier.setup.data, start
    if arrays := setup.arrays():
        folder.write_task(arrays)
    folder.write_checkpoint(start)
    return setup.data, start


def _announcement(plan: Plan, step: int) -> str:
    spec, (engine, device, threads) = plan.setup.spec, plan.hardware
    where = f"{threads} thread{'s' * (threads > 1)}" if device == "cpu" else device
    how = f"{spec.preset} preset, seed {spec.seed}, {engine} engine on {where}"
    if obstacle := fused_obstacle(spec):
        how += f", as the fused one does not support {obstacle}"
    if step:
        return f"Resuming {plan.folder.path} from step {step:,} ({how})."
    return f"Training on {plan.setup.describe()} ({how})."


def _environment(hardware: Hardware, step: int) -> Environment:
    return Environment(
        from_step=step,
        device=hardware.device,
        threads=hardware.threads,
        platform=f"{platform.system()} {platform.machine()} {get_cpu_capability()}",
        versions=versions(),
    )
