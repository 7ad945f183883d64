"""Ablations as values. Each takes parts out of a network, and `+` takes out both sets of parts."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from grokscope.analyses.irreps.whole.activation_means import HIDDEN
from grokscope.errors import GrokscopeError

_PLACES = {
    "embeddings": ("W_a", "W_b"),
    "hidden": HIDDEN,
    **{place: (place,) for place in ("W_a", "W_b", *HIDDEN, "W_U", "logits", "skip")},
}


class Selection(NamedTuple):
    keeps: bool
    places: tuple[str, ...]
    irreps: tuple[str, ...] = ()
    neurons: tuple[int, ...] = ()


@dataclass(frozen=True)
class Ablation:
    """An edit to a network. Make one with `keep` or `remove`, and combine them with `+`."""

    name: str = "nothing removed"
    selections: tuple[Selection, ...] = ()

    def __add__(self, other: "Ablation") -> "Ablation":
        if not isinstance(other, Ablation):
            return NotImplemented
        if not (self.selections and other.selections):
            return self if self.selections else other
        return Ablation(f"{self.name}; {other.name}", self.selections + other.selections)

    def named(self, name: str) -> "Ablation":
        """Return the same edit under another name."""
        return Ablation(name, self.selections)

    def __repr__(self) -> str:
        return f"<Ablation: {self.name}>"


def keep(
    *irreps: str | Iterable[str],
    at: str | Sequence[str] = (),
    neurons: Iterable[int] | None = None,
) -> Ablation:
    """Keep only these irreps at some places, or only these neurons.

    Args:
        irreps: Names. In the hidden layer, `trivial` is the mean.
        at: `W_a`, `W_b` or both as `embeddings`; `hidden_a`, `hidden_b`, `hidden_ab` or all three
            as `hidden`; `W_U`; `logits`; or several. All else in the hidden layer goes too.
        neurons: Their indices, in place of `irreps` and `at`.
    """
    return _make(True, irreps, at, neurons)


def remove(
    *irreps: str | Iterable[str],
    at: str | Sequence[str] = (),
    neurons: Iterable[int] | None = None,
) -> Ablation:
    """The opposite of `keep`. `remove(at="skip")` removes what bypasses the neurons."""
    return _make(False, irreps, at, neurons)


def _make(
    keeps: bool,
    irreps: Iterable[str | Iterable[str]],
    at: str | Sequence[str],
    neurons: Iterable[int] | None,
) -> Ablation:
    verb, written = "keep" if keeps else "remove", [at] if isinstance(at, str) else list(at)
    names = tuple(name for one in irreps for name in ([one] if isinstance(one, str) else one))
    if neurons is not None:
        if names or written:
            raise GrokscopeError("Give either neurons, or irreps and a place. Join the two with +.")
        chosen = _indices(neurons)
        count = f"{len(chosen)} neuron{'s' * (len(chosen) != 1)}"
        return Ablation(f"{verb} {count}", (Selection(keeps, ("neurons",), neurons=chosen),))
    if not written or not set(written) <= set(_PLACES):
        raise GrokscopeError(f"`at` must name one or more of {', '.join(_PLACES)}, not {at!r}.")
    if "skip" in written:
        if keeps or names or len(written) > 1:
            raise GrokscopeError('The skip connection only goes as a whole: remove(at="skip").')
        return Ablation("remove the skip connection", (Selection(False, ("skip",)),))
    places = tuple(place for one in written for place in _PLACES[one])
    name = f"{verb} {', '.join(names) or 'nothing'} at {', '.join(written)}"
    return Ablation(name, (Selection(keeps, places, names),))


def _indices(neurons: Iterable[int]) -> tuple[int, ...]:
    values = getattr(neurons, "tolist", lambda: neurons)()
    try:
        values = list(values)
        if not any(isinstance(value, bool) for value in values):
            return tuple(sorted(set(map(operator.index, values))))
    except TypeError:
        pass
    raise GrokscopeError("neurons must be a list of indices, such as [2, 8].")
