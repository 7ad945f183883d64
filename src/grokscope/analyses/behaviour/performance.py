"""How well a network does on a fixed table, as values and in sentences."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.results import (
    LEARNED,
    SOLVED,
    ByPairs,
    ModelVerdict,
    Outcome,
    Rate,
    Result,
    at_least,
    percent,
    wilson,
)


class Accuracy(ByPairs):
    unleaked: float | None
    """On the test pairs whose answer cannot be copied from a training pair, such as (b, a)."""


class Examples(Result):
    """The number of cells of each kind."""

    all: int
    undefined: int
    train: int | None
    test: int | None
    unleaked: int | None

    @classmethod
    def of(cls, table: np.ndarray, train: np.ndarray | None, unleaked: np.ndarray | None) -> Self:
        defined = table >= 0
        return cls(
            all=defined.sum(),
            undefined=int(np.sum(~defined)),
            train=None if train is None else np.sum(defined & train),
            test=None if train is None else np.sum(defined & ~train),
            unleaked=None if unleaked is None else unleaked.sum(),
        )


def noisy_accuracy(history: pd.DataFrame | None) -> float | None:
    """Return the last accuracy on the labels that were trained on, if some of those were noise."""
    if history is None or "corrupted_accuracy" not in history:
        return None
    return float(history["train_accuracy"].dropna().iloc[-1])


class Structure(Result):
    kind: str
    group: str | None
    """A name that `grokscope.group` takes, if one is known."""


class Chance(Result):
    accuracy: float
    """The share of the commonest value."""
    loss: float
    """The entropy of the values."""


class TableVerdict(ModelVerdict):
    """What is known of any network on a table."""

    task: str
    structure: Structure
    examples: Examples | None = None
    """None only in an analysis that an earlier version saved."""
    accuracy: Accuracy
    noisy_accuracy: float | None = None
    """With label noise, on the labels that it was trained on. `accuracy` uses the true ones."""
    loss: ByPairs
    chance: Chance
    paths: None = None
    """Only a transformer on sequences has any, but the JSON of every task has the key."""


def accuracy_text(share: float) -> str:
    """Format an accuracy, so that one just short of the threshold does not seem to reach it."""
    return at_least(share) if SOLVED - 0.001 < share < SOLVED else percent(share)


class TablePerformance(NamedTuple):
    accuracy: Accuracy
    examples: Examples
    chance: float
    noun: str
    """What an example is called: "pair" or "example"."""
    noisy: float | None = None
    """The `noisy_accuracy`."""

    @property
    def outcome(self) -> Outcome:
        accuracy = self.accuracy
        train = accuracy.train if self.noisy is None else self.noisy
        found = Performance(accuracy.all, self.chance, train, accuracy.test, self._unleaked)
        return find_outcome(found)

    def failure(self, task: str) -> str:
        """Return the headline of a network that has not learned the table."""
        outcome, accuracy = self.outcome, self.accuracy
        if accuracy.train is None:
            gets = f"gets {self._on_all} right"
            if outcome == "unfitted":
                return f"The network has not generalised on {task}: it {gets}."
            return (
                f"On {task} the network {gets}. Without its train split we cannot tell whether it "
                "memorised those or partly generalised."
            )
        if outcome == "undecided":
            return (
                f"The network fits its training {self.noun}s of {task}, but we cannot tell whether "
                f"it generalises: {self._shortage}."
            )
        if outcome == "partial":
            return f"The network has only partly generalised on {task}: it gets {self._judged}."
        if outcome == "unfitted":
            return f"The network has not generalised on {task}, nor fitted its data."
        noise = "" if self.noisy is None else ", noise included"
        return (
            f"The network has not generalised on {task}: it only memorised{noise}. It gets "
            f"{self._judged}."
        )

    def success(self, task: str, ending: str) -> str:
        """Return the headline of one that has. `ending` finishes the sentence."""
        if self.outcome == "generalised":
            return f"The network generalised on {task}{ending}"
        fits = f"The network fits the table of {task}{ending}"
        if not self.examples.test:
            return fits
        return f"{fits} We cannot tell whether it generalises: {self._shortage}."

    def summary(self, task: str) -> str:
        """Say whether it learned the table, beside what guessing gets."""
        guess = f"Guessing gets {percent(self.chance)}."
        if self.outcome in LEARNED:
            is_tested = self.outcome == "generalised"
            gets = self._judged if is_tested else f"{self._on_all} right"
            return self.success(task, f": it gets {gets}. {guess}")
        if self.outcome == "unfitted" and self.accuracy.train is not None:
            return f"{self.failure(task)} It gets {self._on_all} right. {guess}"
        return f"{self.failure(task)} {guess}"

    def findings(self) -> Iterator[str]:
        accuracy, examples = self.accuracy, self.examples
        guess = f"The best constant guess gets {percent(self.chance)}."
        if accuracy.train is None or accuracy.test is None:
            yield f"It gets {self._on_all} right. {guess}"
        else:
            yield (
                f"It gets {accuracy_text(accuracy.test)} of {self._count(examples.test, 'unseen')} "
                f"right, and {accuracy_text(accuracy.train)} of "
                f"{self._count(examples.train, 'training')}. {guess}"
            )
        if self.noisy is not None:
            yield (
                "That is by the true table. Of the noisy labels that it was trained on, it gets "
                f"{accuracy_text(self.noisy)}."
            )
        leak = f"could be copied from a training {self.noun}, by a mirrored input or an equal row"
        if not (unleaked := self._unleaked):
            yield from [f"Every unseen answer {leak}."] if examples.test else ()
        elif unleaked.count != examples.test:
            low, high = map(percent, unleaked.interval)
            yield (
                f"Some unseen answers {leak}. On the other {unleaked.count:,} it gets "
                f"{accuracy_text(unleaked.value)} (95% interval {low} to {high})."
            )

    def warnings(self) -> Iterator[str]:
        if self.outcome == "fitted" and not self.examples.test:
            yield f"No {self.noun} is known to be new to it, so generalisation was not tested."

    def advice(self) -> str:
        """Return what may help a network that has not learned the table."""
        if self.accuracy.train is None:
            return "Give its train split to learn whether it fits its training data."
        if self.outcome == "unfitted":
            return "More steps, a smaller learning rate or a wider network may fit the data."
        if self.outcome == "undecided":
            has_leaks = self.examples.unleaked != self.examples.test
            remedy = "With split unleaked" if has_leaks else "With a smaller train fraction"
            return f"{remedy}, there are more {self.noun}s to judge by."
        return (
            "Generalising usually needs weight decay, so add some if the run has none. With it, "
            "more steps or a larger train fraction may help."
        )

    @property
    def _unleaked(self) -> Rate | None:
        share, count = self.accuracy.unleaked, self.examples.unleaked
        if share is None or not count:
            return None
        return Rate(value=share, interval=wilson(share, count), count=count)

    @property
    def _on_all(self) -> str:
        return f"{accuracy_text(self.accuracy.all)} of all {self._count(self.examples.all)}"

    @property
    def _judged(self) -> str:
        """The accuracy on which the outcome rests, with its count."""
        test, unleaked = self.accuracy.test, self._unleaked
        if test is None:
            return f"{self._on_all} right"
        words = f"{accuracy_text(test)} of {self._count(self.examples.test, 'unseen')} right"
        if not unleaked or unleaked.count == self.examples.test:
            return words
        share = accuracy_text(unleaked.value)
        return f"{words} ({share} of the {unleaked.count:,} that cannot be copied from training)"

    @property
    def _shortage(self) -> str:
        """Why the unseen examples decide nothing."""
        test, unleaked = self.examples.test, self.examples.unleaked
        if unleaked == test:
            return f"it was tested on only {self._count(test, 'unseen')}"
        share = "some" if unleaked else "all"
        left = f", which leaves only {unleaked:,}" if unleaked else ""
        return (
            f"it gets {accuracy_text(self.accuracy.test or 0)} of {self._count(test, 'unseen')} "
            f"right, but {share} of those could be copied from training{left}"
        )

    def _count(self, count: int | None, kind: str = "") -> str:
        return " ".join(filter(None, [f"{count:,}", kind, self.noun + "s" * (count != 1)]))


def performance_of(result: TableVerdict, noun: str) -> TablePerformance:
    assert result.examples
    chance, noisy = result.chance.accuracy, result.noisy_accuracy
    return TablePerformance(result.accuracy, result.examples, chance, noun, noisy)
