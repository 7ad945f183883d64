"""The built-in tasks by name, with the smallest models that were found to learn them quickly."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.random import Generator

from grokscope.spec import Options
from grokscope.tasks.sequences.built_in import functions
from grokscope.training.data import Sequences


def _numbers(*special: str) -> Callable[[int], list[str]]:
    return lambda values: [*map(str, range(values)), *special]


def _brackets(kinds: int) -> list[str]:
    pairs = [*"()[]{}<>", *(f"{side}{kind}" for kind in range(5, kinds + 1) for side in "()")]
    return [*pairs[: 2 * kinds], "START", "END"]


class BuiltIn(NamedTuple):
    draw: Callable[[Generator, int, int, functions.Shared], Sequences]
    sizes: Options
    """Its default `length` and `values`, and `min_length` if the lengths vary."""
    transformer: Options
    labels: Callable[[int], list[str]] = _numbers("START", "SEP")
    shortest: int = 1
    most_values: int = 1024
    has_different_values: bool = False
    """Whether `values` limits the length."""
    has_longer: bool = True
    model: str = "transformer"


TRANSFORMER: dict[str, Any] = {"layers": 1, "heads": 1, "d_model": 64, "d_head": 64, "d_mlp": 0}
TRANSFORMER |= {"lr": 3e-3, "weight_decay": 0.1, "beta2": 0.98, "positions": "none"}
RECURRENT: Options = {"d_model": 32, "lr": 0.01}

_FAST: dict[str, Any] = {"lr": 0.01, "half_life": 500}
# If positions start out as strong as tokens, it copies by position, and fails on longer lists.
_COPYING: dict[str, Any] = {
    "layers": 2,
    "positions": "shifted",
    "embed_std": 0.3,
    "position_std": 0.05,
}
_COPYING |= {"lr": 0.01, "half_life": 800, "weight_decay": 0.15}

BUILT_IN = {
    "copy": BuiltIn(
        functions.copy,
        {"min_length": 1, "length": 12, "values": 64},
        _COPYING,
        has_different_values=True,
    ),
    "reverse": BuiltIn(
        functions.reverse,
        {"min_length": 1, "length": 10, "values": 64},
        {"layers": 2, "positions": "rotary", "lr": 5e-3, "half_life": 600},
        has_different_values=True,
    ),
    "induction": BuiltIn(
        functions.induction,
        {"min_length": 2, "length": 10, "values": 32},
        {"layers": 2, "positions": "rotary", "half_life": 1500},
        _numbers("START"),
        shortest=2,
        has_different_values=True,
    ),
    "majority": BuiltIn(functions.majority, {"min_length": 1, "length": 10, "values": 8}, {}),
    "max": BuiltIn(
        functions.maximum,
        {"min_length": 1, "length": 10, "values": 32},
        _FAST,
    ),
    "count": BuiltIn(
        functions.counting,
        {"min_length": 2, "length": 16, "values": 64},
        {"positions": "learned", "position_std": 0.05} | _FAST,
        _numbers("START", "SEP", "END"),
        has_different_values=True,
    ),
    "dyck": BuiltIn(
        functions.dyck,
        {"min_length": 1, "length": 20, "values": 1},
        {"d_mlp": 64, "half_life": 1000},
        _brackets,
        most_values=16,
    ),
    "parity": BuiltIn(
        functions.parity,
        {"min_length": 1, "length": 10, "values": 2},
        {"d_model": 32, "d_head": 16, "d_mlp": 128, "positions": "learned"} | _FAST,
        _numbers("START"),
        model="gru",
    ),
    "addition": BuiltIn(
        functions.addition,
        {"length": 5, "values": 10},
        {
            "layers": 2,
            "heads": 2,
            "d_head": 32,
            "d_mlp": 128,
            "positions": "learned",
            "half_life": 2000,
        },
        _numbers("START", "=", "+"),
    ),
    "sparse parity": BuiltIn(
        functions.sparse_parity,
        {"length": 30, "values": 2},
        {"d_mlp": 128, "positions": "learned"},
        _numbers(),
        shortest=functions.HIDDEN_BITS,
        has_longer=False,
        model="mlp",
    ),
}
