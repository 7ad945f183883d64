"""A request to train, with its settings completed and its folder chosen."""

from pathlib import Path
from typing import NamedTuple, Self

from grokscope.errors import GrokscopeError
from grokscope.experiment.stored import read_spec
from grokscope.runs import RunFolder
from grokscope.runs.names import safe_name
from grokscope.spec import CUSTOM, Options, OwnParts, RunSpec
from grokscope.tasks.base import Setup, Task
from grokscope.training import own
from grokscope.training.data import FixedExamples
from grokscope.training.engine import fused_obstacle
from grokscope.training.hardware import Hardware, choose_hardware
from grokscope.training.optimizers import make_optimizers

_OF_THE_OPTIMIZER = {
    "lr",
    "weight_decay",
    "beta1",
    "beta2",
    "eps",
    "embed_lr",
    "embed_weight_decay",
}


class Plan(NamedTuple):
    folder: RunFolder
    setup: Setup
    hardware: Hardware
    deep: bool

    @classmethod
    def make(cls, task: Task, settings: Options, out: Path | None, *, deep: bool) -> Self:
        """A run that exists keeps its engine, and the defaults of the release that began it."""
        specs = possible_specs(task, settings)
        folder = RunFolder(out or _default_folder(specs[0]))
        engine = settings.get("engine", "auto")
        if obstacle := fused_obstacle(specs[0]):
            if engine == "fused":
                raise GrokscopeError(
                    f"The fused engine does not support {obstacle}. Use engine torch."
                )
            engine = "torch"
        stored = read_spec(folder)
        if stored and engine == "auto":
            engine = stored.engine
        hardware = choose_hardware({**settings, "engine": engine})
        specs = [spec.model_copy(update={"engine": hardware.engine}) for spec in specs]
        spec = min(specs, key=lambda one: len(stored.conflicts(one))) if stored else specs[0]
        return cls(folder, _setup(task, spec, OwnParts.among(settings)), hardware, deep)


def possible_specs(task: Task, settings: Options) -> list[RunSpec]:
    """Complete the settings with today's defaults, and then with those of earlier releases."""
    parts = OwnParts.among(settings)
    named = {**settings, **dict.fromkeys(parts.given(), CUSTOM)}
    named.pop("callback", None)
    if parts.optimizer and (strays := sorted(settings.keys() & _OF_THE_OPTIMIZER)):
        raise GrokscopeError(f"Your own optimizer decides {strays[0]}. Set it there.")
    known = task.spec_type.architectures
    if (model := named.get("model", known[0])) not in known:
        choices = " or ".join(name for name in known if name != CUSTOM)
        raise GrokscopeError(f"The model cannot be {model} for {task.noun}. Use {choices}.")
    spec = task.complete(named, "torch")
    if CUSTOM in named.values():
        return [_described(task, spec, parts)]
    versions = () if "preset_version" in settings else range(spec.preset_version - 1, 0, -1)
    return [spec, *(task.complete({**named, "preset_version": v}, "torch") for v in versions)]


def _described(task: Task, spec: RunSpec, parts: OwnParts) -> RunSpec:
    """Add descriptions of the user's own parts, and check that the model fits the task."""
    setup = _setup(task, spec, parts)
    if parts.model and not isinstance(setup.data, FixedExamples):
        raise GrokscopeError(f"A model of your own can learn a table, but not {task.noun}.")
    model = setup.initial_model()
    own.probe(model, spec, parts, setup.data)
    optimizer = parts.optimizer and make_optimizers(spec, model, parts, setup.data)[0]
    descriptions = {
        "own_model": parts.model and own.describe_model(model),
        "own_optimizer": optimizer and own.describe_optimizer(optimizer),
        "own_loss": None if parts.loss is None else own.describe_function(parts.loss),
    }
    return spec.model_copy(update=descriptions)


def _setup(task: Task, spec: RunSpec, parts: OwnParts) -> Setup:
    setup = task.setup(spec)
    setup.parts = parts
    return setup


def _default_folder(spec: RunSpec) -> Path:
    suffix = "" if spec.preset == "quick" else f"-{spec.preset}"
    return Path("runs", f"{safe_name(spec.task_name)}-{spec.model}-{spec.seed}{suffix}")
