"""The folder that a request trains in: the one that the user names, or a default of its own."""

from collections.abc import Callable
from pathlib import Path

from grokscope.experiment.plan import Plan, complete, earlier_defaults
from grokscope.experiment.resume import OtherRunError, find_earlier
from grokscope.experiment.stored import is_from_another_release, read_spec
from grokscope.runs import RunFolder
from grokscope.runs.names import next_free, numbered, safe_name, with_words
from grokscope.spec import Options, OwnParts, RunSpec
from grokscope.tasks.base import Task

_IN_THE_STEM = ("model", "seed", "preset")
_NOT_NAMED = {*_IN_THE_STEM, "steps", "engine", "device", "threads", "callback"}


def plan_run(
    task: Task, settings: Options, out: Path | None, say: Callable[[str], None], *, deep: bool
) -> Plan:
    """Plan to continue the run with these settings, data and code, or else to start it."""
    spec = complete(task, settings)
    if out is not None:
        folder, kept = RunFolder(out), {}
        if is_from_another_release(folder) and (stored := read_spec(folder)):
            kept = earlier_defaults(stored.model_dump(), spec.model_dump(), settings)
        plan = _recognised(Plan.make(task, settings, out, deep=deep, kept=kept))
        if kept:
            say(describe_kept(out, kept))
        return plan

    suffix = "" if spec.preset == "quick" else f"-{spec.preset}"
    plain = Path("runs", f"{safe_name(spec.task_name)}-{spec.model}-{spec.seed}{suffix}")
    own = plain.with_name(with_words(plain.name, _changes(task, settings, spec)))
    reason = None
    # Earlier releases gave the plain name to a run with any settings.
    for path in dict.fromkeys([*numbered(own), plain]):
        try:
            if read_spec(RunFolder(path)):
                return _recognised(Plan.make(task, settings, path, deep=deep))
        except OtherRunError as error:
            reason = reason or error.fact
    path = next_free(own, lambda one: read_spec(RunFolder(one)) is None)
    if path != own:
        say(f"{reason} This run goes in {path}.")
    return Plan.make(task, settings, path, deep=deep)


def describe_kept(path: Path, kept: Options) -> str:
    values = ", ".join(f"{name} {value}" for name, value in kept.items())
    return f"{path} was begun by another release, and goes on with its own settings: {values}."


def _recognised(plan: Plan) -> Plan:
    return plan._replace(is_recognised=find_earlier(plan) is not None)


def _changes(task: Task, settings: Options, spec: RunSpec) -> list[str]:
    """Return a word for each setting that the user has moved from its default."""
    stem = {name: getattr(spec, name) for name in _IN_THE_STEM}
    plain, parts = task.complete(stem, "torch"), OwnParts.among(settings).given()
    return [
        f"own_{name}" if name in parts else f"{name}_{getattr(spec, name)}".lower()
        for name in sorted(settings.keys() - _NOT_NAMED)
        if getattr(spec, name) != getattr(plain, name)
    ]
