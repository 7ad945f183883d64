"""Whether a plan may continue the run that its folder already holds."""

from grokscope.errors import GrokscopeError
from grokscope.experiment.plan import Plan
from grokscope.experiment.stored import StoredRun, has_ended, read_spec
from grokscope.training.own import difference


def find_earlier(plan: Plan) -> StoredRun | None:
    """Return the run to continue, if there is one. Refuse one with other settings or data."""
    stored, path, spec = read_spec(plan.folder), plan.folder.path, plan.setup.spec
    if stored and (conflicts := stored.conflicts(spec)):
        changes = "; ".join(f"{name} is {difference(*both)}" for name, both in conflicts.items())
        raise GrokscopeError(
            f"{path} holds a run with other settings: {changes}. Repeat its settings, or "
            "choose another folder with --out."
        )
    earlier = StoredRun.find(plan.folder, deep=plan.deep)
    if earlier:
        earlier.setup.parts = plan.setup.parts
    if earlier and earlier.task.digest != plan.setup.task.digest:
        raise GrokscopeError(
            f"{path} was trained on another table of the same name, {spec.task_name}. "
            "Restore that table, or choose another folder with --out."
        )
    if earlier and earlier.checkpoint.step > spec.steps and not spec.stops_early:
        raise GrokscopeError(
            f"{path} has already trained for {earlier.checkpoint.step:,} steps, more than "
            f"{spec.steps:,}. Ask for at least that many with --steps, or choose another "
            "folder with --out."
        )
    return earlier


def find_finished(plan: Plan) -> StoredRun | None:
    """Return the folder's run if the plan leaves nothing to train or analyse."""
    earlier = find_earlier(plan)
    if earlier and earlier.has_results and has_ended(plan.setup, earlier.checkpoint):
        return earlier
    return None
