"""A request to train, and whether its folder allows it."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from grokscope import presets
from grokscope.errors import GrokscopeError
from grokscope.experiment.stored import Experiment
from grokscope.groups import Group
from grokscope.runs import RunFolder
from grokscope.spec import Settings, Spec
from grokscope.training.hardware import Hardware, choose_hardware


class Plan(NamedTuple):
    folder: RunFolder
    group: Group
    spec: Spec
    hardware: Hardware

    @classmethod
    def make(cls, group: Group, settings: Settings, out: Path | None) -> Self:
        hardware = choose_hardware(settings)
        spec = presets.complete(group, settings, hardware.engine)
        folder = RunFolder(out or _default_folder(spec))
        manifest = folder.find_manifest()
        if manifest and settings.get("engine", "auto") == "auto":
            hardware = choose_hardware(settings | {"engine": manifest.settings.engine})
            spec = spec.model_copy(update={"engine": hardware.engine})
        return cls(folder, group, spec, hardware)

    def find_earlier(self) -> Experiment | None:
        """The run to continue, if there is one. Refuses one with other settings."""
        manifest, path = self.folder.find_manifest(), self.folder.path
        if manifest and (conflicts := manifest.settings.conflicts(self.spec)):
            changes = "; ".join(f"{k} is {old}, not {new}" for k, (old, new) in conflicts.items())
            raise GrokscopeError(
                f"{path} holds a run with other settings: {changes}. Repeat its settings, or "
                "choose another folder with --out."
            )
        earlier = Experiment.find(self.folder)
        if earlier and not np.array_equal(earlier.task.group.table, self.group.table):
            raise GrokscopeError(
                f"{path} was trained on another table of the same name, {self.group.name}. Restore "
                "that table, or choose another folder with --out."
            )
        if earlier and earlier.checkpoint.step > self.spec.steps and not self.spec.stop_when_clean:
            raise GrokscopeError(
                f"{path} has already trained for {earlier.checkpoint.step:,} steps, more than "
                f"{self.spec.steps:,}. Ask for at least that many with --steps, or choose another "
                "folder with --out."
            )
        return earlier


def _default_folder(spec: Spec) -> Path:
    suffix = "" if spec.preset == "quick" else f"-{spec.preset}"
    group = re.sub(r"[^\w.^-]+", "_", spec.group).strip("_.")  # safe in any shell and file system
    return Path("runs", f"{group}-{spec.model}-{spec.seed}{suffix}")
