"""The settings and hints that all tasks share. Each task adds its own in its folder."""

import difflib
from collections.abc import Callable, Mapping
from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Final,
    Literal,
    NamedTuple,
    Self,
    TypeAlias,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.ranges import whole


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _plain_name(value: Any) -> Any:
    """Accept `AdamW`, `cross-entropy` and `MSE`."""
    if not isinstance(value, str):
        return value
    name = value.strip().lower().replace("-", "_").replace(" ", "_")
    return {"mse": "squared_error"}.get(name, name)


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

Preset: TypeAlias = Literal["quick", "paper", "power", "nanda"]
PaperModel: TypeAlias = Literal["mlp", "transformer"]
"""The two models that the group paper compares."""
EngineName: TypeAlias = Literal["fused", "torch"]
Activation: TypeAlias = Literal["relu", "square", "gelu", "gelu_new"]
Positions: TypeAlias = Literal["learned", "shifted", "none", "rotary"]
Template: TypeAlias = Literal["a b =", "a op b =", "a op b"]
OptimizerName: TypeAlias = Literal["adamw", "adam", "sgd", "muon"]
LossName: TypeAlias = Literal["cross_entropy", "squared_error", "stablemax"]

CUSTOM: Final = "custom"
"""What a run's settings say in place of a model, optimiser or loss that the user wrote."""

if TYPE_CHECKING:
    _Model: TypeAlias = str | Callable[[], Any]
    _Optimizer: TypeAlias = OptimizerName | Callable[[Any], Any]
    _Loss: TypeAlias = LossName | Callable[[Any, Any], Any]
else:  # `validate` lets functions through, and flags cannot give one
    _Model = str
    _Optimizer = Annotated[OptimizerName, BeforeValidator(_plain_name)]
    _Loss = Annotated[LossName, BeforeValidator(_plain_name)]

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
    """`quick` (the default) groks soonest and stops by itself. The others are papers' recipes."""
    model: _Model
    """The architecture. The default depends on the task."""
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
    """`relu` (the default), `square`, `gelu` or its tanh form, `gelu_new`."""
    bias: bool
    """Add biases: in the MLP, one before the activation."""
    layers: Count
    """The number of blocks, hidden layers or recurrent layers. Default: 1."""
    heads: Size
    """A transformer's attention heads in each layer."""
    d_head: Size
    """Width of each head. Default: 32."""
    layer_norm: bool
    """Give a transformer LayerNorm."""
    positions: Positions
    """How a transformer knows positions. `shifted` is `learned`, but starts each training sequence
    at a random position. The default depends on the task."""
    tied_embeddings: bool
    """Use a transformer's token embedding as its unembedding too."""
    embed_std: _Positive
    """The standard deviation of a transformer's initial token embedding."""
    position_std: _Positive
    """The same for its positional embedding. Both default to 0.8 / sqrt(d_model)."""
    batch_size: Size
    """Examples in a step. For a table, the default is all of the training examples."""
    init_scale: _Positive
    """Multiply the initial weights by this."""
    loss: _Loss
    """`cross_entropy` (the default), `squared_error` or `stablemax`."""
    optimizer: _Optimizer
    """`adamw` (the default), `adam`, `sgd` or `muon`."""
    warmup: Count
    """Raise the learning rate linearly over this many steps."""
    grokfast: _Decay
    """Add this multiple of a moving average of the gradients to each gradient. Grokfast uses 2."""
    orthogonal_gradient: bool
    """Remove each gradient's part along its own weights, as Prieto et al. do."""
    embed_lr: _Positive
    """The embeddings' own learning rate."""
    embed_weight_decay: _Decay
    """The embeddings' own weight decay."""
    lr: _Positive
    """The learning rate."""
    weight_decay: _Decay
    """The weight decay. With `adam` and `sgd` it is added to the gradient."""
    beta1: _Beta
    """Adam's first beta, or the momentum of `sgd` and `muon`."""
    beta2: _Beta
    """Adam's second beta."""
    eps: _Epsilon
    """Adam's epsilon. Default: 1e-8."""
    engine: Literal["auto", "fused", "torch"]
    """`auto` (the default) takes `fused` on a CPU if it supports the settings, or else `torch`."""
    device: str
    """A PyTorch device. By default CUDA, if the torch engine is used or is faster there."""
    threads: Annotated[Size, Field(le=1024)]
    """CPU threads. Default: all the cores that the process may use."""


class Hints(TypedDict, total=False):
    """What a checkpoint or module cannot say about itself. Each is worked out, or asked for."""

    activation: Literal["relu", "square", "gelu", "gelu_new", "silu", "tanh"]
    """The neurons' activation, which weights do not show."""
    layer_norm: bool
    """Whether a transformer has LayerNorm without weights, as TransformerLens's `LNPre`."""
    heads: Size
    """A transformer's heads, which many files do not record."""
    template: str
    """A transformer's input, such as `a b =`, `a op b =` or, with token numbers, `a 114 b 113`."""
    input_offset: Count
    """The token of the first element. Default: 0."""
    output_offset: Count
    """The logit of the first element. Giving it says that only the elements' logits count."""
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
    attention_scale: Literal["d_head", "d_model", "none"]
    """The width by whose square root the attention scores are divided."""
    pooling: Literal["last", "first", "mean", "sum", "max", "mean_before_norm", "sum_after_layer"]
    """How a transformer's positions, or an MLP's embeddings, become one vector."""
    rms_norm: bool
    """Whether a transformer's norms are RMSNorm, rather than LayerNorm."""
    sinusoidal: bool
    """Whether a transformer with no stored positions adds fixed sinusoids."""
    scaled_embedding: bool
    """Whether a transformer multiplies its embeddings by the square root of their width."""
    transposed: bool
    """Whether a transformer's square matrices are stored as (outputs, inputs)."""
    last_activation: bool
    """Whether the last hidden layer of a deep MLP has an activation."""
    wiring: Count
    """Which tensor plays which part, by its number in grokscope's question."""


class OwnParts(NamedTuple):
    """The functions that a user gives in place of settings. A run folder never stores them."""

    model: Callable[[], Any] | None = None
    optimizer: Callable[[Any], Any] | None = None
    loss: Callable[[Any, Any], Any] | None = None
    callback: Callable[[dict[str, float]], Any] | None = None

    @classmethod
    def among(cls, settings: Options) -> Self:
        return cls(*(settings[k] if callable(settings.get(k)) else None for k in cls._fields))

    def given(self) -> dict[str, Any]:
        return {name: part for name, part in self._asdict().items() if part is not None}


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

    model: str
    """An architecture, as it is registered."""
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

    batch_size: Size | None = None
    init_scale: _Positive = 1.0
    loss: LossName | Literal["custom"] = "cross_entropy"
    optimizer: OptimizerName | Literal["custom"] = "adamw"
    warmup: Count = 0
    grokfast: _Decay = 0.0
    orthogonal_gradient: bool = False
    embed_lr: _Positive | None = None
    embed_weight_decay: _Decay | None = None
    shared_embedding: bool | None = None
    attention_rate: Share | None = None
    positions: Positions | None = None
    tied_embeddings: bool | None = None
    embed_std: _Positive | None = None
    position_std: _Positive | None = None
    template: Template | None = None
    own_model: str | None = None
    """A label for the user's own, which does not identify it. Likewise the next two."""
    own_optimizer: str | None = None
    own_loss: str | None = None
    task: str
    """The kind of task, as it is registered."""

    @property
    def task_name(self) -> str:
        return self.task

    @property
    def has_positions(self) -> bool:
        return self.positions != "none"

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
    checked = OwnParts.among(given).given() if Settings in kinds else {}
    given = {name: value for name, value in given.items() if name not in checked}
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.replace("learning_rate", "lr"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
            raise GrokscopeError(f"There is no setting {name!r}. {hint}")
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
