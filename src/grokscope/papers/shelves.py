"""Where the recipes' models come from: our own training, or the papers' authors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Case
from grokscope.experiment.foreign import take_up
from grokscope.experiment.stored import Experiment
from grokscope.papers.recipe import Wanted
from grokscope.runs import RunFolder
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import SORT, Hints, Settings, parse_task
from grokscope.sweeps.grid import Cell, make_cell, settle
from grokscope.sweeps.members import Member, read_authors_run, read_run

Size: TypeAlias = Literal["quick", "paper", "tiny"]

_TINY: Settings = {"preset": "quick", "steps": 30, "d_model": 16}
_THEIR_SORTERS: list[tuple[Settings, str]] = [
    ({}, "model_1.pkl"),
    ({"repeats": True}, "model_2.pkl"),
    ({"length": 50}, "model_3.pkl"),
]


class OurShelves:
    """Sweeps that all recipes share, so that no run is trained twice."""

    def __init__(self, path: Path, size: Size) -> None:
        self.source, self._path = size, path / "sweeps"
        self._settings: Settings = _TINY if size == "tiny" else {"preset": size}
        self._task = cache(parse_task)

    def shelve(self, runs: Iterable[Wanted]) -> Iterator[tuple[SweepFolder, list[Wanted]]]:
        shelves = defaultdict(list)
        for wanted in runs:
            shelves[wanted.shelf].append(wanted)
        return ((SweepFolder(self._path / name), held) for name, held in shelves.items())

    def cells(self, folder: SweepFolder, runs: Sequence[Wanted]) -> list[Cell]:
        cells = (
            make_cell(self._task(task), settings | self._settings, settings)
            for task, settings in runs
        )
        return settle(cells, folder.read_entries())

    def locate(self, wanted: Wanted) -> Path | None:
        ((folder, _),) = self.shelve([wanted])
        (cell,) = self.cells(folder, [wanted])
        run = folder.run(cell.entry.name)
        return run.path if run.was_analysed else None

    def case(self, path: Path, wanted: Wanted) -> Case[Any, Any, Any]:
        return Experiment.open(RunFolder(path))

    def member(self, path: Path, deep: bool) -> Member:
        return read_run(RunFolder(path), deep=False)  # a certificate is made when it is trained


class TheirShelves:
    """A folder with the authors' files, up to three levels down."""

    source: Literal["authors"] = "authors"

    def __init__(self, path: Path) -> None:
        self._found: dict[str, Path] = {}
        with suppress(OSError):
            for depth in range(4):
                files = sorted(path.glob("*/" * depth + "model_*.pkl"))
                folders = [one.parent for one in sorted(path.glob("*/" * depth + "cfg.json"))]
                self._found = {one.name: one for one in [*files, *folders]} | self._found
        if not self._found:
            raise GrokscopeError(
                f"{path} holds none of the authors' models, such as S5_MLP_seed2/ or model_1.pkl. "
                "docs/reproduction.md says where they are published."
            )

    def locate(self, wanted: Wanted) -> Path | None:
        task, settings = wanted
        if task == SORT:
            return next((self._found.get(n) for own, n in _THEIR_SORTERS if own == settings), None)
        if settings.get("split_seed", settings["seed"]) != settings["seed"]:
            return None
        model = "T" if settings.get("model") == "transformer" else "MLP"
        return self._found.get(f"{task}_{model}_seed{settings['seed']}")

    def case(self, path: Path, wanted: Wanted) -> Case[Any, Any, Any]:
        hints: Hints = {"repeats": "repeats" in wanted.settings} if wanted.task == SORT else {}
        return take_up(path, None, None, None, hints, deep=False)

    def member(self, path: Path, deep: bool) -> Member:
        return read_authors_run(path, deep=deep)


Shelves: TypeAlias = OurShelves | TheirShelves
