"""A request to train, and whether its folder allows it."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from grokscope import presets
from grokscope.errors import GrokscopeError
from grokscope.experiment.stored import Experiment
from grokscope.experiment.subject import Subject
from grokscope.experiment.subjects import SUBJECTS
from grokscope.runs import RunFolder
from grokscope.spec import Settings, Task
from grokscope.training.hardware import Hardware, choose_hardware


class Plan(NamedTuple):
    folder: RunFolder
    subject: Subject
    hardware: Hardware
    deep: bool

    @classmethod
    def make(cls, task: Task, settings: Settings, out: Path | None, *, deep: bool) -> Self:
        subject, hardware = _complete(task, settings)
        folder = RunFolder(out or _default_folder(subject))
        manifest = folder.find_manifest()
        if manifest and settings.get("engine", "auto") == "auto":
            subject, hardware = _complete(task, settings | {"engine": manifest.settings.engine})
        return cls(folder, subject, hardware, deep)

    def is_met_by(self, earlier: Experiment) -> bool:
        return earlier.has_results and earlier.satisfies(self.subject)

    def find_earlier(self) -> Experiment | None:
        """The run to continue, if there is one. Refuses one with other settings."""
        manifest, path, spec = self.folder.find_manifest(), self.folder.path, self.subject.spec
        if manifest and (conflicts := manifest.settings.conflicts(spec)):
            changes = "; ".join(f"{k} is {old}, not {new}" for k, (old, new) in conflicts.items())
            raise GrokscopeError(
                f"{path} holds a run with other settings: {changes}. Repeat its settings, or "
                "choose another folder with --out."
            )
        earlier = Experiment.find(self.folder, deep=self.deep)
        if earlier and not self.subject.has_same_data(earlier.subject):
            raise GrokscopeError(
                f"{path} was trained on another table of the same name, {self.subject.name}. "
                "Restore that table, or choose another folder with --out."
            )
        if earlier and earlier.checkpoint.step > spec.steps and not spec.stops_early:
            raise GrokscopeError(
                f"{path} has already trained for {earlier.checkpoint.step:,} steps, more than "
                f"{spec.steps:,}. Ask for at least that many with --steps, or choose another "
                "folder with --out."
            )
        return earlier


def _complete(task: Task, settings: Settings) -> tuple[Subject, Hardware]:
    hardware = choose_hardware(settings)
    spec = presets.complete(task, settings, hardware.engine)
    return SUBJECTS[spec.task](spec, task), hardware


def _default_folder(subject: Subject) -> Path:
    spec = subject.spec
    suffix = "" if spec.preset == "quick" else f"-{spec.preset}"
    return Path("runs", f"{safe_name(subject.name)}-{spec.model}-{spec.seed}{suffix}")


def safe_name(name: str) -> str:
    """Safe in any shell and file system."""
    return re.sub(r"[^\w.^-]+", "_", name).strip("_.")
