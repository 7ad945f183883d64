"""The settings and hints that all tasks share. Each task adds its own in its folder."""

import difflib
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.ranges import whole


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Whole: TypeAlias = Annotated[int, BeforeValidator(_not_a_bool), BeforeValidator(whole)]
Number: TypeAlias = Annotated[float, BeforeValidator(_not_a_bool), Field(allow_inf_nan=False)]
_Seed: TypeAlias = Annotated[Whole, Field(ge=0, lt=2**32)]  # PyTorch ignores a seed's higher bits
Size: TypeAlias = Annotated[Whole, Field(ge=1)]
Count: TypeAlias = Annotated[Whole, Field(ge=0)]
Fraction: TypeAlias = Annotated[Number, Field(gt=0, le=1)]
Share: TypeAlias = Annotated[Number, Field(ge=0, le=1)]
_Positive: TypeAlias = Annotated[Number, Field(gt=0)]
_Decay: TypeAlias = Annotated[Number, Field(ge=0)]
_Beta: TypeAlias = Annotated[Number, Field(ge=0, lt=1)]
_Epsilon: TypeAlias = Annotated[Number, Field(ge=1e-30)]  # must stay above zero in float32

Options: TypeAlias = Mapping[str, Any]
"""Settings or hints by name, after `validate`."""

Preset: TypeAlias = Literal["quick", "paper"]
Architecture: TypeAlias = Literal["mlp", "transformer"]
EngineName: TypeAlias = Literal["fused", "torch"]
Activation: TypeAlias = Literal["relu", "square"]

_DEFAULTS = {
    "preset": "quick",
    "seed": 1,
    "activation": "relu",
    "bias": False,
    "beta1": 0.9,
    "beta2": 0.98,
    "eps": 1e-8,
}


class Settings(TypedDict, total=False):
    """What `train` accepts as keywords, as flags or from a file. The preset fills in the rest."""

    preset: Preset
    """`quick` (the default) groks soonest and stops by itself. `paper` is what the authors ran."""
    model: Architecture
    """`mlp` or `transformer`. The default depends on the task."""
    seed: _Seed
    """Seed of the initial weights. Default: 1."""
    split_seed: _Seed
    """Seed of the training data and its split. Default: the same as `seed`."""
    steps: Count
    """Train for exactly this many steps. A larger number extends an existing run."""
    d_model: Size
    """Width of each embedding."""
    d_mlp: Count
    """Neurons in a hidden layer. In a transformer, 0 means attention only."""
    activation: Activation
    """`relu` (the default) or `square`."""
    bias: bool
    """Add biases: in the MLP, one before the activation."""
    layers: Count
    """A transformer's layers. Default: 1."""
    heads: Size
    """A transformer's attention heads in each layer."""
    d_head: Size
    """Width of each head. Default: 32."""
    layer_norm: bool
    """Give a transformer LayerNorm."""
    lr: _Positive
    """AdamW's learning rate."""
    weight_decay: _Decay
    """AdamW's weight decay."""
    beta1: _Beta
    """AdamW's first beta."""
    beta2: _Beta
    """AdamW's second beta."""
    eps: _Epsilon
    """AdamW's epsilon. Default: 1e-8."""
    engine: Literal["auto", "fused", "torch"]
    """`auto` (the default) takes `fused` on a CPU, and `torch` otherwise."""
    device: str
    """A PyTorch device. Default: `cuda` if present, else `cpu`."""
    threads: Annotated[Size, Field(le=1024)]
    """CPU threads. Default: all the cores that the process may use."""


class Hints(TypedDict, total=False):
    """What a checkpoint or module cannot say about itself. Whatever is left out is worked out."""

    activation: Literal["relu", "square", "gelu", "gelu_new", "silu", "tanh"]
    """The neurons' activation. Default: `relu`, unless another fits clearly better."""
    layer_norm: bool
    """Whether a transformer has LayerNorm without weights, as TransformerLens's `LNPre`."""
    heads: Size
    """A transformer's heads, which many files do not record."""
    template: str
    """A transformer's input, such as `a b =`, `a op b =` or, with token numbers, `a 114 b 113`."""
    input_offset: Count
    """The token of the first element. Default: 0."""
    output_offset: Count
    """The logit of the first element. Default: 0."""
    hidden: str
    """The layer of a module whose output is the neurons. Default: its last activation function."""
    instance: Count
    """Which network to analyse, counting from 0, if a module or file holds several."""
    causal: bool
    """Whether a transformer's attention sees only earlier positions."""
    norm_first: bool
    """Whether a transformer's LayerNorm comes before each sublayer, rather than after the sum."""
    attention_rate: Share
    """The r of Zhong et al.'s attention, r softmax + (1 - r). Ordinary attention has 1."""


class Schedule(NamedTuple):
    """How the learning rate changes. It is constant unless one field is set."""

    cycle: int = 0
    """Repeat with this period: the full rate for half of it, then a decay to a tenth."""
    half_life: int | None = None
    """After a warm-up, halve the rate in this many steps."""
    cuts_on_plateau: bool = False
    """Divide the rate by ten whenever the batch loss stops falling."""


class RunSpec(BaseModel):
    """Every setting of a run, with the defaults filled in. `Settings` describes the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Architecture
    preset: Preset
    seed: _Seed
    split_seed: _Seed
    d_model: Size
    d_mlp: Count
    activation: Activation
    bias: bool
    layers: Count | None = None
    heads: Size | None = None
    d_head: Size | None = None
    layer_norm: bool | None = None
    lr: _Positive
    weight_decay: _Decay
    beta1: _Beta
    beta2: _Beta
    eps: _Epsilon
    engine: EngineName
    steps: Count
    stops_early: bool
    """Whether `steps` is only a limit."""

    task: str
    """The kind of task, as it is registered."""

    @property
    def task_name(self) -> str:
        return self.task

    @property
    def schedule(self) -> Schedule:
        return Schedule()

    @classmethod
    def from_preset(cls, preset: Options, settings: Options) -> Self:
        """Combine the common defaults, a preset's values and the user's settings, in that order."""
        given = {k: v for k, v in settings.items() if k not in ("engine", "device", "threads")}
        if "steps" in given:
            given["stops_early"] = False
        defaults = _DEFAULTS | {"split_seed": settings.get("seed", 1)}
        try:
            return cls.model_validate({**defaults, **preset, **given})
        except ValidationError as error:
            raise GrokscopeError(describe_errors(error)) from None

    def conflicts(self, other: "RunSpec") -> dict[str, tuple[Any, Any]]:
        """Return both values of each setting that differs, apart from the length of the run."""
        if self.task != other.task:
            return {"task": (self.task, other.task)}
        return {
            name: (value, getattr(other, name))
            for name, value in self
            if name not in ("steps", "stops_early") and value != getattr(other, name)
        }


def validate(given: Mapping[str, Any], *kinds: type) -> dict[str, Any]:
    """Check settings or hints against the fields of some TypedDicts. None counts as not given."""
    known = [name for kind in kinds for name in kind.__annotations__]
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.replace("learning_rate", "lr"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
            raise GrokscopeError(f"There is no setting {name!r}. {hint}")
    checked: dict[str, Any] = {}
    for kind in kinds:
        own = {k: v for k, v in given.items() if k in kind.__annotations__ and v is not None}
        try:
            checked |= _adapter(kind).validate_python(own)
        except ValidationError as error:
            raise GrokscopeError(describe_errors(error)) from None
    return checked


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def describe_errors(error: ValidationError, name: str | None = None) -> str:
    """Turn pydantic's errors about settings into plain sentences."""
    return "\n".join(
        f"{name or one['loc'][0]} cannot be {one['input']!r}: "
        f"{one['msg'].removeprefix('Value error, ').replace('Input', 'it')}."
        for one in error.errors()
    )
