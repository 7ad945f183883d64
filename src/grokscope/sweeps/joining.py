"""Matching a grid with the runs that a sweep's folder already holds."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from grokscope.errors import GrokscopeError
from grokscope.experiment.folders import describe_kept
from grokscope.experiment.plan import LABELS, earlier_defaults
from grokscope.experiment.replay import find_edit
from grokscope.experiment.stored import StoredRun, is_from_another_release
from grokscope.runs.names import next_free, numbered
from grokscope.runs.sweep_folder import Entry, SweepFolder
from grokscope.spec import Options, OwnParts
from grokscope.sweeps.entries import other_table
from grokscope.sweeps.grid import Cell, cohort_of

_Labels = tuple[str | None, ...]


def default_folder(stem: Path, cells: Sequence[Cell]) -> tuple[SweepFolder, list[Cell]]:
    """Choose the sweep that has some of the grid's settings already, or else a new folder."""
    for folder in map(SweepFolder, numbered(stem)):
        if (entries := folder.read_entries()) and not other_table(folder, cells):
            labelled = label_code(folder, cells)
            if {*map(cohort_of, entries)} & {cohort_of(cell.entry) for cell in labelled}:
                return folder, labelled
    folder = SweepFolder(next_free(stem, lambda path: not SweepFolder(path).read_entries()))
    return folder, label_code(folder, cells)


def keep_earlier_defaults(
    folder: SweepFolder, cells: Sequence[Cell], say: Callable[[str], None]
) -> list[Cell]:
    """Let a cohort that another release began go on with its settings, if just one fits a cell."""
    entries, cohorts = folder.read_entries(), dict[str, Entry]()
    for entry in entries:
        with suppress(GrokscopeError):  # its worker will say what is wrong
            if cohort_of(entry) not in cohorts and is_from_another_release(folder.run(entry.name)):
                cohorts[cohort_of(entry)] = entry
    present, settled, messages = {*map(cohort_of, entries)}, [], []
    for cell in cells:
        fitting = []
        for key, old in () if cohort_of(cell.entry) in present else cohorts.items():
            kept = earlier_defaults(old.settings, cell.entry.settings, cell.settings)
            if cohort_of(_changed(cell, kept).entry) == key:
                fitting.append(kept)
        settled.append(_changed(cell, fitting[0]) if len(fitting) == 1 else cell)
        messages += [describe_kept(folder.path, kept) for kept in fitting if len(fitting) == 1]
    for message in dict.fromkeys(messages):
        say(message)
    return settled


def label_code(folder: SweepFolder, cells: Sequence[Cell]) -> list[Cell]:
    """Give the user's code the labels of the runs that it reproduces, or else unused ones.

    Within a sweep, equal labels therefore mean the same code.
    """
    wanted = _distinct_labels(cells)
    stored = defaultdict[_Labels, list[Entry]](list)
    for entry in folder.read_entries():
        stored[_labels(entry)].append(entry)
    chosen = dict[tuple[int, ...], _Labels]()
    for is_first_pass in True, False:  # a name that fits goes before a mere likeness
        for key, (parts, own) in wanted.items():
            for labels, entries in stored.items():
                is_alike = [*map(bool, labels)] == [*map(bool, own)]
                is_open = key not in chosen and labels not in chosen.values()
                if is_alike and is_open and (labels == own) == is_first_pass:
                    runs = [*_longest_runs(folder, entries)]
                    if (runs or labels == own) and not any(find_edit(run, parts) for run in runs):
                        chosen[key] = labels
    for key, (_, own) in wanted.items():
        if key not in chosen:
            choices = (tuple(_numbered(one, n) for one in own) for n in itertools.count(1))
            chosen[key] = next(one for one in choices if one not in {*stored, *chosen.values()})
    return [
        _changed(cell, dict(zip(LABELS, chosen[key], strict=True)))
        if (key := _identity(cell)) in chosen
        else cell
        for cell in cells
    ]


def _distinct_labels(cells: Sequence[Cell]) -> dict[tuple[int, ...], tuple[OwnParts, _Labels]]:
    """Return each combination of the user's functions. Those that print alike get numbers."""
    alike = defaultdict[str | None, list[int]](list)
    found: dict[tuple[int, ...], tuple[OwnParts, _Labels]] = {}
    for cell in cells:
        if any(labels := _labels(cell.entry)):
            named = [*zip(labels, key := _identity(cell), strict=True)]
            for label, function in named:
                alike[label] += [function] * (function not in alike[label])
            own = tuple(_numbered(label, 1 + alike[label].index(one)) for label, one in named)
            found.setdefault(key, (OwnParts.among(cell.settings), own))
    return found


def _longest_runs(folder: SweepFolder, entries: Sequence[Entry]) -> Iterator[StoredRun]:
    """Yield the furthest run of each task. One code trained them all, so it stands for the rest."""
    tasks = set[str]()
    for entry in sorted(entries, key=lambda one: -folder.run(one.name).latest_step):
        with suppress(GrokscopeError):
            if entry.task not in tasks and (run := StoredRun.find(folder.run(entry.name))):
                tasks.add(entry.task)
                yield run


def _identity(cell: Cell) -> tuple[int, ...]:
    parts = OwnParts.among(cell.settings)
    return id(parts.model), id(parts.optimizer), id(parts.loss)


def _labels(entry: Entry) -> _Labels:
    return tuple(entry.settings.get(name) for name in LABELS)


def _numbered(label: str | None, number: int) -> str | None:
    return f"{label} #{number}" if label and number > 1 else label


def _changed(cell: Cell, settings: Options) -> Cell:
    update = {"settings": {**cell.entry.settings, **settings}}
    return cell._replace(entry=cell.entry.model_copy(update=update))
