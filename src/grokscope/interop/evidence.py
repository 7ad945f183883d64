"""What a model's answers can settle about its forward pass, and what only the user can."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from grokscope.interop.black_box import BlackBox, centred, private_copy
from grokscope.interop.hooked import hooked
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.margins import has_memorised, margins, spread
from grokscope.interop.prompts import Tokens
from grokscope.interop.questions import Option
from grokscope.interop.search import labels_of, sample_inputs
from grokscope.results import SOLVED, percent
from grokscope.spec import Options

NEARLY = 0.9
"""Beside a reading that solves the task, one with a lower accuracy than this is ruled out."""

_SAMPLE = 1024
_SAME = 1e-3  # logits that differ by less give the same loss, to 0.2%
_UNEVEN = 0.18  # the published networks' margins spread by at most 0.14 of their median
_MUCH_LEVELLER = 0.6  # on published networks, a wrong reading keeps at least 0.78 of the spread
_DRAWS, _MUCH_WORSE = 64, 2  # random embeddings, and the factor by which each must raise the loss
# A smoother activation, or a mean over positions, can do far better than the true forward pass.
_CAN_FLATTER = ("activation", "pooling")


def far_above_chance(accuracy: float, chance: float) -> bool:
    return accuracy >= min(5 * chance, (1 + chance) / 2)


class Trial(ABC):
    """One reading, run on a sample of the inputs."""

    def __init__(self, candidate: Candidate[Any], logits: Tensor, labels: Tensor) -> None:
        self.candidate, self.logits, self.labels = candidate, logits, labels
        self.is_right = (logits.argmax(1) == labels) & logits.isfinite().all(1)

    @abstractmethod
    def beside(self, candidate: Candidate[Any]) -> Self:
        """Run another reading on the same inputs."""

    @abstractmethod
    def casts_doubt_on(self, usual: Self) -> bool:
        """Whether this looks more like the trained network than the reading that its names give."""

    def has_learned(self, token: int) -> bool:
        """Whether it is certain that training had this token in its inputs."""
        return False

    @property
    def accuracy(self) -> float:
        return float(self.is_right.double().mean())

    @property
    def is_solved(self) -> bool:
        return self.accuracy >= SOLVED

    @property
    def is_above_chance(self) -> bool:
        chance = int(self.labels.bincount().max()) / len(self.labels)
        return far_above_chance(float(self.is_right.double().mean()), chance)

    @property
    def loss(self) -> float:
        return float(cross_entropy(self.logits, self.labels))

    @cached_property
    def margins(self) -> Tensor:
        return margins(self.logits, self.labels)

    def differs_from(self, other: "Trial") -> bool:
        scale = max(1.0, float(centred(self.logits).abs().max()) / 100)  # rounding grows with them
        return bool(centred(self.logits - other.logits).abs().max() > _SAME * scale)

    def __str__(self) -> str:
        return f"{percent(self.accuracy)} right, loss {self.loss:.2g}"


class TableTrial(Trial):
    """A trial that is scored on the table which it fits best."""

    def __init__(
        self, candidate: Candidate, inputs: Sequence[Tensor], tables: Sequence[np.ndarray]
    ) -> None:
        self._inputs, self._tables = inputs, tables
        logits = candidate.build().run(*inputs).logits.double()
        answers, every = logits.argmax(1), (labels_of(table, inputs) for table in tables)
        super().__init__(candidate, logits, max(every, key=lambda one: int((answers == one).sum())))

    @classmethod
    def on(
        cls, candidate: Candidate, tables: Sequence[np.ndarray], mask: np.ndarray | None
    ) -> Self:
        """Run it on training inputs if they are known, where a trained model makes few mistakes."""
        is_defined = np.logical_and.reduce([table >= 0 for table in tables])
        inputs = sample_inputs(np.where(is_defined, 0, -1), mask, _SAMPLE)
        return cls(candidate, inputs, tables)

    def beside(self, candidate: Candidate) -> Self:
        return type(self)(candidate, self._inputs, self._tables)

    def casts_doubt_on(self, usual: Self) -> bool:
        return spread(self.margins) < _MUCH_LEVELLER * spread(usual.margins)

    def has_learned(self, token: int) -> bool:
        """The embedding of a token that was never an input is no better than a random one."""
        if not (found := hooked(self.candidate.build())):
            return False
        assert isinstance(found.box.model, nn.Module)
        box = BlackBox(module := private_copy(found.box.model), found.box.call)
        tables = [x.weight for x in module.modules() if isinstance(x, nn.Embedding)]
        tables += [x for name, x in module.named_parameters() if name.endswith("W_E")]
        if not tables or len(tables[0]) <= token:
            return False
        row, generator = tables[0].data[token], torch.Generator().manual_seed(0)

        def loss() -> float:
            with torch.no_grad():
                return float(cross_entropy(box.logits(self._inputs).double(), self.labels))

        least, size = _MUCH_WORSE * loss(), float(row.norm())
        for noise in torch.randn(_DRAWS, len(row), generator=generator, device="cpu"):
            row.copy_(noise * size / noise.norm())
            if loss() <= least:
                return False
        return True


def doubt_about(trial: TableTrial, *, is_training: bool) -> str | None:
    """Say why a guessed forward pass cannot be trusted, even if no other that we know fits."""
    advice = "" if is_training else " If it has not fully grokked, give its train_split."
    if not trial.is_solved:
        if not is_training and has_memorised(trial.margins):
            return None
        inputs = "training inputs" if is_training else "inputs"
        return f"The best reading gets {percent(trial.accuracy)} of the {inputs} right.{advice}"
    if trial.candidate.layout.is_unfamiliar and spread(trial.margins) > _UNEVEN:
        return (
            "The best reading is accurate, but its margins are as uneven as those of a forward "
            f"pass that is slightly wrong.{advice}"
        )
    return None


def open_details(best: Trial, layouts: Sequence[Layout[Any]]) -> list[list[Option]]:
    """For each detail that the answers leave open, return the values that fit."""
    rivals: dict[str, list[Trial]] = {}
    for name, candidate in _alternatives(best.candidate, layouts):
        rival = best.beside(candidate)
        if rival.is_above_chance and rival.differs_from(best):
            rivals.setdefault(name, []).append(rival)
    return [
        _options(name, [best, *_worth_listing(name, best, found)], layouts)
        for name, found in rivals.items()
        if any(_could_be_true(name, rival, best) for rival in found)
    ]


def _alternatives(best: Candidate, layouts: Sequence[Layout]) -> Iterator[tuple[str, Candidate]]:
    yield from best.neighbours()
    for layout in layouts:
        if layout is not best.layout and (alike := layout.closest_to(best)):
            yield "wiring", alike


def _could_be_true(name: str, rival: Trial, best: Trial) -> bool:
    """Whether a reading that is far above chance, and differs in one detail, is still possible."""
    ours, theirs = best.candidate, rival.candidate
    if name in ours.layout.expected and ours.pick(name) == 0:
        return rival.casts_doubt_on(best)
    if not best.is_solved or (name in _CAN_FLATTER and theirs.pick(name) < ours.pick(name)):
        return True
    if name == "tokens" and len({*theirs.tokens.words}) < len({*ours.tokens.words}):
        # A token that the model has, and with which it solves the task, is one that it uses.
        others = {x for x in ours.tokens.words if isinstance(x, int)} - {*theirs.tokens.words}
        return rival.is_solved and not any(map(best.has_learned, others))
    return rival.accuracy >= NEARLY


def _worth_listing(name: str, best: Trial, rivals: list[Trial]) -> list[Trial]:
    """Return the values to offer. The user must find their own among them."""
    if name in _CAN_FLATTER or name in best.candidate.layout.expected:
        return rivals
    return [rival for rival in rivals if _could_be_true(name, rival, best)]


def _options(name: str, trials: list[Trial], layouts: Sequence[Layout]) -> list[Option]:
    if name == "wiring":
        numbered = {layouts.index(trial.candidate.layout): trial for trial in trials}
        return [
            Option({name: number}, f"{trial}. {trial.candidate.description}")
            for number, trial in sorted(numbered.items())
        ]
    trials = sorted(trials, key=lambda trial: trial.candidate.pick(name))
    values = [trial.candidate.choices[name] for trial in trials]
    return [
        Option(_token_hints(value, values) if name == "tokens" else {name: value}, str(trial))
        for value, trial in zip(values, trials, strict=True)
    ]


def _token_hints(tokens: Tokens, among: Sequence[Tokens]) -> Options:
    """Return those of its hints that tell it from the others."""

    def hints(one: Tokens) -> dict[str, Any]:
        offsets = {"input_offset": one.offsets[0], "output_offset": one.output_offset}
        return {"template": " ".join(map(str, one.words)), **offsets}

    return {k: v for k, v in hints(tokens).items() if any(hints(one)[k] != v for one in among)}
