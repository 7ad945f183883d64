"""Adding runs to a sweep's list, without mixing tasks or dropping what was kept."""

from collections.abc import Sequence
from contextlib import suppress

from grokscope.errors import GrokscopeError
from grokscope.experiment.stored import StoredRun
from grokscope.runs.sweep_folder import Entry, SweepFolder
from grokscope.sweeps.grid import Cell


def check_tasks(folder: SweepFolder, cells: Sequence[Cell]) -> None:
    if name := other_table(folder, cells):
        source = next(cell.task.source for cell in cells if cell.task.name == name)
        raise GrokscopeError(
            f"{folder.path} was trained on another {source} of the same name, {name}. "
            f"Restore that {source}, rename the new one, or choose another folder with --out."
        )


def other_table(folder: SweepFolder, cells: Sequence[Cell]) -> str | None:
    """Name a task whose name the sweep already uses for other content, if there is one."""
    unchecked = {cell.task.name: cell.task.digest for cell in cells}
    for entry in folder.read_entries():
        if entry.task not in unchecked or (digest := _find_digest(folder, entry)) is None:
            continue
        if digest != unchecked.pop(entry.task):
            return entry.task
    return None


def _find_digest(folder: SweepFolder, entry: Entry) -> str | None:
    if entry.digest is None:  # in format 1, only the run itself knows
        with suppress(GrokscopeError):
            if run := StoredRun.find(folder.run(entry.name)):
                return run.task.digest
    return entry.digest


def record(folder: SweepFolder, cells: Sequence[Cell], *, keep_snapshots: bool) -> list[Cell]:
    """List the cells' runs in the folder, and return the cells with their entries completed."""
    check_tasks(folder, cells)
    earlier, recorded = {entry.name: entry for entry in folder.read_entries()}, []
    for cell in cells:
        keep = keep_snapshots or _has_kept(folder, earlier.get(cell.entry.name, cell.entry))
        update = {"digest": cell.task.digest, "keep_snapshots": keep}
        recorded.append(cell._replace(entry=cell.entry.model_copy(update=update)))
    folder.add_entries(cell.entry for cell in recorded)
    return recorded


def _has_kept(folder: SweepFolder, entry: Entry) -> bool:
    """Whether an earlier command was told to keep the run's snapshots, or may have been."""
    run = folder.run(entry.name)
    if entry.keep_snapshots is None or run.was_analysed:
        return bool(entry.keep_snapshots or run.snapshot_steps(run.latest_step))
    return entry.keep_snapshots
