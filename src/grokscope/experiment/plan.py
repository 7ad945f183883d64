"""A request to train in one folder, with its settings completed."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from grokscope.errors import GrokscopeError
from grokscope.experiment.stored import read_spec
from grokscope.models.parts import to_numpy
from grokscope.models.registry import unknown_model
from grokscope.runs import Checkpoint, RunFolder
from grokscope.spec import CUSTOM, Options, OwnParts, RunSpec
from grokscope.tasks.base import Setup, Task
from grokscope.training import own
from grokscope.training.engine import fused_obstacle, is_plain_adamw
from grokscope.training.hardware import Hardware, choose_hardware
from grokscope.training.optimizers import make_optimizers

LABELS = ("own_model", "own_optimizer", "own_loss")
"""The settings that name the user's code for readers. They do not identify it."""

TUNED = (
    *("lr", "weight_decay", "beta1", "beta2", "eps", "warmup", "cycle"),
    *("d_model", "d_mlp", "d_head", "train_fraction", "positional"),
)
"""The settings whose quick defaults may differ between releases."""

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
    is_recognised: bool = False
    """Whether the user's code is already known to be that of the folder's run."""

    @classmethod
    def make(
        cls, task: Task, settings: Options, out: Path, *, deep: bool, kept: Options | None = None
    ) -> Self:
        """A run that exists keeps its engine and labels. `kept` replaces other defaults."""
        spec, folder = complete(task, settings), RunFolder(out)
        engine = settings.get("engine", "auto")
        if obstacle := fused_obstacle(spec):
            if engine == "fused":
                raise GrokscopeError(
                    f"The fused engine does not support {obstacle}. Use engine torch."
                )
            engine = "torch"
        stored = read_spec(folder)
        if stored and engine == "auto":
            engine = stored.engine
        hardware = choose_hardware({**settings, "engine": engine})
        labels = stored.model_dump(include={*LABELS}) if stored else {}
        spec = spec.model_copy(update={**(kept or {}), **labels, "engine": hardware.engine})
        return cls(folder, _setup(task, spec, OwnParts.among(settings)), hardware, deep)


def complete(task: Task, settings: Options) -> RunSpec:
    """Fill in the defaults, and check and label the user's own parts."""
    parts = OwnParts.among(settings)
    named = {**settings, **dict.fromkeys(parts.given(), CUSTOM)}
    named.pop("callback", None)
    if parts.optimizer and (strays := sorted(settings.keys() & _OF_THE_OPTIMIZER)):
        raise GrokscopeError(f"Your own optimizer decides {strays[0]}. Set it there.")
    if settings.get("model") == CUSTOM:
        raise unknown_model(CUSTOM)
    spec = task.complete(named, "torch")
    return _labelled(task, spec, parts) if CUSTOM in named.values() else spec


def earlier_defaults(stored: Options, asked: Options, given: Options) -> dict[str, Any]:
    """Return the values that a run of another release keeps, where the user gave none."""
    if (stored["preset"], stored["model"]) != ("quick", asked["model"]):
        return {}
    names = [*TUNED, "steps"] if stored["stops_early"] else TUNED
    unset = (name for name in names if name in stored and name in asked and name not in given)
    return {name: stored[name] for name in unset if stored[name] != asked[name]}


def initial_checkpoint(setup: Setup) -> Checkpoint:
    model = setup.initial_model()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(setup.spec.init_scale)
    weights = {name: to_numpy(w) for name, w in model.state_dict().items()}
    if is_plain_adamw(setup.spec):
        return Checkpoint.initial(weights)
    return Checkpoint(0, {name: w[None] for name, w in weights.items()})


def _labelled(task: Task, spec: RunSpec, parts: OwnParts) -> RunSpec:
    setup = _setup(task, spec, parts)
    model = setup.initial_model()
    own.probe(model, spec, parts, setup.data)
    optimizer = parts.optimizer and make_optimizers(spec, model, parts, setup.data)[0]
    labels = (
        parts.model and own.describe_model(model),
        optimizer and own.describe_optimizer(optimizer),
        None if parts.loss is None else own.describe_function(parts.loss),
    )
    return spec.model_copy(update=dict(zip(LABELS, labels, strict=True)))


def _setup(task: Task, spec: RunSpec, parts: OwnParts) -> Setup:
    setup = task.setup(spec)
    setup.parts = parts
    return setup
