"""Ablations as values. Each takes parts out of a network, and `+` takes out both sets of parts."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from jaxtyping import Float

from grokscope.errors import GrokscopeError

_HIDDEN = ("hidden_a", "hidden_b", "hidden_ab")
_OF_IRREPS = {
    "embeddings": ("W_a", "W_b"),
    "hidden": _HIDDEN,
    **{place: (place,) for place in ("W_a", "W_b", *_HIDDEN, "W_U", "logits", "skip")},
}
_STAND_INS = {"zero": "", "mean": " (mean)", "random": " (random input)"}


class Parts(TypedDict, total=False):
    """What `keep` and `remove` take besides irreps and `at`."""

    heads: int | str | Iterable[int | str] | None
    neurons: int | Iterable[int] | None
    positions: int | str | Iterable[int | str] | None
    directions: Any
    instead: Any


class Selection(NamedTuple):
    """What is taken out of a group network, as the analysis of its irreps sees it."""

    keeps: bool
    places: tuple[str, ...]
    irreps: tuple[str, ...] = ()
    neurons: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Cut:
    """What is taken out of one named place of any model. What is None is taken whole."""

    keeps: bool
    place: str | None
    """None for the attention of the heads' layers, or else for the last hidden layer."""
    heads: tuple[tuple[int | None, int], ...] | None = None
    """Each with its layer, unless the place is named."""
    neurons: tuple[int, ...] | None = None
    positions: tuple[int | str, ...] | None = None
    directions: Float[np.ndarray, "count width"] | None = None
    instead: Any = "zero"


@dataclass(frozen=True)
class Ablation:
    """An edit to a network. Make one with `keep` or `remove`, and combine them with `+`."""

    name: str = "nothing removed"
    selections: tuple[Selection, ...] | None = ()
    """None if it cannot be said in this way."""
    cuts: tuple[Cut, ...] | None = ()
    """The same, at named places."""

    def __add__(self, other: "Ablation") -> "Ablation":
        if not isinstance(other, Ablation):
            return NotImplemented
        if Ablation() in (self.named(Ablation.name), other.named(Ablation.name)):
            return self if self.selections or self.cuts else other
        selections, cuts = _both(self.selections, other.selections), _both(self.cuts, other.cuts)
        if selections is None and cuts is None:
            raise GrokscopeError(
                "Irreps and named places cannot be ablated together. Give them as two ablations."
            )
        return Ablation(f"{self.name}; {other.name}", selections, cuts)

    def named(self, name: str) -> "Ablation":
        """Return the same edit under another name."""
        return replace(self, name=name)

    def __repr__(self) -> str:
        return f"<Ablation: {self.name}>"


def remove(
    *irreps: str | Iterable[str], at: str | Sequence[str] = (), **parts: Unpack[Parts]
) -> Ablation:
    """Remove places, or some of their heads, neurons, positions or directions, or some irreps.

    Args:
        irreps: Names of a group's irreps. In the hidden layer, `trivial` is the mean.
        at: One or more of `study.places`. For irreps: `W_a`, `W_b` or both as `embeddings`;
            `hidden_a`, `hidden_b`, `hidden_ab` or all three as `hidden`; `W_U`; or `logits`.
        **parts: `heads`, as `"LAYER.HEAD"` or by their numbers at a place; `neurons`, by default
            of the last hidden layer; `positions`; `directions`, whose rows span a subspace; and
            `instead`, which is `"zero"`, `"mean"`, `"random"` or an input. See docs/circuits.md.
    """
    return _make(False, irreps, at, parts)


def keep(
    *irreps: str | Iterable[str], at: str | Sequence[str] = (), **parts: Unpack[Parts]
) -> Ablation:
    """Remove all else at these places, or all other heads. It takes what `remove` takes."""
    return _make(True, irreps, at, parts)


def _make(
    keeps: bool, irreps: Iterable[str | Iterable[str]], at: str | Sequence[str], parts: Parts
) -> Ablation:
    verb, written = "keep" if keeps else "remove", _listed(at)
    if unknown := sorted(parts.keys() - Parts.__annotations__.keys()):
        raise GrokscopeError(f"{verb} takes {', '.join(Parts.__annotations__)}, not {unknown[0]}.")
    if not all(isinstance(one, str) for one in written):
        raise GrokscopeError(f"`at` takes the names of places, not {at!r}.")
    names = tuple(name for one in irreps for name in _listed(one))
    given = {name: value for name, value in parts.items() if value is not None}
    if names and given:
        raise GrokscopeError(f"Give either {', '.join(given)}, or irreps and a place.")
    is_of_irreps = bool(written) and not given and set(written) <= set(_OF_IRREPS)
    if (names and not is_of_irreps) or not (written or given):
        raise GrokscopeError(
            f"For irreps, `at` must name one or more of {', '.join(_OF_IRREPS)}, not {at!r}. "
            f'For a place of the model, write {verb}(at="NAME").'
        )
    if is_of_irreps:
        # A user's module may have a place that is called "hidden", say.
        cuts = None if names or keeps else tuple(Cut(False, place) for place in written)
        return replace(_of_irreps(keeps, names, written), cuts=cuts)
    cut, name = _cut(keeps, bool(written), given)
    cuts = tuple(replace(cut, place=place) for place in written or [None])
    is_plain = not written and given.keys() == {"neurons"}
    selections = (Selection(keeps, ("neurons",), neurons=cut.neurons or ()),) if is_plain else None
    where = " at ".join(filter(None, [name, ", ".join(written)]))
    how = _STAND_INS[cut.instead] if isinstance(cut.instead, str) else " (given input)"
    return Ablation(f"{verb} {where}{how}", selections, cuts)


def _of_irreps(keeps: bool, names: tuple[str, ...], written: list[str]) -> Ablation:
    if "skip" in written:
        if keeps or names or len(written) > 1:
            raise GrokscopeError('The skip connection only goes as a whole: remove(at="skip").')
        return Ablation("remove the skip connection", (Selection(False, ("skip",)),))
    places = tuple(place for one in written for place in _OF_IRREPS[one])
    name = (
        f"{'keep' if keeps else 'remove'} {', '.join(names) or 'nothing'} at {', '.join(written)}"
    )
    return Ablation(name, (Selection(keeps, places, names),))


def _cut(keeps: bool, has_place: bool, given: dict[str, Any]) -> tuple[Cut, str]:
    """Check the parts. Also return the words for them."""
    cut, words = Cut(keeps, None, instead=given.get("instead", "zero")), []
    if isinstance(cut.instead, str) and cut.instead not in _STAND_INS:
        raise GrokscopeError(
            f"instead is {', '.join(_STAND_INS)} or an input as a list, not {cut.instead!r}."
        )
    if "heads" in given:
        heads = [*dict.fromkeys(_listed(given["heads"]))]
        cut = replace(cut, heads=tuple(_head(one, has_place) for one in heads))
        words.append(f"head{'s' * (len(heads) > 1)} {', '.join(map(str, heads))}")
        words[-1] = words[-1] if heads else "no head"
    if "neurons" in given:
        neurons = tuple(sorted({_index(one, "neurons") for one in _listed(given["neurons"])}))
        cut = replace(cut, neurons=neurons)
        words.append(f"{len(neurons)} neuron{'s' * (len(neurons) != 1)}")
    if "directions" in given:
        cut = replace(cut, directions=(rows := _directions(given["directions"])))
        words.append(f"{len(rows)} direction{'s' * (len(rows) != 1)}")
    if "positions" in given:
        each = [
            x if isinstance(x, str) else _index(x, "positions") for x in _listed(given["positions"])
        ]
        cut = replace(cut, positions=tuple(each))
        words.append(f"position{'s' * (len(each) != 1)} {', '.join(map(str, each))}")
    if not (has_place or {"heads", "neurons"} & given.keys()):
        raise GrokscopeError("Name a place with `at`. `study.places` lists them.")
    if keeps and not words:
        raise GrokscopeError("Say which heads, neurons, positions or directions to keep there.")
    return cut, ", ".join(words)


def _head(given: Any, has_place: bool) -> tuple[int | None, int]:
    if has_place and not isinstance(given, str | tuple):
        return None, _index(given, "heads")
    if not has_place and isinstance(given, str) and (m := re.fullmatch(r"L?(\d+)[.H](\d+)", given)):
        return int(m[1]), int(m[2])
    raise GrokscopeError(
        f'Write a head as "LAYER.HEAD", such as heads="0.1", or as its number with `at`, such as '
        f'at="blocks.0.attn.hook_z", heads=1. Not {given!r}.'
    )


def _directions(given: Any) -> Float[np.ndarray, "count width"]:
    try:
        rows = np.atleast_2d(np.array(_listed(given), float))
    except (TypeError, ValueError):
        rows = np.zeros(0)
    if rows.ndim != 2 or not (np.isfinite(rows).all() and rows.any()):
        raise GrokscopeError("directions must be a vector, or rows of them: finite, and not all 0.")
    return rows


def _index(given: Any, what: str) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise GrokscopeError(f"{what} must be a list of indices, such as [2, 8].")
    return operator.index(given)


def _listed(given: Any) -> list[Any]:
    """Return one thing, or any collection or array of them, as a list."""
    plain = given.tolist() if hasattr(given, "tolist") else given
    return [*plain] if isinstance(plain, Iterable) and not isinstance(plain, str) else [plain]


def _both(one: tuple[Any, ...] | None, other: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    return None if one is None or other is None else one + other
