"""The one rule for a model's outcome, whatever its task. docs/reference/methods.md states it."""

from typing import NamedTuple

import pandas as pd

from grokscope.results import LEARNED, SOLVED, Outcome, Rate

GROKKING_GAP = 1000
"""The steps by which the test accuracy must lag to count as grokking, as in Liu et al. (2022)."""
PHASE_LEVEL = 0.9
"""The accuracy at which that lag is taken."""
FEWEST = 10
"""The examples below which they decide nothing."""

_SURE = 0.8  # the low end of the interval, for generalisation
_SOME = 0.1  # of the way from chance to 100%
_WHOLE_SEQUENCES = 0.9


class Performance(NamedTuple):
    """A model's accuracies. None stands for what is not known."""

    overall: float
    chance: float
    train: float | None = None
    """Against the labels that it was given, which label noise makes differ from the true ones."""
    test: float | None = None
    unseen: Rate | None = None
    """On the test examples whose answer no training example gives away."""
    answers: float | None = None
    """Where an example asks for several answers, the share of single answers that are right."""

    def is_solved(self, share: float | None) -> bool:
        if share is None:
            return False
        if self.answers is not None:
            return self.answers >= SOLVED and share >= _WHOLE_SEQUENCES
        return share >= max(SOLVED, (1 + self.chance) / 2)  # one value may fill most of a table


def find_outcome(found: Performance) -> Outcome:
    is_fitted = found.is_solved(found.train)
    floor = found.chance + _SOME * (1 - found.chance)
    if (unseen := found.unseen) and unseen.count >= FEWEST:
        test, low = unseen.value if found.test is None else found.test, unseen.interval[0]
        if found.is_solved(min(unseen.value, test)):
            if low >= max(_SURE, (1 + found.chance) / 2):
                return "generalised"
        elif found.is_solved(test) or (unseen.value > floor and low > found.chance):
            return "partial"
        elif unseen.value <= floor:
            return "memorised" if is_fitted else "unfitted"
    # From here on, unseen examples are absent or too few to decide.
    if found.is_solved(found.overall):
        return "fitted"
    if found.train is None:
        return "undecided" if found.overall > floor else "unfitted"
    if not is_fitted:
        return "unfitted"
    has_test = found.test is not None or unseen is not None
    return "undecided" if has_test else "memorised"  # with no test, what it fits must be noise


def was_tested(outcome: Outcome) -> bool:
    """Whether the test examples decided the outcome. If not, their curve shows no events either."""
    return outcome not in ("fitted", "undecided")


def is_explained(outcome: Outcome, has_mechanism: bool) -> bool:
    """`has_mechanism` needs evidence from inside the model: its outputs alone never supply it."""
    return outcome in LEARNED and has_mechanism


def phase_steps(history: pd.DataFrame) -> tuple[int | None, int | None]:
    """Return the first steps at which the training and the test accuracy reach `PHASE_LEVEL`.

    The history is indexed by step.
    """
    # Nobody expects a network to fit labels that were drawn at random.
    train = history.get("clean_accuracy", history["train_accuracy"])
    held_out = history.filter(["test_accuracy", "unleaked_accuracy"]).min(axis=1)
    first, second = (one.index[one >= PHASE_LEVEL] for one in (train, held_out))
    return int(first[0]) if len(first) else None, int(second[0]) if len(second) else None


def first_solved(history: pd.DataFrame, *columns: str) -> int | None:
    """Return the first step at which all of these accuracies that are known reach 99%."""
    known = history.filter(columns).dropna(axis=1, how="all")
    steps = history["step"][(known >= SOLVED).all(axis=1)]
    return None if known.empty or steps.empty else int(steps.iloc[0])
