"""A run's settings: those that a user may give, and the full set that a preset makes of them."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.groups import Group, GroupSpec, group
from grokscope.ranges import whole


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


_Int: TypeAlias = Annotated[int, BeforeValidator(_not_a_bool), BeforeValidator(whole)]
_Float: TypeAlias = Annotated[float, BeforeValidator(_not_a_bool), Field(allow_inf_nan=False)]
_Seed: TypeAlias = Annotated[_Int, Field(ge=0, lt=2**32)]  # PyTorch ignores a seed's higher bits
_Size: TypeAlias = Annotated[_Int, Field(ge=1)]
_Count: TypeAlias = Annotated[_Int, Field(ge=0)]
_Fraction: TypeAlias = Annotated[_Float, Field(gt=0, le=1)]
_Values: TypeAlias = Annotated[_Int, Field(ge=2, le=1024)]
_Share: TypeAlias = Annotated[_Float, Field(ge=0, le=0.9)]
_Positive: TypeAlias = Annotated[_Float, Field(gt=0)]
_Decay: TypeAlias = Annotated[_Float, Field(ge=0)]
_Beta: TypeAlias = Annotated[_Float, Field(ge=0, lt=1)]
_Epsilon: TypeAlias = Annotated[_Float, Field(ge=1e-30)]  # must stay above zero in float32

SORT: Final = "sort"
"""The name of the sorting task, where any other names a group."""

Options = TypeVar("Options")
Task: TypeAlias = Group | Literal["sort"]
Preset: TypeAlias = Literal["quick", "paper"]
Architecture: TypeAlias = Literal["mlp", "transformer"]
Activation: TypeAlias = Literal["relu", "square"]


class Settings(TypedDict, total=False):
    """What `train` accepts as keywords, as flags or from a file. The preset fills in the rest."""

    preset: Preset
    """`quick` (the default) groks soonest and stops by itself. `paper` is what the authors ran."""
    model: Architecture
    """`mlp` (the default for a group) or `transformer`."""
    seed: _Seed
    """Seed of the initial weights. Default: 1."""
    split_seed: _Seed
    """Seed of the training data and its split. Default: the same as `seed`."""
    steps: _Count
    """Train for exactly this many steps. A larger number extends an existing run."""
    train_fraction: _Fraction
    """The share of the multiplication table to train on."""
    d_model: _Size
    """Width of each embedding."""
    d_mlp: _Count
    """Neurons in a hidden layer. In a transformer, 0 means attention only."""
    activation: Activation
    """`relu` (the default) or `square`."""
    bias: bool
    """Add biases: in the MLP, one before the activation."""
    layers: _Count
    """A transformer's layers. Default: 1."""
    heads: _Size
    """A transformer's attention heads in each layer."""
    d_head: _Size
    """Width of each head. Default: 32."""
    layer_norm: bool
    """Give a transformer LayerNorm."""
    positional: bool
    """Sorting: give it a positional embedding, as by default."""
    length: _Size
    """Sorting: the length of the lists. Default: 5."""
    min_length: _Size
    """Sorting: train on all lengths from this up to `length`."""
    values: _Values
    """Sorting: how many values there are, not counting START and MID. Default: 64."""
    repeats: bool
    """Sorting: let a list hold a value more than once."""
    batch_size: _Size
    """Sorting: lists in a step."""
    hard_share: _Share
    """Sorting: the share of training lists that are drawn from narrow ranges."""
    half_life: _Size
    """Sorting: the steps in which the learning rate halves."""
    cycle: _Count
    """A group: the steps in which the learning rate runs hot, then cools. 0 keeps it constant."""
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
    threads: Annotated[_Size, Field(le=1024)]
    """CPU threads. Default: all the cores that the process may use."""


class Hints(TypedDict, total=False):
    """What a checkpoint or module cannot say about itself. Whatever is left out is worked out."""

    activation: Literal["relu", "square", "gelu", "gelu_new", "silu", "tanh"]
    """The neurons' activation. Default: `relu`, unless another fits clearly better."""
    layer_norm: bool
    """Whether a transformer has LayerNorm without weights, as TransformerLens's `LNPre`."""
    heads: _Size
    """A transformer's heads, which TransformerLens 4 does not save."""
    template: str
    """A transformer's input, such as `a b =`, `a op b =` or, with token numbers, `a 114 b 113`."""
    input_offset: _Count
    """The token of the first element. Default: 0."""
    output_offset: _Count
    """The logit of the first element. Default: 0."""
    hidden: str
    """The layer of a module whose output is the neurons. Default: the input of its last Linear."""
    as_is: bool
    """Take the model to number the elements as the group does, however badly it fits."""
    length: _Size
    """A sorter's list length."""
    values: _Values
    """How many values a sorter knows."""
    repeats: bool
    """Whether a sorter is meant for lists with repeats."""
    start: bool
    """Whether a sorter's input begins with a START token."""


class Spec(BaseModel):
    """What defines a run, whatever its task. See `Settings` for the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Architecture
    preset: Preset
    seed: _Seed
    split_seed: _Seed
    d_model: _Size
    d_mlp: _Count
    activation: Activation
    bias: bool
    layers: _Count | None = None
    heads: _Size | None = None
    d_head: _Size | None = None
    layer_norm: bool | None = None
    lr: _Positive
    weight_decay: _Decay
    beta1: _Beta
    beta2: _Beta
    eps: _Epsilon
    engine: Literal["fused", "torch"]
    steps: _Count
    stops_early: bool
    """Whether `steps` is only a limit."""

    def conflicts(self, other: "Spec") -> dict[str, tuple[Any, Any]]:
        """The settings that keep `other` from continuing this run: any but its length."""
        ours, theirs = dict(self), dict(other)
        names = (
            ours.keys() - {"steps", "stops_early"} if ours["task"] == theirs["task"] else {"task"}
        )
        return {
            name: (ours[name], theirs[name])
            for name in ours
            if name in names and ours[name] != theirs[name]
        }


class CompositionSpec(Spec):
    task: Literal["group"] = "group"
    group: str
    train_fraction: _Fraction
    cycle: _Count


class SortingSpec(Spec):
    task: Literal["sort"] = "sort"
    length: _Size
    min_length: _Size | None = None
    values: _Values
    repeats: bool
    positional: bool
    batch_size: _Size
    hard_share: _Share
    half_life: _Size | None = None
    """None for the paper's schedule, which cuts the rate on a plateau."""


def parse_task(task: GroupSpec) -> Task:
    return SORT if isinstance(task, str) and task.strip().lower() == SORT else group(task)


def validate(given: Mapping[str, Any], kind: type[Options]) -> Options:
    """Check a user's settings or hints. None counts as not given."""
    known = list(kind.__annotations__)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.replace("learning_rate", "lr"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
            raise GrokscopeError(f"There is no setting {name!r}. {hint}")
    try:
        return TypeAdapter(kind).validate_python({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise GrokscopeError(complaint(error)) from None


def complaint(error: ValidationError, name: str | None = None) -> str:
    """Pydantic's findings about settings, in plain words."""
    return "\n".join(
        f"{name or one['loc'][0]} cannot be {one['input']!r}: "
        f"{one['msg'].removeprefix('Value error, ').replace('Input', 'it')}."
        for one in error.errors()
    )
