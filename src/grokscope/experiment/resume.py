"""Whether a plan may continue the run that its folder already holds."""

from grokscope.errors import GrokscopeError
from grokscope.experiment.plan import Plan
from grokscope.experiment.replay import find_edit
from grokscope.experiment.stored import StoredRun, read_spec
from grokscope.experiment.subjects import has_ended


class OtherRunError(GrokscopeError):
    """The folder holds a sound run, but not the one that was asked for."""

    def __init__(self, fact: str, remedy: str = "") -> None:
        super().__init__(f"{fact} {remedy}".strip())
        self.fact = fact


def find_earlier(plan: Plan) -> StoredRun | None:
    """Return the run to continue, if there is one. Refuse one with other settings, data or code."""
    stored, path, spec = read_spec(plan.folder), plan.folder.path, plan.setup.spec
    elsewhere = "or choose another folder with --out."
    if stored and (conflicts := stored.conflicts(spec)):
        changes = "; ".join(f"{name} is {old}, not {new}" for name, (old, new) in conflicts.items())
        raise OtherRunError(
            f"{path} holds a run with other settings: {changes}.",
            f"Repeat its settings, {elsewhere}",
        )
    if not (earlier := StoredRun.find(plan.folder, deep=plan.deep)):
        return None
    if earlier.task.digest != (task := plan.setup.task).digest:
        raise OtherRunError(
            f"{path} was trained on another {task.source} of the same name, {spec.task_name}.",
            f"Restore that {task.source}, {elsewhere}",
        )
    if (step := earlier.checkpoint.step) > spec.steps and not spec.stops_early:
        raise OtherRunError(
            f"{path} has already trained for {step:,} steps, more than {spec.steps:,}.",
            f"Ask for at least that many with --steps, {elsewhere}",
        )
    if not plan.is_recognised and (edit := find_edit(earlier, plan.setup.parts)):
        raise OtherRunError(
            f"{path} was trained by other code: {edit}.", f"Restore that code, {elsewhere}"
        )
    earlier.setup.parts = plan.setup.parts
    return earlier


def find_finished(plan: Plan) -> StoredRun | None:
    """Return the folder's run if the plan leaves nothing to train or analyse."""
    if not ((earlier := find_earlier(plan)) and earlier.has_results):
        return None
    is_same = earlier.setup.spec == plan.setup.spec
    is_over = earlier.is_trained if is_same else has_ended(plan.setup, earlier.checkpoint)
    return earlier if is_over else None
