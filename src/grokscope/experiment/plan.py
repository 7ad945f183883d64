"""A request to train, with its settings completed and its folder chosen."""

from pathlib import Path
from typing import NamedTuple, Self

from grokscope.experiment.stored import read_spec
from grokscope.runs import RunFolder
from grokscope.runs.files import safe_name
from grokscope.spec import Options, RunSpec
from grokscope.tasks.base import Setup, Task
from grokscope.training.hardware import Hardware, choose_hardware


class Plan(NamedTuple):
    folder: RunFolder
    setup: Setup
    hardware: Hardware
    deep: bool

    @classmethod
    def make(cls, task: Task, settings: Options, out: Path | None, *, deep: bool) -> Self:
        """A run that exists keeps its engine, unless the settings name one."""
        hardware = choose_hardware(settings)
        spec = task.complete(settings, hardware.engine)
        folder = RunFolder(out or _default_folder(spec))
        stored = read_spec(folder)
        if stored and settings.get("engine", "auto") == "auto":
            hardware = choose_hardware({**settings, "engine": stored.engine})
            spec = task.complete(settings, hardware.engine)
        return cls(folder, task.setup(spec), hardware, deep)


def _default_folder(spec: RunSpec) -> Path:
    suffix = "" if spec.preset == "quick" else f"-{spec.preset}"
    return Path("runs", f"{safe_name(spec.task_name)}-{spec.model}-{spec.seed}{suffix}")
