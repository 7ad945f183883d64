"""The two recipes, which complete a user's settings."""

from typing import Any, Literal, TypeVar, cast

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import Architecture, CompositionSpec, Settings, SortingSpec, Spec, Task

_SHARED = {"activation": "relu", "bias": False, "beta1": 0.9, "beta2": 0.98, "eps": 1e-8}
_ATTENTION = {"layers": 1, "heads": 4, "d_head": 32, "layer_norm": False}
_SIZES = {
    "mlp": {"d_model": 256, "d_mlp": 128},
    "transformer": {"d_model": 128, "d_mlp": 512, **_ATTENTION},
}

# Train fraction and steps, from the authors' configuration files. Their paper gives only S5's.
_PAPER = {
    "C113": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "C118": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "D59": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "D61": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "S5": {"mlp": (0.4, 250_000), "transformer": (0.6, 50_000)},
    "S6": {"mlp": (0.25, 250_000), "transformer": (0.4, 20_000)},
    "A5": {"mlp": (0.5, 250_000), "transformer": (0.6, 250_000)},
}


# With the paper's beta2, one spike at the MLP's rate can kill every neuron.
_QUICK = {
    "mlp": {
        "lr": 0.05,
        "weight_decay": 1.0,
        "beta1": 0.7,
        "beta2": 0.95,
        "cycle": 800,
        "steps": 9600,
    },
    "transformer": {"lr": 0.003, "weight_decay": 5.0, "beta1": 0.8, "cycle": 500, "steps": 5000},
}

_SORTER = {
    "model": "transformer",
    "d_model": 128,
    "d_mlp": 0,
    "layers": 1,
    "heads": 1,
    "d_head": 32,
    "layer_norm": True,
    "bias": True,
    "positional": True,
    "beta2": 0.999,
    "weight_decay": 0.0,
    "length": 5,
    "values": 64,
    "repeats": False,
}

Kind = TypeVar("Kind", bound=Spec)


def for_group(
    group: Group, settings: Settings, engine: Literal["fused", "torch"]
) -> CompositionSpec:
    preset, seed = settings.get("preset", "quick"), settings.get("seed", 1)
    model = settings.get("model", "mlp")
    if model == "mlp" and (given := [name for name in _ATTENTION if name in settings]):
        raise GrokscopeError(f"An MLP has no setting {given[0]}. Add model transformer.")
    if model == "mlp" and settings.get("d_mlp") == 0:
        raise GrokscopeError("d_mlp cannot be 0: an MLP needs at least one neuron.")
    recipe = _paper(group, model, seed) if preset == "paper" else _quick(group, model)
    fixed = {
        "model": model,
        "group": group.name,
        "engine": engine,
        "stops_early": preset == "quick",
    }
    return _complete(CompositionSpec, _SIZES[model] | recipe | fixed, settings, "a group")


def for_sorting(settings: Settings, engine: Literal["fused", "torch"]) -> SortingSpec:
    if settings.get("model") == "mlp":
        raise GrokscopeError("Only a transformer sorts. To give it neurons, set d_mlp.")
    has_layers = settings.get("layers") != 0
    recipe: dict[str, Any]
    if settings.get("preset") == "paper":
        recipe = {"lr": 1e-3, "batch_size": 128, "hard_share": 0, "steps": 20_000}
        # The authors went from Adam to AdamW for their smaller and their larger models.
        recipe["weight_decay"] = 0.0 if has_layers and not settings.get("d_mlp") else 0.01
    elif has_layers:
        recipe = _quick_sorter(
            *(settings.get(k, _SORTER[k]) for k in ("length", "values", "repeats"))
        )
    else:  # it can only learn the lists' statistics, so those must not be skewed
        recipe = {"lr": 0.01, "batch_size": 512, "hard_share": 0, "half_life": 200, "steps": 1000}
    fixed = {"engine": engine, "stops_early": True}
    spec = _complete(SortingSpec, _SORTER | recipe | fixed, settings, "sorting")
    if spec.length > spec.values and not spec.repeats:
        raise GrokscopeError(
            f"A list of {spec.length} cannot be drawn from {spec.values} values without repeats. "
            "Lower length, raise values, or allow repeats."
        )
    if (spec.min_length or 0) > spec.length:
        raise GrokscopeError(f"min_length cannot be above length, which is {spec.length}.")
    return spec


def _quick_sorter(length: Any, values: Any, repeats: Any) -> dict[str, Any]:
    """Repeats need longer, and many values a wider model too."""
    recipe = {"lr": 0.01, "weight_decay": 0.03, "beta2": 0.98, "d_model": 64, "half_life": 300}
    recipe |= {
        "batch_size": min(512, max(32, 2560 // length)),
        "hard_share": 0.5 if length <= 20 else 0.2,
    }
    if values > 100:
        recipe |= {"lr": 0.005, "d_model": 128, "d_head": 64, "half_life": 800}
    if repeats:
        recipe |= {"weight_decay": 0.01, "half_life": 1500}
    if repeats or values > 100:
        recipe["batch_size"] = min(recipe["batch_size"], 256)
    return recipe | {"steps": max(3000, 7 * recipe["half_life"])}


def complete(
    task: Task, settings: Settings, engine: Literal["fused", "torch"]
) -> CompositionSpec | SortingSpec:
    return (
        for_group(task, settings, engine)
        if isinstance(task, Group)
        else for_sorting(settings, engine)
    )


def applicable(task: Task, settings: Settings) -> Settings:
    """Without those that are for the other kind of task, or of model."""
    own, other = SortingSpec.model_fields.keys(), CompositionSpec.model_fields.keys()
    strays = {*own - other} if isinstance(task, Group) else {*other - own, "model"}
    if isinstance(task, Group) and settings.get("model", "mlp") == "mlp":
        strays |= _ATTENTION.keys()
    if settings.get("model") == "transformer":
        strays.discard("model")
    return cast(Settings, {name: value for name, value in settings.items() if name not in strays})


def _complete(kind: type[Kind], recipe: dict[str, Any], settings: Settings, task: str) -> Kind:
    given = {k: v for k, v in settings.items() if k not in ("engine", "device", "threads")}
    if strays := [name for name in given if name not in kind.model_fields]:
        raise GrokscopeError(f"The setting {strays[0]} does not apply to {task}. Leave it out.")
    defaults = {"preset": "quick", "seed": 1, "split_seed": settings.get("seed", 1)}
    exact = {"stops_early": False} if "steps" in settings else {}
    return kind.model_validate(_SHARED | defaults | recipe | given | exact)


def _paper(group: Group, model: Architecture, seed: int) -> dict[str, Any]:
    fraction, steps = _PAPER.get(group.name, _PAPER["S5"])[model]
    if (group.name, model) == ("S6", "mlp") and seed != 1:
        steps = 100_000  # the authors cut it short after its first seed
    return {"lr": 1e-3, "weight_decay": 1.0, "cycle": 0, "train_fraction": fraction, "steps": steps}


def _quick(group: Group, model: Architecture) -> dict[str, Any]:
    return _QUICK[model] | {"train_fraction": _quick_fraction(group, model)}


def _quick_fraction(group: Group, model: Architecture) -> float:
    """A small table holds few examples, so a network has to see more of it to generalise."""
    if group.name in _PAPER:
        return _PAPER[group.name][model][0]
    return 0.8 if group.order < 40 else 0.6 if group.order < 100 or model != "mlp" else 0.5
