"""Where the recipes' models come from: our own training, or the papers' authors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.imported import import_model
from grokscope.experiment.stored import StoredRun
from grokscope.papers.request import SORT, RunRequest
from grokscope.runs import RunFolder
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import Options
from grokscope.sweeps.grid import Cell, assign_names, make_cell
from grokscope.sweeps.run_summaries import RunSummary, read_foreign_run, read_run
from grokscope.tasks.registry import parse_task

Size: TypeAlias = Literal["quick", "paper", "tiny"]

_TINY: Options = {"preset": "quick", "steps": 30, "d_model": 16}
_AUTHORS_SORTERS: list[tuple[Options, str]] = [
    ({}, "model_1.pkl"),
    ({"repeats": True}, "model_2.pkl"),
    ({"length": 50}, "model_3.pkl"),
]


class TrainedModels:
    """Sweeps that all recipes share, so that no run is trained twice."""

    def __init__(self, path: Path, size: Size) -> None:
        self.source, self._path = size, path / "sweeps"
        self._task = cache(parse_task)

    def by_sweep(
        self, runs: Iterable[RunRequest]
    ) -> Iterator[tuple[SweepFolder, list[RunRequest]]]:
        by_name = defaultdict(list)
        for request in runs:
            by_name[request.sweep].append(request)
        return ((SweepFolder(self._path / name), requests) for name, requests in by_name.items())

    def cells(self, folder: SweepFolder, runs: Sequence[RunRequest]) -> list[Cell]:
        return assign_names(map(self._cell, runs), folder.read_entries())

    def _cell(self, request: RunRequest) -> Cell:
        task, settings = self._task(request.task), {"preset": self.source, **request.settings}
        if self.source == "tiny":
            settings |= _TINY
            if callable(settings.get("model")):
                del settings["d_model"]
        return make_cell(task, settings, request.settings)

    def locate(self, request: RunRequest) -> Path | None:
        ((folder, _),) = self.by_sweep([request])
        (cell,) = self.cells(folder, [request])
        run = folder.run(cell.entry.name)
        return run.path if run.was_analysed else None

    def model(self, path: Path, request: RunRequest) -> AnalysedModel:
        return StoredRun.open(RunFolder(path))

    def summary(self, path: Path, deep: bool) -> RunSummary:
        return read_run(RunFolder(path), deep=False)  # a certificate is made when it is trained


class AuthorsModels:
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

    def locate(self, request: RunRequest) -> Path | None:
        task, settings, _ = request
        if task == SORT:
            return next(
                (self._found.get(n) for own, n in _AUTHORS_SORTERS if own == settings), None
            )
        if settings.get("split_seed", settings["seed"]) != settings["seed"]:
            return None
        model = "T" if settings.get("model") == "transformer" else "MLP"
        return self._found.get(f"{task}_{model}_seed{settings['seed']}")

    def model(self, path: Path, request: RunRequest) -> AnalysedModel:
        hints = {"repeats": "repeats" in request.settings} if request.task == SORT else {}
        return import_model(path, hints)

    def summary(self, path: Path, deep: bool) -> RunSummary:
        return read_foreign_run(path, deep=deep)


ModelStore: TypeAlias = TrainedModels | AuthorsModels
