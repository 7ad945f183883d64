"""A template for an imported model's forward pass, with options to search over."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeAlias

from typing_extensions import TypeVar

from grokscope.interop.prompts import Tokens
from grokscope.models.network import Network
from grokscope.spec import Options

Choices: TypeAlias = Mapping[str, Any]
Model = TypeVar("Model", default=Network)


@dataclass(frozen=True, eq=False)
class Layout(Generic[Model]):
    source: Any
    """The weights, module, function or logits."""
    options: Mapping[str, Sequence[Any]]
    """For each detail, its possible values, the likeliest first. A table's include `tokens`."""
    build: Callable[[Any, Choices], Model]
    """Takes the source, or an earlier checkpoint of it."""
    describe: Callable[[Choices], list[str]]
    """Returns the notes that say what was assumed."""
    decisive: Mapping[str, int] = field(default_factory=dict)
    """Details whose wrong value leaves no trace of the answer, and how many values to combine."""
    recorded: Collection[str] = ()
    """Details whose first value comes from the model's own settings."""
    expected: Collection[str] = ()
    """Details whose first value is that of the project which gives its weights these names."""
    is_guess: bool = False
    """Whether the forward pass is inferred, so that wrong answers may be our fault."""
    is_unfamiliar: bool = False
    """Whether the names are of no known project, whose forward pass may be none of the options."""

    def starts(self) -> Iterator["Candidate[Model]"]:
        """Yield every combination of the decisive details."""
        ranges = [
            range(min(len(values), len(values) if name == "tokens" else self.decisive.get(name, 1)))
            for name, values in self.options.items()
        ]
        return (Candidate(self, picks) for picks in itertools.product(*ranges))

    def as_recorded(self) -> "Layout[Model]":
        """Leave no choice for the details that the model's own settings record."""
        options = self.options.items()
        return replace(self, options={k: v[:1] if k in self.recorded else v for k, v in options})

    def closest_to(self, other: "Candidate[Model]") -> "Candidate[Model] | None":
        """Return the candidate with the other's tokens, and its details as far as possible."""
        wanted = other.choices
        if other.tokens not in self.options["tokens"]:
            return None
        picks = (v.index(wanted[k]) if wanted.get(k) in v else 0 for k, v in self.options.items())
        return Candidate(self, tuple(picks))


class Candidate(NamedTuple, Generic[Model]):
    """A layout with every detail chosen."""

    layout: Layout[Model]
    picks: tuple[int, ...]
    """An index into each of the layout's options."""

    @property
    def choices(self) -> dict[str, Any]:
        options = self.layout.options.items()
        return {name: values[i] for (name, values), i in zip(options, self.picks, strict=True)}

    @property
    def tokens(self) -> Tokens:
        tokens: Tokens = self.choices["tokens"]
        return tokens

    @property
    def description(self) -> str:
        return " ".join(self.layout.describe(self.choices))

    def pick(self, name: str) -> int:
        """Return the index of one detail's value. 0 is the likeliest."""
        return dict(zip(self.layout.options, self.picks, strict=True)).get(name, 0)

    def build(self) -> Model:
        return self.layout.build(self.layout.source, self.choices)

    def neighbours(self) -> Iterator[tuple[str, "Candidate[Model]"]]:
        """Yield each candidate of the same shape that differs in one detail, with that detail."""
        for k, (name, values) in enumerate(self.layout.options.items()):
            for i, value in enumerate(values):
                if i != self.picks[k] and (name != "tokens" or value.shape == self.tokens.shape):
                    yield name, self._replace(picks=(*self.picks[:k], i, *self.picks[k + 1 :]))


def open_options(
    usual: Mapping[str, Sequence[Any]], hints: Options, settings: Options
) -> tuple[dict[str, Sequence[Any]], set[str]]:
    """Fix the details that the user gave, and put first those that the model's settings record.

    Also return which details they record. The alternatives stay, for a module whose logits can
    show that an attribute of the same name means something else.
    """
    options = dict(usual)
    recorded = {name for name in usual if name in settings and name not in hints}
    for name in recorded:
        options[name] = list(dict.fromkeys([settings[name], *usual[name]]))
    return options | {name: [hints[name]] for name in usual if name in hints}, recorded
