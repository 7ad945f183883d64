"""A run's settings: those that a user may give, and the full set that a preset makes of them."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


_Int: TypeAlias = Annotated[int, BeforeValidator(_not_a_bool)]
_Float: TypeAlias = Annotated[float, BeforeValidator(_not_a_bool), Field(allow_inf_nan=False)]
_Seed: TypeAlias = Annotated[_Int, Field(ge=0, lt=2**32)]  # PyTorch ignores a seed's higher bits
_Size: TypeAlias = Annotated[_Int, Field(ge=1)]
_Steps: TypeAlias = Annotated[_Int, Field(ge=0)]
_Fraction: TypeAlias = Annotated[_Float, Field(gt=0, le=1)]
_Positive: TypeAlias = Annotated[_Float, Field(gt=0)]
_Decay: TypeAlias = Annotated[_Float, Field(ge=0)]
_Beta: TypeAlias = Annotated[_Float, Field(ge=0, lt=1)]
_Epsilon: TypeAlias = Annotated[_Float, Field(ge=1e-30)]  # must stay above zero in float32

Preset: TypeAlias = Literal["quick", "paper"]


class Settings(TypedDict, total=False):
    """What `train` accepts as keywords, as flags or from a file. The preset fills in the rest."""

    preset: Preset
    """`quick` (the default) groks soonest and stops by itself. `paper` is what the authors ran."""
    model: Literal["mlp"]
    """The architecture."""
    seed: _Seed
    """Seed of the initial weights. Default: 1."""
    split_seed: _Seed
    """Seed of the choice of training pairs. Default: the same as `seed`."""
    steps: _Steps
    """Train for exactly this many steps. A larger number extends an existing run."""
    train_fraction: _Fraction
    """The share of the multiplication table to train on."""
    d_model: _Size
    """Width of each embedding. Default: 256."""
    d_mlp: _Size
    """Number of hidden neurons. Default: 128."""
    lr: _Positive
    """AdamW's learning rate."""
    weight_decay: _Decay
    """AdamW's weight decay."""
    beta1: _Beta
    """AdamW's first beta. Default: 0.9."""
    beta2: _Beta
    """AdamW's second beta. Default: 0.98."""
    eps: _Epsilon
    """AdamW's epsilon. Default: 1e-8."""
    engine: Literal["auto", "fused", "torch"]
    """`auto` (the default) takes `fused` on a CPU and `torch` elsewhere."""
    device: str
    """A PyTorch device. Default: `cuda` if present, else `cpu`."""
    threads: Annotated[_Size, Field(le=1024)]
    """CPU threads. Default: all the cores that the process may use."""


class Spec(BaseModel):
    """Everything that defines a run. See `Settings` for the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    group: str
    model: Literal["mlp"]
    preset: Preset
    seed: _Seed
    split_seed: _Seed
    train_fraction: _Fraction
    d_model: _Size
    d_mlp: _Size
    lr: _Positive
    weight_decay: _Decay
    beta1: _Beta
    beta2: _Beta
    eps: _Epsilon
    engine: Literal["fused", "torch"]
    steps: _Steps
    stop_when_clean: bool
    """Whether `steps` is only a limit."""

    def conflicts(self, other: "Spec") -> dict[str, tuple[Any, Any]]:
        """The settings that keep `other` from continuing this run: any but its length."""
        return {
            name: (value, getattr(other, name))
            for name, value in self
            if value != getattr(other, name) and name not in ("steps", "stop_when_clean")
        }


def validate(given: Mapping[str, Any]) -> Settings:
    """Check a user's settings. None counts as not given."""
    known = list(Settings.__annotations__)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.replace("learning_rate", "lr"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
            raise GrokscopeError(f"There is no setting {name!r}. {hint}")
    try:
        return TypeAdapter(Settings).validate_python(
            {k: v for k, v in given.items() if v is not None}
        )
    except ValidationError as error:
        raise GrokscopeError(complaint(error)) from None


def complaint(error: ValidationError, name: str | None = None) -> str:
    """Pydantic's findings about settings, in plain words."""
    return "\n".join(
        f"{name or one['loc'][0]} cannot be {one['input']!r}: "
        f"{one['msg'].removeprefix('Value error, ').replace('Input', 'it')}."
        for one in error.errors()
    )
